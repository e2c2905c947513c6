"""The chart, as Helm installs it."""

import json

from tests.cluster import images
from tests.cluster.backend import API_KEY
from tools.manifests import CHART

NAMESPACE = "observability"
ACCOUNT = f"system:serviceaccount:{NAMESPACE}:otel-cuda"


def create_secrets(cluster):
    client = cluster.authority.issue_cert("otel-cuda")
    contents = {
        "headers": f"api-key={API_KEY}",
        "ca.crt": cluster.authority.cert_pem.bytes().decode(),
        "tls.crt": client.cert_chain_pems[0].bytes().decode(),
        "tls.key": client.private_key_pem.bytes().decode(),
    }
    cluster.create_namespace(NAMESPACE)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "otlp"}}
    cluster.apply(NAMESPACE, secret | {"stringData": contents})


class Release:
    def __init__(self, cluster, backend):
        self._cluster = cluster
        self._values = {
            "image": {"repository": images.REPOSITORY, "tag": images.TAG},
            "otlp": {
                "endpoint": backend.guarded_endpoint,
                "protocol": "http/protobuf",
                "headersSecret": {"name": "otlp"},
                "tls": {"caSecret": "otlp", "clientSecret": "otlp"},
            },
            "metricIntervalSeconds": 1,
            "extraEnv": [{"name": "OTEL_BSP_SCHEDULE_DELAY", "value": "200"}],
        }

    def install(self, *, wait=True, verb="install", **values):
        command = ["helm", verb, "otel-cuda", CHART, "-n", NAMESPACE, "--values=-"]
        flags = ["--wait", "--timeout=120s"] if wait else []
        result = self._cluster.run(*command, *flags, stdin=json.dumps(self._values | values))
        assert result.returncode == 0, result.stderr + self.log()

    def uninstall(self):
        self._cluster.output(
            "helm", "uninstall", "otel-cuda", "-n", NAMESPACE, "--ignore-not-found"
        )
        self._cluster.wait_for(lambda: not self.pods(), "the agent to end")

    def kubectl(self, *arguments):
        return self._cluster.kubectl("-n", NAMESPACE, *arguments)

    def pods(self):
        return self._cluster.list("pods", "-n", NAMESPACE)

    def log(self):
        return self._cluster.run("kubectl", "logs", "-n", NAMESPACE, "daemonset/otel-cuda").stdout

    def messages(self):
        """What the agent said beyond its routine lines."""
        routine = ("otel-cuda: Ready.", "otel-cuda: Tracing the ")
        return [line for line in self.log().splitlines() if not line.startswith(routine)]
