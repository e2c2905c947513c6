# Everything into the file RECORDING, for `otel-cuda diagnose` and `otel-cuda report`.
# Use it alone, or as a second --config beside another pipeline that has the otlp receiver.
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
  file/recording:
    path: ${env:RECORDING:-otel-cuda.jsonl}
    # Without rotation the file would grow for ever, and be emptied at each start.
    rotation:
      max_megabytes: 500
      max_backups: 3

service:
  pipelines:
    traces/recording:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/recording]
    metrics/recording:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/recording]
    logs/recording:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/recording]
