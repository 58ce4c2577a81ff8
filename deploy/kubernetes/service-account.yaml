# Reprise never calls the Kubernetes API. Bind a cloud identity to this account if the store or MSK needs one.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: payment-worker
automountServiceAccountToken: false
