# Everything to the OTLP port of the node's Datadog Agent, which holds the API key.
# See docs/backends/datadog.md.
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
  # Datadog wants deltas. What already is one passes through.
  cumulative_to_delta:

exporters:
  otlp_http/datadog:
    endpoint: ${env:DATADOG_ENDPOINT:-http://datadog-agent:4318}
    sending_queue:
      batch: {}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/datadog]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, cumulative_to_delta]
      exporters: [otlp_http/datadog]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/datadog]
