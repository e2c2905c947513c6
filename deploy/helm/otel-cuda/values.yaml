image:
  # Required. No image is published: build deploy/Dockerfile and push it to your own registry.
  repository: ""
  # The chart's appVersion if empty. A digest, sha256:..., takes the tag's place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

otlp:
  # Such as http://collector.observability:4317, or http://$(NODE_IP):4317 for a Collector on each
  # node. If empty, nothing is pushed, and podMonitor or prometheus must be enabled.
  endpoint: ""
  # grpc or http/protobuf. If empty, port 4318 or a path means HTTP.
  protocol: ""
  # A Secret whose value reads `name=value,name=value`.
  headersSecret:
    name: ""
    key: headers
  tls:
    # A Secret with the authority to trust, as ca.crt. If empty, the public authorities.
    caSecret: ""
    # A Secret with a client certificate, as tls.crt and tls.key.
    clientSecret: ""
metricIntervalSeconds: 15

# Becomes k8s.cluster.name.
clusterName: ""
# Keys of labels to put on the telemetry, for `otel-cuda usage --by`: a team, a cost centre.
labels:
  pod: []
  # The agent is then also allowed to get namespaces.
  namespace: []
# Which pods are traced. By default, all.
selection:
  namespaces: []
  excludeNamespaces: []
  podSelector: ""
  excludePodSelector: ""
# The most that probes may slow a workload, in percent. 0 is no ceiling.
maxOverhead: 2
# full, or counts: cheaper, without launch latency or launch errors.
launchDetail: full
# libbpf, bcc, or auto, which takes bcc on a kernel without BTF.
loader: auto
# The node's /lib/modules and /usr/src, read-only, which bcc compiles against. `loader: bcc` implies
# it. bcc also needs an image built with EXTRA_PACKAGES=libbpfcc.
kernelHeaders:
  enabled: false
# Who may use a GPU, and how: see docs/policy.md. Edits reach the agents without a restart.
policy:
  # The policy itself, as a mapping or as text: --set-file policy.inline=policy.yaml
  inline: null
  # Or a ConfigMap in the release's namespace, with the policy under `key`.
  existingConfigMap: ""
  key: policy.yaml
# Any other setting of the agent, by its name in the configuration file.
settings: {}
#  max_spans_per_second: 200
# Added to the container, as for the standard OTEL_* variables.
extraEnv: []

# /healthz, /readyz and /metrics, on the pod's address.
port: 9464
prometheus:
  # Add the prometheus.io/* annotations.
  enabled: false
podMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  # The alerts of docs/runbooks.md. Needs the Prometheus Operator.
  enabled: false
  # On the PrometheusRule, for Prometheus's ruleSelector.
  labels: {}
  # On every alert, for routing.
  alertLabels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where your copy of docs/runbooks.md is served. Gives each alert a runbook_url.
  runbookUrl: ""
dashboards:
  # A ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  # The release's if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Gives requests of batching servers, such as vLLM, their GPU time: see docs/traces.md. A Collector
# must send it a copy of the spans.
correlate:
  enabled: false
  # With more than one, use collector-config/sharding.
  replicas: 1
  # Where its spans go. If empty, where the agents' do.
  endpoint: ""
  # Names of spans that are requests, besides those with gen_ai.* attributes.
  requests: []
  # Span attributes that label gpu.cuda.request.time, such as a tenant.
  by: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# The node's cgroup tree, read-only, for gpu.cuda.host.cpu.throttled.time.
hostCgroups:
  enabled: true
# A folder on the node in which baselines outlive the agent's pod. If empty, they end with it.
stateDirectory: /var/lib/otel-cuda
# The kubelet's list of each container's devices is one more source of hw.id. The agent finds it in
# its usual folder. Enable this to mount another.
podResources:
  enabled: false
  directory: /var/lib/kubelet/pod-resources
# Have NVIDIA's container toolkit add NVML and the device files: one more source of hw.id. No GPU
# is allocated. Set runtimeClassName too, unless NVIDIA's runtime is the default.
nvml:
  enabled: false
runtimeClassName: ""

# docs/privileges.md gives the reason for each.
securityContext:
  runAsUser: 0
  privileged: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add: [DAC_READ_SEARCH, SYS_ADMIN, SYS_PTRACE]
  seccompProfile:
    type: RuntimeDefault
  appArmorProfile:
    type: Unconfined

resources:
  requests:
    cpu: 50m
    memory: 192Mi
  limits:
    cpu: "1"
    memory: 512Mi

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Two agents on a node would each count every call, so the old one always goes first.
maxUnavailable: 10%

serviceAccount:
  create: true
  # The release's name if empty.
  name: ""
rbac:
  create: true
