# Three processes with their state in S3. See docs/reference/command/operations.md. First make the secret:
#   kubectl create secret generic tidewatch --from-env-file=FILE
# with TIDEWATCH_CLUSTER_SECRET, TIDEWATCH_UI_TOKEN and the AWS_ variables.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidewatch
data:
  job.toml: |
    state = "s3://my-bucket/unpaid"
    peers = ["tidewatch-0.tidewatch:7000", "tidewatch-1.tidewatch:7000", "tidewatch-2.tidewatch:7000"]
    ui = "0.0.0.0:8080"

    [source.orders]
    input = "kafka://kafka:9092/orders"
    key = "order_id"

    [deadline.unpaid]
    start = "type=create"
    end = "type=pay"
    within = "30m"

    [output.alerts]
    to = "kafka://kafka:9092/unpaid"
    only = ["timed_out"]
---
apiVersion: v1
kind: Service
metadata:
  name: tidewatch
spec:
  clusterIP: None
  # No process is ready until all have found each other.
  publishNotReadyAddresses: true
  selector:
    app: tidewatch
  ports:
    - {name: peers, port: 7000}
    - {name: page, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidewatch
spec:
  serviceName: tidewatch
  replicas: 3
  podManagementPolicy: Parallel
  # A rolling update would wait for ever for a new pod that the old ones refuse.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app: tidewatch
  template:
    metadata:
      labels:
        app: tidewatch
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      containers:
        - name: tidewatch
          image: tidewatch:0.2.0
          args: [run, /etc/tidewatch/job.toml, --index, $(INDEX), --workers, "4", --log-format, json]
          envFrom:
            - secretRef: {name: tidewatch}
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: TMPDIR, value: /cache}
          ports:
            - {name: peers, containerPort: 7000}
            - {name: page, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: page}
          livenessProbe:
            httpGet: {path: /healthz, port: page}
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: job, mountPath: /etc/tidewatch, readOnly: true}
            - {name: cache, mountPath: /cache}
      volumes:
        - name: job
          configMap: {name: tidewatch}
        - name: cache
          emptyDir: {}
