import pytest

from tests.harness.programs import compiled, has_probe, linked_to


class Launcher:
    """A running tests/programs/launch_bound.c."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.where = {"process.pid": process.pid}
        self._address = int(process.stdout.readline())

    def launch_every(self, microseconds):
        print(microseconds, file=self.process.stdin, flush=True)

    def rest(self):
        self.launch_every(-1)

    def is_trapped(self):
        return has_probe(self.pid, self._address)

    def finish(self):
        self.process.communicate()
        assert self.process.returncode == 0


@pytest.fixture
def launcher(probes, start, node, tmp_path):
    program = compiled("launch_bound", tmp_path, *linked_to(node.library))
    return lambda: Launcher(start([program], node.environment))


@pytest.fixture(params=[True, False], ids=["multi-links", "perf-uprobes"])
def multi_links(request):
    return request.param
