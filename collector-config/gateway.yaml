# For large clusters, behind every node.yaml: keeps each trace that has an error or a GPU wait of
# LONG_WAIT, and SAMPLED_PERCENT of the rest. It sends as tempo-prometheus.yaml does, with the same
# variables. It needs the nodes' GATEWAY_TOKEN, a memory limit, and a volume at QUEUE_DIRECTORY.
#
# Run one replica: it must see all the spans of a trace. For more, the nodes must route traces by
# id with contrib's load-balancing exporter.
#
# A long wait that ends after `decision_wait` does not save its trace. Where requests take longer,
# raise that and `num_traces` together. Exemplars of short waits mostly point at traces not kept.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:LISTEN_HOST:-localhost}:4318
        auth:
          authenticator: bearertokenauth

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20
  tail_sampling:
    # From a trace's first span. The agent sends a wait up to 5 s after it has ended.
    decision_wait: 30s
    # At least the traces that begin in that time.
    num_traces: 200000
    decision_cache:
      sampled_cache_size: 500000
    policies:
      - name: long-gpu-wait
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - >-
              span.attributes["cuda.sync.kind"] != nil and
              span.end_time - span.start_time >= Duration("${env:LONG_WAIT:-100ms}")
      - name: failed
        type: status_code
        status_code:
          status_codes: [ERROR]
      - name: a-share-of-the-rest
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SAMPLED_PERCENT:-5}

exporters:
  otlp_http/tempo:
    endpoint: ${env:TEMPO_ENDPOINT:-http://tempo:4318}
    headers:
      Authorization: ${env:TEMPO_AUTHORIZATION:-}
    retry_on_failure:
      max_elapsed_time: 0s # Never give up.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 2147483648
      # The sampler passes traces on one by one.
      batch:
        sizer: items
        min_size: 2048
        max_size: 4096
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

extensions:
  bearertokenauth:
    token: ${env:GATEWAY_TOKEN}
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-/var/lib/otelcol/queue}
    create_directory: true
  health_check:
    endpoint: ${env:LISTEN_HOST:-localhost}:13133

service:
  extensions: [bearertokenauth, file_storage, health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling]
      exporters: [otlp_http/tempo]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus_remote_write]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [debug]
