apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: payment-worker
spec:
  maxUnavailable: 1
  # In an outage of the store no worker is ready, and that should not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: payment-worker }
