apiVersion: apps/v1
kind: Deployment
metadata:
  name: payment-worker
spec:
  replicas: 2
  # An old worker goes only when a new one has held its lease and its place in the group for a while.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: payment-worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: payment-worker }
      # Scrape pods, not a Service: a worker that is not ready has the most to tell.
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      # Longer than REPRISE_SHUTDOWN_GRACE.
      terminationGracePeriodSeconds: 30
      serviceAccountName: payment-worker
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: payment-worker }
      containers:
        - name: worker
          image: reprise
          args: [run]
          ports:
            - { name: health, containerPort: 9464 }
          # The port opens once the worker has connected and validated, which it tries for three minutes.
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 100
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 512Mi }
          env:
            - { name: GOMEMLIMIT, value: 450MiB }
          envFrom:
            - configMapRef: { name: payment-worker }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: secrets
          secret: { secretName: payment-worker, defaultMode: 0440 }
