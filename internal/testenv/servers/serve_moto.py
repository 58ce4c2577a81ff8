"""Serves moto's DynamoDB on HOST PORT, one request at a time.

moto takes no locks of its own, and racing transactions crash it.
"""

import logging
import sys
import threading

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import run_simple

backend = create_backend_app("dynamodb")
lock = threading.Lock()


def app(environ, start_response):
    with lock:
        return list(backend(environ, start_response))


logging.getLogger("werkzeug").setLevel(logging.WARNING)
run_simple(sys.argv[1], int(sys.argv[2]), app, threaded=True)
