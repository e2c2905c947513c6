display_name: CUDA Receiver
type: cuda

description: |
  Runs the otel-cuda agent, which traces CUDA applications with eBPF, and feeds its metrics, spans
  and events to the Collector's pipelines.

status:
  class: receiver
  stability:
    alpha: [traces, metrics, logs]
  unsupported_platforms: [darwin, windows]
  disable_codecov_badge: true

tests:
  config:
    executable: "true"
