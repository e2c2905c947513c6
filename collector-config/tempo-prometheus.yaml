# Traces to TEMPO_ENDPOINT and metrics to PROMETHEUS_ENDPOINT, for the Grafana dashboards.
# TEMPO_AUTHORIZATION and PROMETHEUS_AUTHORIZATION are each a whole header, such as `Basic ...`.
#
# Start Prometheus with --web.enable-remote-write-receiver and --enable-feature=exemplar-storage.
# Give the agent OTEL_METRIC_EXPORT_INTERVAL=15000, and leave it cumulative: remote write drops
# deltas. To store findings, put an exporter for your log backend in the place of `debug`.
#
# Series are named as on a scrape of --listen, so use one or the other. Here there is no `up`, a
# series that has ended stays for Prometheus's look-back, and `le` is `1` where a scrape has `1.0`.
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
