# For /etc/grafana/provisioning/datasources/. Grafana takes the two URLs from its environment.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      # How often the agent exports or is scraped. With less, rates come out empty.
      timeInterval: 15s
      # Makes each dot of the wait heat map a link to its trace.
      exemplarTraceIdDestinations:
        - name: trace_id
          datasourceUid: jaeger
  - name: Jaeger
    uid: jaeger
    type: jaeger
    access: proxy
    url: $JAEGER_URL
