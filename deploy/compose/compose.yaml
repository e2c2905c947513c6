# The whole stack on one Linux machine, with a Docker engine that runs as root and no GPU.
#   docker compose -f deploy/compose/compose.yaml up --build
# Grafana is then at http://localhost:3000, with no login, and Prometheus at port 9090. After a
# minute, put a training job on the same GPU and watch gpu_contention open:
#   docker compose -f deploy/compose/compose.yaml up --detach neighbor
#   docker compose -f deploy/compose/compose.yaml exec agent otel-cuda top
# To remove it all:
#   docker compose -f deploy/compose/compose.yaml --profile neighbor down --volumes
name: otel-cuda

x-otel-cuda: &otel-cuda
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  volumes: ["simulated-gpu:/gpu"]

x-workload: &workload
  <<: *otel-cuda
  init: true
  depends_on:
    # Kernels that are looked up before the agent is ready have no names.
    agent: {condition: service_healthy}

x-simulated-gpu: &simulated-gpu
  LD_LIBRARY_PATH: /gpu
  CUDA_SIM_STATE: /gpu/devices.state

services:
  # Traces every CUDA process on the machine, real ones included.
  agent:
    <<: *otel-cuda
    command: [run, --library, /gpu/libcuda.so.1, --listen, "127.0.0.1:9464"]
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4317
      OTEL_METRIC_EXPORT_INTERVAL: "5000"
    pid: host
    cgroup: host
    uts: host
    cap_drop: [ALL]
    cap_add: [DAC_READ_SEARCH, SYS_ADMIN, SYS_PTRACE]
    security_opt: ["apparmor=unconfined", "no-new-privileges=true"]
    read_only: true
    volumes: ["simulated-gpu:/gpu:ro", "/sys/fs/cgroup:/sys/fs/cgroup:ro"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 5s
      start_period: 60s
    depends_on:
      driver: {condition: service_completed_successfully}
      collector: {condition: service_started}

  # Puts the simulated driver in the volume, and exits.
  driver:
    <<: *otel-cuda
    entrypoint:
      - python
      - -c
      - import pathlib, otel_cuda.sim.node as n; n.SimulatedNode(pathlib.Path("/gpu"))

  inference:
    <<: *workload
    entrypoint: [python, -m, otel_cuda.sim.inference_service, inf]
    environment:
      <<: *simulated-gpu
      OTEL_SERVICE_NAME: inference-service
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318

  # Started only when it is named. It takes a share of the inference service's GPU.
  neighbor:
    <<: *workload
    profiles: [neighbor]
    entrypoint: [python, -m, otel_cuda.sim.training_job]
    stdin_open: true # It runs until its input ends.
    environment:
      <<: *simulated-gpu
      OTEL_SERVICE_NAME: fine-tune

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/etc/otel-cuda/tempo-prometheus.yaml]
    environment:
      LISTEN_HOST: 0.0.0.0
    volumes: ["../../collector-config:/etc/otel-cuda:ro"]
    # For your own applications' spans.
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on: [prometheus, tempo]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --web.enable-remote-write-receiver
      - --enable-feature=exemplar-storage
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../helm/otel-cuda/rules:/etc/prometheus/rules:ro
    ports: ["127.0.0.1:9090:9090"]

  tempo:
    image: grafana/tempo:2.9.0
    command: [-config.file=/etc/tempo.yaml]
    volumes: ["./tempo.yaml:/etc/tempo.yaml:ro"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      TEMPO_URL: http://tempo:3200
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # Following an exemplar opens Explore, which viewers may not.
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/otel-cuda.yaml:ro
      - ../grafana/datasources-tempo.yaml:/etc/grafana/provisioning/datasources/otel-cuda.yaml:ro
      - ../helm/otel-cuda/dashboards:/var/lib/grafana/dashboards/otel-cuda:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus, tempo]

volumes:
  simulated-gpu:
