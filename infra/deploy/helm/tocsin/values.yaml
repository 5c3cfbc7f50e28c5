# Build it from infra/deploy/Dockerfile, and push it where the cluster can pull it.
image:
  repository: tocsin
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret of your own. Each key becomes a variable, which the settings can name as ${KEY}.
# It needs ADMIN_TOKEN and INTAKE_TOKEN, and REDIS_PASSWORD or, with a Redis of yours, REDIS_URL.
secretName: tocsin

# Further variables, as in a container's `env`.
env: []

# tocsin.toml. The chart sets Redis, the address, the runbooks' folder and the drain.
settings: |
  [[tokens]]
  name = "admin"
  secret = "${ADMIN_TOKEN}"
  role = "admin"

  [[tokens]]
  name = "alerts"
  secret = "${INTAKE_TOKEN}"
  role = "intake"

  [kubernetes]

runbooks:
  # File name to Markdown.
  files: {}
  # In place of `files`. Workers see its changes without a restart.
  existingConfigMap: ""

api:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

worker:
  replicas: 2
  # Seconds for the steps in flight after SIGTERM. The grace period is 15 s longer.
  drain: 25
  # 1Gi for the worker, and for each warehouse max_comparisons times memory_mb: 2 x 2,000 MB.
  # With no warehouse, a limit of 1Gi is enough.
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 5Gi}

service:
  type: ClusterIP
  port: 8000

ingress:
  enabled: false
  className: ""
  host: ""
  # The name of a TLS Secret.
  tlsSecret: ""
  annotations: {}

# The workers' read-only view of the cluster: see rbac-rules.yaml.
rbac:
  create: true
  # The API groups of other custom resources that they may list, such as keda.sh.
  customGroups: []

serviceAccount:
  annotations: {}

redis:
  # False: use the Secret's REDIS_URL.
  enabled: true
  image: redis:8
  maxMemory: 512mb
  storage: 4Gi
  storageClass: ""
  # Rewriting its log can take twice its data.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1280Mi}

nodeSelector: {}
tolerations: []
