# The Collector runs the agent itself, and sends everything to BACKEND_ENDPOINT, with
# BACKEND_AUTHORIZATION as the header. cudareceiver/README.md says how to build and run it.
receivers:
  cuda:
    # Anything that the agent's own config file can hold.
    settings:
      otel:
        OTEL_METRIC_EXPORT_INTERVAL: 15000
  # The applications' own spans, which the GPU waits are children of.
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
  otlp_http:
    endpoint: ${env:BACKEND_ENDPOINT:-http://backend:4318}
    headers:
      Authorization: ${env:BACKEND_AUTHORIZATION:-}
    sending_queue:
      # One at a time, because backends reject a series whose points arrive out of order.
      num_consumers: 1
      batch: {}

extensions:
  health_check:
    endpoint: ${env:LISTEN_HOST:-localhost}:13133

service:
  extensions: [health_check]
  pipelines:
    traces:
      receivers: [cuda, otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
    metrics:
      receivers: [cuda, otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
    logs:
      receivers: [cuda, otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
