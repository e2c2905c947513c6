"""The real Collector and Jaeger, on free ports of the loopback address."""

import json
import os
import signal
import socket
import subprocess

import urllib3
import yaml

from tests.harness.processes import PATIENCE, children_of, free_port, wait_until
from tools import go_programs

CONFIGS = go_programs.MANIFEST.parent


def free_address():
    return f"127.0.0.1:{free_port()}"


def otlp_environment(url):
    """What makes the agent or an SDK export to this OTLP/HTTP address."""
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}


class Server:
    def __init__(self, start, folder, command, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / f"server-{len(list(folder.glob('server-*.log')))}.log"
        with self._log.open("w") as log:
            self.process = start(command, env, cwd=folder, stdout=log, stderr=subprocess.STDOUT)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, text, times=1):
        self._wait_until(lambda: self.log.count(text) >= times, repr(text))

    def wait_for_port(self, address):
        def is_open():
            host, port = address.split(":")
            with socket.socket() as client:
                return client.connect_ex((host, int(port))) == 0

        self._wait_until(is_open, address)

    def _wait_until(self, condition, what):
        def holds():
            has_exited = self.process.poll() is not None
            met = condition()
            assert met or not has_exited, f"the server exited:\n{self.log}"
            return met

        wait_until(holds, f"{what} in {self._log}", seconds=90)


class Collector(Server):
    """Runs shipped pipelines, changed only in where they listen and by `overrides`."""

    def __init__(
        self, start, folder, *names, env=None, overrides=None, address=None, flags=(), prefix=()
    ):
        files = [CONFIGS / name for name in names]
        self._wrapped = bool(prefix)
        self.address = address or free_address()
        addresses = {"http": self.address, "grpc": free_address()}
        self.url, self.grpc_url = (f"http://{each}" for each in addresses.values())
        self.environment = otlp_environment(self.url)
        health = free_address()
        self.health_url = f"http://{health}"

        layers = [{"service::telemetry::metrics::level": "none"}, overrides or {}]
        for config in (yaml.safe_load(file.read_text()) for file in files):
            for protocol in config["receivers"].get("otlp", {}).get("protocols", ()):
                layers[0][f"receivers::otlp::protocols::{protocol}::endpoint"] = addresses[protocol]
            if "health_check" in config.get("extensions", {}):
                layers[0]["extensions::health_check::endpoint"] = health
        sources = [*files, *(f"yaml:{json.dumps(layer, default=str)}" for layer in layers)]
        flags = [*flags, *(f"--config={each}" for each in sources)]
        super().__init__(start, folder, [*prefix, go_programs.collector(), *flags], env)
        self.wait_for("Everything is ready")

    @property
    def pid(self):
        return children_of(self.process.pid)[0] if self._wrapped else self.process.pid

    def stop(self):
        """Lets it empty its queues."""
        os.kill(self.pid, signal.SIGTERM)
        assert self.process.wait(60 * PATIENCE) == 0, self.log


class Jaeger(Server):
    """Takes OTLP/HTTP at `otlp_url`, and answers queries at `query_url`."""

    def __init__(self, start, folder):
        otlp, query = free_address(), free_address()
        self.otlp_url, self.query_url = f"http://{otlp}", f"http://{query}"
        unused = [
            "admin.http.host-port",
            "collector.grpc-server.host-port",
            "collector.http-server.host-port",
            "collector.otlp.grpc.host-port",
            "http-server.host-port",
            "processor.jaeger-binary.server-host-port",
            "processor.jaeger-compact.server-host-port",
            "processor.zipkin-compact.server-host-port",
            "query.grpc-server.host-port",
        ]
        flags = [
            "--collector.otlp.enabled",
            f"--collector.otlp.http.host-port={otlp}",
            f"--query.http-server.host-port={query}",
            # A full queue drops spans without telling their sender.
            "--collector.queue-size=100000",
            *(f"--{flag}={free_address()}" for flag in unused),
        ]
        # Jaeger would send traces of its own queries to a fixed port.
        super().__init__(start, folder, [go_programs.jaeger(), *flags], {"JAEGER_DISABLED": "true"})
        self.wait_for_port(otlp)
        self.wait_for_port(query)

    def trace(self, trace_id):
        """None while Jaeger does not have it."""
        return next(iter(self._ask(f"traces/{trace_id}")), None)

    def traces(self, service, **filters):
        return self._ask("traces", service=service, limit=1000, **filters)

    def _ask(self, path, **fields):
        answer = urllib3.request("GET", f"{self.query_url}/api/{path}", fields=fields, timeout=30)
        assert answer.status in (200, 404), answer.data
        return answer.json()["data"] or []
