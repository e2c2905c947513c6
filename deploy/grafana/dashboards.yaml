# For /etc/grafana/provisioning/dashboards/. Put deploy/helm/otel-cuda/dashboards/ at this path.
apiVersion: 1
providers:
  - name: otel-cuda
    folder: CUDA
    type: file
    options:
      path: /var/lib/grafana/dashboards/otel-cuda
