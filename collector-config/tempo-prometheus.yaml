# Traces to Tempo and metrics to Prometheus, for the Grafana dashboards.
# See docs/backends/tempo-prometheus.md for the two flags that Prometheus needs.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-localhost}:4317
      http:
        endpoint: ${env:LISTEN_HOST:-localhost}:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  otlp_http/tempo:
    endpoint: ${env:TEMPO_ENDPOINT:-http://tempo:4318}
    headers:
      Authorization: ${env:TEMPO_AUTHORIZATION:-}
    sending_queue:
      batch: {}
  prometheus_remote_write:
    http:
      endpoint: ${env:PROMETHEUS_ENDPOINT:-http://prometheus:9090/api/v1/write}
      headers:
        Authorization: ${env:PROMETHEUS_AUTHORIZATION:-}
    # So that the series have the labels that a scrape of `otel-cuda run --listen` gives.
    disable_scope_info: true
  # Findings, a line each, in the Collector's own log.
  debug:
    verbosity: normal

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/tempo]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus_remote_write]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [debug]
