"""An order flow for the stock worker, on the standard library alone.

    python3 handler.py &
    reprise dev --route orders=http://127.0.0.1:8080/orders \\
                --route payments=http://127.0.0.1:8080/payments \\
                --route shipments=http://127.0.0.1:8080/shipments
    reprise send orders '{"order": "order-42"}' --id place-42 --brokers 127.0.0.1:9092
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def post(topic, kind, order):
    return {"topic": topic, "type": kind, "key": order, "body": {"order": order}}


def log(line):
    sys.stdout.write(line + "\n")  # one write, so that threads do not mix their lines
    sys.stdout.flush()


def place_order(order, headers):
    log(f"placed {order!r}")
    return [post("payments", "TakePayment", order)]


def take_payment(order, headers):
    # Hand this key to the payment provider: it is the same if a crash makes the call repeat.
    log(f"charged {order!r} under {headers['Idempotency-Key']}")
    return [post("shipments", "ShipOrder", order)]


def ship_order(order, headers):
    log(f"shipped {order!r}")
    return [post("shipped", "OrderShipped", order)]


ROUTES = {"/orders": place_order, "/payments": take_payment, "/shipments": ship_order}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps connections open
    disable_nagle_algorithm = True  # or each answer's body waits 40 ms behind its headers

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path not in ROUTES:
            return self.answer(404, {"error": "no such route"})  # the worker waits
        try:
            order = str(json.loads(body)["order"])
        except (ValueError, KeyError, TypeError):
            return self.answer(422, {"error": 'the body is not {"order": ...}'})  # a dead letter
        try:
            messages = ROUTES[self.path](order, self.headers)
        except Exception as error:  # a dropped connection would pass for an outage
            self.log_error("%r", error)
            return self.answer(500, {"error": type(error).__name__})  # the worker tries again
        self.answer(200, {"messages": messages})

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code="-", size="-"):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # the worker opens this many connections at once


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 8080), Handler) as server:
        log(f"listening on http://127.0.0.1:{server.server_port}")
        server.serve_forever()
