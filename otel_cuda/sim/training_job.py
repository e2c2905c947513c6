"""A job that keeps a GPU busy until its input is closed."""

import select
import sys

from otel_cuda.sim.cuda import Gpu


def main() -> None:
    gpu = Gpu()
    memory = gpu.allocate(20 << 30)
    matmul = gpu.kernel("ampere_sgemm_128x64_nn")
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        gpu.to_device(memory, 256 << 10)
        for _ in range(20):
            gpu.work(matmul, 0.01)
        gpu.synchronize()


if __name__ == "__main__":
    main()
