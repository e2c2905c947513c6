import subprocess

from otel_cuda.sim.node import SimulatedNode
from tests.harness.processes import environment

RANK = """
import ctypes, sys, time
driver, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
ctypes.CDLL("libcudart.so.13").cudaSetDevice(rank := int(sys.argv[1]))
class Id(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint64 * 16)]
assert not nccl.ncclCommInitRank(ctypes.byref(group := ctypes.c_void_p()), 2, Id(), rank)
assert not nccl.ncclAllReduce(None, None, 1024, 7, 0, group, None)
for _ in sys.stdin:
    print(driver.cuStreamQuery(None), flush=True)
    if rank:
        assert not driver.cuStreamSynchronize(None)
"""


def test_a_collective_ends_only_when_every_rank_has_entered_it(installed, start, tmp_path):
    pytorch = installed("pytorch")
    variables = pytorch.variables(SimulatedNode(tmp_path, 2))
    first = start([pytorch.python, "-c", RANK, 0], variables)

    def query():
        print(file=first.stdin, flush=True)
        return int(first.stdout.readline())

    assert {query() for _ in range(2000)} == {600}
    second = [pytorch.python, "-c", RANK, "1"]
    subprocess.run(second, env=environment(variables), input=b"\n", check=True, timeout=60)
    assert any(query() == 0 for _ in range(100_000))
