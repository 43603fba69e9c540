# docs/deploy.md explains these. values.schema.json refuses any other key.

# Begins every resource's name. Empty: the release's name, followed by "-replisome" unless it has that word.
fullnameOverride: ""

image:
  # Build it with deploy/Dockerfile.cuda or deploy/Dockerfile.cpu, and push it to your registry.
  repository: replisome
  # Empty: the chart's appVersion and the device, as in 0.1.0-cuda.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Where the workers run the model: cuda or cpu.
device: cuda
# With cuda, each worker asks for its tensorParallel of this resource, and tolerates the taint of that name.
gpu:
  resource: nvidia.com/gpu
  runtimeClassName: ""

model:
  # A released name or a Hugging Face repository of Evo 2 or a Llama, which is downloaded into the cache; demo;
  # random:NAME; or an absolute path in the cache (/cache) or in one of extraVolumes.
  name: evo2_7b
  # A whole commit of that repository. Empty: main, as it is when each cache first downloads it.
  revision: ""
  # For a .pt file: a released model's name, or the path of a YAML file.
  config: ""
  # The options of `serve` with these names, which every worker gets. Empty: its default, or a saved model's own plan.
  # bf16, fp32, fp8, mxfp8 or nvfp4.
  precision: ""
  # Layers from 1, as a text such as "2-31" or "1,4,7", or as a list.
  fp8Layers: ""
  fp4Layers: ""
  # tensor or mxfp8.
  fp8Recipe: ""
  # bf16 or fp8.
  kvPrecision: ""
  # On a GPU, a stream that moves to another worker keeps its tokens only with this. It costs speed, and keeps
  # narrow formats off the GPU's own FP8 and FP4 units.
  deterministic: true
  # How long a rollout may wait for one worker to download and load the model before it is reported as stuck.
  loadTimeoutSeconds: 3600
  hub:
    # A mirror's URL.
    endpoint: ""
    # For a private repository.
    tokenSecret: ""
    tokenSecretKey: token

# Speculative decoding, which changes no token. Every worker gets the same drafter.
draft:
  # Empty for none; ngram; demo-head; or a head or a smaller model, as model.name would name it.
  name: ""
  # As model.config, for that smaller model.
  config: ""
  # The longest draft, from 1 to 15. 0: the default of `serve`.
  tokens: 0
  # Always draft that many.
  fixed: false
  # With topk and delta, as --relaxed-topk and --relaxed-delta on decode workers. This does change the output.
  relaxed: {}

modelCache:
  # emptyDir: each pod downloads for itself. claim: the chart makes a claim that all workers share.
  # existingClaim: they share yours. hostPath: the pods of a node share a folder, which the pods' user must own.
  type: emptyDir
  # For emptyDir and claim. It must hold two models while one replaces the other in a shared cache.
  size: 100Gi
  storageClass: ""
  accessMode: ReadWriteMany
  existingClaim: ""
  hostPath: ""

# Encrypts and authenticates every ZeroMQ link. Without existingSecret, the first install draws a key.
clusterKey:
  enabled: true
  existingSecret: ""
  secretKey: cluster.key

# Guards the HTTP API. Without existingSecret, the first install draws a key.
apiKey:
  enabled: true
  existingSecret: ""
  secretKey: api.key

log:
  format: json
  level: info

# The cluster's primary family, which is that of a pod's first address: IPv4 or IPv6.
ipFamily: IPv4

# For clients. It lists the coordinators that are ready.
service:
  type: ClusterIP
  port: 7410
  httpPort: 8000
  annotations: {}

# The three roles take the same keys, but for cacheSize, tensorParallel and sharedMemory, which only workers have.
coordinator:
  replicas: 2
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 4Gi}
  # A stopping pod serves on for this long, while the Service's routes forget it.
  preStopSeconds: 5
  # Then it drains for at most this long. The grace period is made to fit both.
  drainTimeoutSeconds: 60
  maxSurge: 1
  maxUnavailable: 0
  # Workers need some seconds to find a new coordinator in DNS.
  minReadySeconds: 10
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 4
    # Percent of the requested CPU. 0 is off.
    cpuUtilization: 70
    # Gauges, each with the value to keep a pod at on average.
    metrics: {}
    scaleDownDelaySeconds: 300
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  # More options of `serve`, such as --max-requests=4096.
  extraArgs: []

prefill:
  # With 0, the decode workers read every prompt.
  replicas: 1
  resources:
    requests: {cpu: "4", memory: 16Gi}
  preStopSeconds: 0
  drainTimeoutSeconds: 60
  # The new pod needs a spare GPU. With none, use maxSurge 0 and maxUnavailable 1.
  maxSurge: 1
  maxUnavailable: 0
  minReadySeconds: 5
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    cpuUtilization: 0
    metrics:
      replisome_num_requests_waiting: 4
    scaleDownDelaySeconds: 600
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraArgs: []
  # Room for the sequences' state, such as 20GiB. Empty: what the device has free.
  cacheSize: ""
  # The ranks that a worker's model is split over: GPUs of one node, or with device cpu, processes that share its cores.
  tensorParallel: 1
  # The size of /dev/shm for a worker with several GPUs, which NCCL needs. What is used counts as the pod's memory.
  # Empty: the container's own, or one of extraVolumes.
  sharedMemory: 1Gi

decode:
  replicas: 2
  resources:
    requests: {cpu: "4", memory: 16Gi}
  preStopSeconds: 0
  drainTimeoutSeconds: 120
  maxSurge: 1
  maxUnavailable: 0
  minReadySeconds: 5
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuUtilization: 0
    metrics:
      replisome_kv_cache_usage_perc: 0.7
      replisome_num_requests_running: 96
    scaleDownDelaySeconds: 600
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraArgs: []
  cacheSize: ""
  tensorParallel: 1
  sharedMemory: 1Gi

# What scales the roles whose autoscaling is enabled.
autoscaler:
  # hpa reads the gauges from the custom metrics API, and keda from Prometheus.
  kind: hpa
  prometheusAddress: ""

# The first two need the Prometheus Operator. `labels` are what your Prometheus or Grafana selects by.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Limits who reaches the pods. The lists hold NetworkPolicy peers, and an empty one admits nobody.
networkPolicy:
  enabled: true
  # May use the coordinators. Default: the pods of the release's namespace.
  clients:
    - podSelector: {}
  # May reach every pod's HTTP port, for /metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# For the workers and their download step.
extraVolumes: []
extraVolumeMounts: []
