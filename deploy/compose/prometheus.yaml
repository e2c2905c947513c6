# Nothing is scraped: the Collector writes the metrics.
global:
  evaluation_interval: 15s
rule_files:
  - rules/*.yaml
