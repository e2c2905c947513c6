# The agent's image with a Collector added. From the repository's root:
#   docker build -f deploy/Dockerfile -t otel-cuda .
#   docker build -f collector-config/Dockerfile -t otelcol-cuda .
ARG AGENT_IMAGE=otel-cuda
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
WORKDIR /source
COPY cudareceiver cudareceiver
COPY collector-config/builder.yaml .
RUN go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config builder.yaml

FROM ${AGENT_IMAGE}
COPY --from=build /source/dist/otelcol-cuda /opt/otel-cuda/bin/
COPY collector-config/embedded.yaml /etc/otelcol-cuda/config.yaml
ENV LISTEN_HOST=0.0.0.0
ENTRYPOINT ["otelcol-cuda"]
CMD ["--config=/etc/otelcol-cuda/config.yaml"]
