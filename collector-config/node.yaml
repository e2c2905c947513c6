# For large clusters, on each node: takes the node's telemetry and forwards it to gateway.yaml,
# through a queue on disk that outlasts a restart of either. Give the container a memory limit.
#
#   GATEWAY_ENDPOINT  Outside a trusted network, add `tls` to the gateway's receiver and use https.
#   GATEWAY_TOKEN     A shared secret, which is required. Data sent with a wrong one is dropped.
#   QUEUE_DIRECTORY   A hostPath that the Collector's user can write.
#
# After a crash, the request that was being sent goes last, and Prometheus rejects its points.
# Totals are cumulative, so only those are lost.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-localhost}:4317
      http:
        endpoint: ${env:LISTEN_HOST:-localhost}:4318

processors:
  # Near the container's memory limit it refuses data, and the agent sends that again later.
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  otlp_http/gateway:
    endpoint: ${env:GATEWAY_ENDPOINT:-http://otel-gateway:4318}
    headers:
      Authorization: Bearer ${env:GATEWAY_TOKEN}
    retry_on_failure:
      max_elapsed_time: 0s # Never give up.
    sending_queue:
      storage: file_storage
      # For each signal. When it is full, new data is refused.
      sizer: bytes
      queue_size: 268435456
      # One at a time, because Prometheus rejects points that arrive out of order.
      num_consumers: 1

extensions:
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-/var/lib/otelcol/queue}
    create_directory: true
  health_check:
    endpoint: ${env:LISTEN_HOST:-localhost}:13133

service:
  extensions: [file_storage, health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/gateway]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/gateway]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/gateway]
