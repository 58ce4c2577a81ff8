apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - service-account.yaml
  - provision.yaml
  - deployment.yaml
  - disruption-budget.yaml

images:
  - name: reprise
    newName: registry.example/reprise
    newTag: v1

# A change here renames the ConfigMap, and so rolls the workers.
configMapGenerator:
  - name: payment-worker
    literals:
      - REPRISE_SERVICE=payment
      - REPRISE_ROUTES=payments=http://payment:8080/take-payment
      - REPRISE_STORE_URL_FILE=/secrets/store-url
      - REPRISE_KAFKA_BROKERS=kafka:9093
      - REPRISE_KAFKA_TLS_CA_FILE=/secrets/kafka-ca.pem
      - REPRISE_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      - REPRISE_KAFKA_SASL_USERNAME_FILE=/secrets/kafka-username
      - REPRISE_KAFKA_SASL_PASSWORD_FILE=/secrets/kafka-password
      - REPRISE_HTTP_ADDR=:9464
