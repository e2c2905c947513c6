# From the repository's root: docker build -f deploy/Dockerfile -t REPOSITORY:TAG .

# Any Debian or Ubuntu whose python3 is 3.11 or later.
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS system
# libbpfcc, for kernels without BTF. It brings LLVM, so it is left out unless asked for.
ARG EXTRA_PACKAGES=
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libbpf1 libstdc++6 python3 \
        ${EXTRA_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*

FROM system AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /source
COPY pyproject.toml requirements.lock ./
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-deps "$(grep -o '^uv==[0-9.]*' requirements.lock)"
ENV PATH=/opt/uv/bin:$PATH UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
# The lock also lists the development tools. As a constraint, it gives only versions and hashes.
RUN uv venv --python /usr/bin/python3 /opt/otel-cuda \
    && uv pip install --python /opt/otel-cuda -r pyproject.toml --constraints requirements.lock
COPY . .
RUN uv build --wheel --python /usr/bin/python3 --build-constraints requirements.lock \
    && uv pip install --python /opt/otel-cuda --no-deps dist/*.whl

FROM system
LABEL org.opencontainers.image.title=otel-cuda \
    org.opencontainers.image.description="OpenTelemetry for CUDA applications, from eBPF uprobes"
COPY --from=build /opt/otel-cuda /opt/otel-cuda
ENV PATH=/opt/otel-cuda/bin:$PATH
ENTRYPOINT ["otel-cuda"]
CMD ["run"]
