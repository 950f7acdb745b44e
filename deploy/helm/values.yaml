# An image with toolq in it. Build one from the Dockerfile in toolq's repository.
image: ""
imagePullSecrets: []

# A Secret with TOOLQ_DATABASE_URL and TOOLQ_BROKER_URL. Each process gets only the ones that it needs.
connectionsSecret: toolq-connections

# Variables for every process, such as TOOLQ_LOG_FORMAT. Secrets do not belong here.
env: {}

# How long running calls and requests have to finish when a pod stops.
shutdownSeconds: 60

orchestrator:
  replicas: 2
  # A Secret with TOOLQ_API_KEYS and the models' keys. No other process gets it.
  secret: toolq-orchestrator
  env: {}
  # The text of the models file.
  models: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  pod: {}

# Groups of workers, by name. Each takes the fields of `workerDefaults`.
workers: {}

workerDefaults:
  # Your image, with your tools and the same version of toolq. Empty is `image`.
  image: ""
  # Under Django: [python, manage.py, toolq, worker].
  command: [toolq, worker]
  # The modules to serve, and any other arguments.
  args: []
  # The names of the tools to serve. Empty is all of them.
  tools: []
  concurrency: 4
  replicas: 1
  # A Secret with your tools' own keys.
  secret: ""
  env: {}
  # How long your modules may take to import.
  startupSeconds: 300
  # With `maxReplicas` above 0, KEDA scales the group on the calls of its `tools`, and `replicas` is not used.
  minReplicas: 1
  maxReplicas: 0
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  # Other fields of the pod, such as nodeSelector, serviceAccountName or volumes.
  pod: {}
  volumeMounts: []

metrics:
  # Where KEDA reads the queues' metrics.
  prometheusUrl: ""
  # A Secret whose `key` is an API key that may read /metrics. With it, the chart makes a ServiceMonitor.
  secret: ""
  labels: {}

flower:
  # A Secret with FLOWER_BASIC_AUTH, as user:password. Flower runs only with one.
  secret: ""
  resources: {}
  pod: {}

migration:
  resources: {}
  pod: {}

prune:
  # The age at which finished jobs are deleted, such as 90d. Empty keeps them.
  olderThan: ""
  schedule: "17 3 * * *"
  resources: {}
  pod: {}
