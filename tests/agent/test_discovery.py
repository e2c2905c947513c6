import os
import shutil
import subprocess

import pytest

from tests.attribution.containers import new_container_id
from tests.harness.matrix import matrix
from tests.harness.processes import PATIENCE, environment, wait_until
from tests.harness.programs import has_probe, resume, script, wait_for_pause

LAUNCHES = "gpu.cuda.kernel.launch.calls"
FIVE_LAUNCHES = """
    gpu = Gpu()
    pause()
    for _ in range(5):
        gpu.launch(gpu.kernel("k"))
"""


def by_service(telemetry):
    return +telemetry.total_by(LAUNCHES, "service.name")


def named(service):
    return ["env", f"OTEL_SERVICE_NAME={service}"]


def run(*command, env=None):
    subprocess.run(list(map(str, command)), env=environment(env), check=True)


def test_running_and_new_processes_are_found(
    either_link, run_agent, namespace, start, node, brief, telemetry
):
    early = start([*namespace.prefix, *named("early"), *script(FIVE_LAUNCHES)], node.environment)
    wait_for_pause(early)
    agent = run_agent(inside=namespace, env=either_link).ready()
    early.communicate("\n")
    run(*namespace.prefix, *named("linked"), brief)
    run(*namespace.prefix, "unshare", "-pfm", "--mount-proc", *named("nested"), brief)
    run(*named("outside"), brief)
    agent.stop()

    assert by_service(telemetry) == {"early": 5, "linked": 7, "nested": 7}
    (nested,) = telemetry.final(LAUNCHES, {"service.name": "nested"})
    assert nested.resource["process.pid"] > 1


def test_an_unknown_driver_is_attached_soon_after_it_is_mapped(
    run_agent, namespace, start, node, telemetry, tmp_path
):
    agent = run_agent(inside=namespace).ready()
    # The file exists only in the workload's own mount namespace.
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    setup = f'mount -t tmpfs none {hidden} && cp {node.library} {hidden} && exec "$@"'
    job = script(f"""
        gpu = Gpu()
        time.sleep({0.5 * PATIENCE})
        for _ in range(5):
            gpu.launch(gpu.kernel("k"))
    """)
    command = [*namespace.prefix, "unshare", "-m", "sh", "-c", setup, "sh", *job]
    assert start(command, {"LD_LIBRARY_PATH": hidden}).wait() == 0
    agent.stop()
    assert telemetry.total(LAUNCHES) == 5


def test_a_driver_seen_once_is_exact_from_the_first_call(run_agent, namespace, brief, telemetry):
    agent = run_agent(inside=namespace).ready()
    run(*namespace.prefix, *named("first"), brief)
    agent.wait_for("Tracing the driver")
    run(*namespace.prefix, *named("second"), brief)
    agent.stop()
    assert by_service(telemetry)["second"] == 7


def test_many_paths_to_one_file_count_once(run_agent, namespace, start, node, telemetry, tmp_path):
    folders = {name: tmp_path / name for name in ("hard", "soft", "bind", "one", "two", "empty")}
    for folder in folders.values():
        folder.mkdir()
    lower = node.library.parent
    os.link(node.library, folders["hard"] / node.library.name)
    (folders["soft"] / node.library.name).symlink_to(node.library)
    run(*namespace.prefix, "mount", "--bind", lower, folders["bind"])
    for overlay in ("one", "two"):
        options = f"lowerdir={lower}:{folders['empty']}"
        run(*namespace.prefix, "mount", "-t", "overlay", "-o", options, "none", folders[overlay])
    del folders["empty"]

    agent = run_agent("--library", node.library, inside=namespace).ready()
    jobs = [
        start([*namespace.prefix, *named(n), *script(FIVE_LAUNCHES)], {"LD_LIBRARY_PATH": folder})
        for n, folder in folders.items()
    ]
    for job in jobs:
        wait_for_pause(job)
    wait_until(lambda: telemetry.total("otel_cuda.workloads") == len(jobs), "every workload")
    for job in jobs:
        job.communicate("\n")
    agent.stop()

    assert by_service(telemetry) == dict.fromkeys(folders, 5)
    assert agent.stderr.count("Tracing the driver") == 1


def test_brief_processes_keep_their_identity_and_leave_no_state(
    run_agent, namespace, node, brief, telemetry
):
    agent = run_agent("--library", node.library, inside=namespace).ready()
    noise = {f"NOISE_{index}": "OTEL_SERVICE_NAME=wrong" * 9 for index in range(300)}
    loop = f"for i in $(seq 60); do OTEL_RESOURCE_ATTRIBUTES=service.name=job%20$i {brief}; done"
    run(*namespace.prefix, "sh", "-c", f"{loop}; {brief}", env=noise)
    wait_until(lambda: telemetry.total(LAUNCHES) == 61 * 7, "the last exports")
    wait_until(lambda: telemetry.total("otel_cuda.map.fill") == 0, "the maps to empty")
    assert telemetry.total("otel_cuda.workloads") == 0
    exported = len(telemetry.history(LAUNCHES))
    agent.stop()

    assert len(telemetry.history(LAUNCHES)) == exported
    assert by_service(telemetry) == {f"job {i}": 7 for i in range(1, 61)} | {"brief": 7}
    assert telemetry.total_by("gpu.cuda.kernel.launches", "cuda.kernel.name") == {"brief()": 427}
    assert len({span.resource["service.instance.id"] for span in telemetry.spans}) == 61
    for span in telemetry.spans:
        assert span.resource["process.executable.name"] == "brief"
        assert span.resource["process.pid"] == span.attributes["process.pid"]
        assert span.resource["host.name"]


def test_pid_selects_a_process_and_its_descendants(run_agent, start, node, brief, telemetry):
    shell = ["sh", "-c", f'"$@"; OTEL_SERVICE_NAME=later {brief}; true', "sh"]
    parent = start([*shell, *named("child"), *script(FIVE_LAUNCHES)], node.environment)
    wait_for_pause(parent)
    agent = run_agent("--pid", parent.pid).ready()
    run(*named("stranger"), brief)
    parent.communicate()

    agent.finish()
    assert by_service(telemetry) == {"child": 5, "later": 7}


def test_cgroup_selects_the_processes_below_it(cgroups, run_agent, node, brief, telemetry):
    container = new_container_id()
    agent = run_agent("--cgroup", cgroups.root, "--library", node.library).ready()
    run(*cgroups.inside(f"docker/{container}", [*named("member"), brief]))
    run(*cgroups.inside("plain", [brief]))
    run(*named("stranger"), brief)
    agent.stop()

    assert by_service(telemetry) == {"member": 7, "brief": 7}
    assert +telemetry.total_by(LAUNCHES, "container.id") == {container: 7, None: 7}


def test_a_context_from_before_the_probes_is_learned_from_its_getters(
    run_agent, start, node, telemetry
):
    job = script("""
        gpu = Gpu(1)
        pause()
        gpu.check("cuDeviceGetUuid_v2", ctypes.create_string_buffer(16), 1)
        gpu.create("cuCtxGetCurrent"), gpu.create("cuCtxGetDevice")
        gpu.launch(gpu.kernel("k"))
    """)
    early = start(job, node.environment)
    wait_for_pause(early)
    agent = run_agent("--pid", early.pid).ready()
    early.communicate("\n")
    agent.stop()
    assert telemetry.total_by(LAUNCHES, "hw.id") == {node.uuids[1]: 1}


def test_a_command_is_exact_through_env(run_agent, node, telemetry):
    job = script("gpu = Gpu(); gpu.launch(gpu.kernel('first'))")
    run_agent("--", "env", f"LD_LIBRARY_PATH={node.library.parent}", *job).finish()
    assert telemetry.total_by("gpu.cuda.kernel.launches", "cuda.kernel.name") == {"first": 1}


@pytest.mark.parametrize("damage", ["truncated", "foreign", "text", "empty"])
def test_a_bad_driver_file_is_reported_once_and_tracing_goes_on(
    damage, run_agent, node, brief, telemetry, tmp_path
):
    content = bytearray(node.library.read_bytes())
    content[18:20] = (243).to_bytes(2, "little") if damage == "foreign" else content[18:20]
    bad = tmp_path / "libcuda.so.9"
    bad.write_bytes(
        {"truncated": content[:9000], "text": b"hello", "empty": b""}.get(damage, content)
    )
    agent = run_agent("--library", bad, "--library", bad, "--", brief)
    agent.finish()

    (message,) = agent.messages
    cause = {"foreign": "built for 64-bit RISCV", "text": "not an ELF file"}.get(damage, damage)
    assert str(bad) in message
    assert cause in message
    assert telemetry.total(LAUNCHES) == 7
    assert telemetry.total("otel_cuda.libraries.failures") == 1


def test_a_driver_overwritten_in_place_loses_its_old_probes(run_agent, namespace, node, telemetry):
    agent = run_agent("--library", node.library, inside=namespace).ready()
    shutil.copyfile("/bin/true", node.library)
    wait_until(
        lambda: (
            telemetry.history("otel_cuda.libraries.attached")
            and telemetry.total("otel_cuda.libraries.attached") == 0
        ),
        "the probes to go",
    )
    run(node.library)
    agent.stop()


@pytest.mark.parametrize("ending", matrix(["kill"], ["terminate"]))
def test_no_probe_outlives_the_agent(ending, either_link, run_agent, start, node):
    job = script("""
        gpu = Gpu()
        address_of(ctypes.CDLL("libcuda.so.1").cuStreamSynchronize)
        pause()
        gpu.work(gpu.kernel("k"), 2)
        print("paused", flush=True)
        gpu.synchronize()
        pause()
    """)
    workload = start(job, node.environment)
    address = int(workload.stdout.readline())
    wait_for_pause(workload)
    agent = run_agent("--pid", workload.pid, env=either_link).ready()
    assert has_probe(workload.pid, address)
    resume(workload)
    wait_for_pause(workload)
    getattr(agent.process, ending)()

    # The kernel takes perf uprobes off one at a time, each after a grace period that load prolongs.
    wait_until(lambda: not has_probe(workload.pid, address), "the probes to go", seconds=240)
    wait_for_pause(workload)
    workload.communicate()
    assert workload.returncode == 0
