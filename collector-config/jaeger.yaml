# The applications' spans and the agent's GPU waits, to Jaeger's OTLP/HTTP port, JAEGER_ENDPOINT.
# Jaeger takes only traces. Add `--config recording.yaml` to keep the metrics and findings, or give
# the agent OTEL_METRICS_EXPORTER=none and OTEL_LOGS_EXPORTER=none.
#
# The waits appear under the application's own service, up to 5 s after they end. Search it by
# tags such as cuda.sync.kind=stream, k8s.pod.name, hw.id or cuda.parent.source=none.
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
  otlp_http/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-http://jaeger:4318}
    sending_queue:
      batch: {}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/jaeger]
