# Everything to DATADOG_ENDPOINT, the Datadog Agent, which holds the API key. It must be this
# node's, as it takes what it receives to be its own host's. Give it:
#
#   DD_OTLP_CONFIG_RECEIVER_PROTOCOLS_HTTP_ENDPOINT=0.0.0.0:4318, or a port that is free
#   DD_OTLP_CONFIG_METRICS_RESOURCE_ATTRIBUTES_AS_TAGS=true, to tell workloads apart
#   DD_LOGS_ENABLED=true and DD_OTLP_CONFIG_LOGS_ENABLED=true, for findings
#
# Converting to deltas loses one interval of every series when the Collector restarts. To avoid
# that, and for finer percentiles, give otel-cuda:
#
#   OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta
#   OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION=base2_exponential_bucket_histogram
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
