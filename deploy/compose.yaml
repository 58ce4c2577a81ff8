# The order example on Kafka and MongoDB, for trying Reprise out: neither server asks for a password.
name: reprise

x-connections: &connections
  REPRISE_KAFKA_BROKERS: kafka:19092
  REPRISE_STORE_URL: mongodb://mongo/orders?replicaSet=rs0

x-worker: &worker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args: { PACKAGE: ./examples/orders }
  depends_on:
    topics: { condition: service_completed_successfully }
    mongo: { condition: service_healthy }
  read_only: true
  cap_drop: [ALL]
  restart: on-failure
  # Longer than REPRISE_SHUTDOWN_GRACE.
  stop_grace_period: 30s

services:
  order:
    <<: *worker
    environment: { <<: *connections, REPRISE_SERVICE: order }
    ports: ["127.0.0.1:9464:9464"]
  payment:
    <<: *worker
    environment: { <<: *connections, REPRISE_SERVICE: payment }
    ports: ["127.0.0.1:9465:9464"]
  shipping:
    <<: *worker
    environment: { <<: *connections, REPRISE_SERVICE: shipping }
    ports: ["127.0.0.1:9466:9464"]

  # The command line: docker compose run --rm reprise --help
  reprise:
    profiles: [tools]
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment: *connections

  topics:
    image: apache/kafka:4.4.0
    depends_on:
      kafka: { condition: service_healthy }
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in orders payments shipments shipped; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --partitions 3 --topic $$topic
        done

  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 5s
      timeout: 30s
      retries: 30

  mongo:
    image: mongo:8
    # Transactions need a replica set. The health check makes one of this node.
    command: [--replSet, rs0, --bind_ip_all]
    healthcheck:
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - |
          try { rs.status() } catch { rs.initiate({_id: "rs0", members: [{_id: 0, host: "mongo:27017"}]}) }
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 3s
      timeout: 15s
      retries: 40
