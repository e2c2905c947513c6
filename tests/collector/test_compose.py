"""No Docker engine is needed: Compose reads the file, and its commands run on this machine."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.collector.servers import CONFIGS, free_address
from tests.harness.agent import OTEL_CUDA, Agent
from tests.harness.processes import wait_until
from tools import go_programs
from tools.downloads import conda_forge
from tools.prometheus import prometheus_program

FOLDER = go_programs.ROOT / "deploy" / "compose"


@pytest.fixture(scope="module")
def services():
    program = conda_forge("docker-compose", "docker-compose") / "bin" / "docker-compose"
    command = [program, "--profile=*", "config", "--format=json"]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def mounts(service):
    bound = (volume for volume in service["volumes"] if volume["type"] == "bind")
    return {volume["target"]: Path(volume["source"]) for volume in bound}


def test_what_is_mounted_exists_and_ports_stay_on_loopback(services):
    for service in services.values():
        assert [path for path in mounts(service).values() if not path.exists()] == []
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}


def test_the_services_find_one_another(services):
    pipeline = CONFIGS / Path(services["collector"]["command"][0]).name
    hosts = re.findall(r"http://([a-z]+):", json.dumps(services) + pipeline.read_text())
    assert set(hosts) == {"collector", "prometheus", "tempo"} <= services.keys()

    grafana = services["grafana"]
    provisioning = "".join(path.read_text() for path in mounts(grafana).values() if path.is_file())
    assert {"PROMETHEUS_URL", "TEMPO_URL"} == set(re.findall(r"\$(\w+_URL)", provisioning))
    assert {"PROMETHEUS_URL", "TEMPO_URL"} <= grafana["environment"].keys()
    assert list(mounts(grafana)[re.search(r"path: (\S+)", provisioning)[1]].glob("*.json"))


def test_the_collector_has_one_version_everywhere():
    files = [FOLDER / "compose.yaml", go_programs.MANIFEST, CONFIGS / "Dockerfile"]
    version = go_programs.BUILDER.rpartition("@v")[2]
    pages = (go_programs.ROOT / page for page in ("docs/collector.md", "cudareceiver/README.md"))
    for file in [*files, *pages]:
        assert set(re.findall(r"\b(?<!\.)v?(0\.1\d\d\.\d+)", file.read_text())) == {version}, file


def test_prometheus_accepts_its_configuration_with_the_alert_rules(services, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / Path(target).name)
    command = [prometheus_program("promtool"), "check", "config", tmp_path / "prometheus.yaml"]
    assert re.search(r"SUCCESS: [1-9]\d* rules found", subprocess.check_output(command, text=True))


def test_the_agent_traces_the_workloads(services, start, namespace, receiver, telemetry, tmp_path):
    local = json.dumps(services).replace("/gpu", str(tmp_path))
    local = json.loads(local.replace("127.0.0.1:9464", free_address()))

    def run(name, words=None):
        python, *arguments = words or local[name]["entrypoint"]
        command = [*namespace.prefix, OTEL_CUDA.with_name(python), *arguments]
        stdin = subprocess.PIPE if local[name].get("stdin_open") else subprocess.DEVNULL
        env = local[name].get("environment", {}) | receiver.environment
        return start(command, env, stdin=stdin)

    assert run("driver").wait(60) == 0
    Agent(start, local["agent"]["command"][1:], receiver.environment, namespace.prefix).ready()
    assert run("agent", local["agent"]["healthcheck"]["test"][1:]).wait(60) == 0
    run("inference")
    run("neighbor")

    def share_a_gpu():
        points = telemetry.history("gpu.cuda.contention", {"service.name": "inference-service"})
        return any(point.value == 2 for point in points)

    wait_until(share_a_gpu, "both workloads on one GPU", seconds=60)
    wait_until(
        lambda: any(s.parent_id and "hw.id" in s.attributes for s in telemetry.spans),
        "a wait in a request",
    )
