# What the workers, the oracle and the page share. See docs/guide/operations.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: askwise
data:
  ASKWISE_NAME: tickets
  ASKWISE_LABELS: billing,bug,praise
  ASKWISE_BUDGET: 5%
  # The language model answers first, and people get the queries that need them.
  ASKWISE_WEB_AFTER: llm
  ASKWISE_LOG_FORMAT: json
  ASKWISE_BROKER: kafka.example.com:9093
  ASKWISE_KAFKA__SECURITY_PROTOCOL: SASL_SSL
  ASKWISE_KAFKA__SASL_MECHANISM: SCRAM-SHA-512
  ASKWISE_KAFKA__SASL_PLAIN_PASSWORD_FILE: /etc/askwise/password
  # Leave this out if the system trusts the brokers' certificates.
  ASKWISE_KAFKA__SSL_CAFILE: /etc/askwise/ca.pem
