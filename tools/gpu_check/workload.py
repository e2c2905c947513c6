"""A PyTorch job in which every step makes the same CUDA calls: `workload.py STEPS TRACE_FILE`.

It runs in the interpreter that has torch, so it imports nothing from this repository.
"""

import sys

import torch

WIDTH = 1024
BATCH = 256
# Libraries load and optimizers make their state on first use. That stays out of the profile.
WARM_UP_STEPS = 3


class Job:
    def __init__(self) -> None:
        torch.manual_seed(0)
        layers = [torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)]
        self.model = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)
        self.pageable = torch.randn(BATCH, WIDTH)
        self.pinned = torch.randn(BATCH, WIDTH).pin_memory()
        self.matrix = torch.randn(WIDTH, WIDTH, device="cuda")
        self.half_matrix = self.matrix.half()
        self.side_stream = torch.cuda.Stream()
        torch.cuda.synchronize()

    def train(self) -> None:
        inputs = self.pageable.cuda()
        targets = self.pinned.cuda(non_blocking=True)
        self.optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(self.model(inputs), targets)
        loss.backward()
        self.optimizer.step()
        loss.item()

    def multiply(self) -> None:
        product = self.matrix @ self.matrix
        finished = torch.cuda.Event()
        finished.record()
        finished.synchronize()
        product.clone().cpu()
        with torch.cuda.stream(self.side_stream):
            torch.mm(self.half_matrix, self.half_matrix)
        self.side_stream.synchronize()

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.train()
            self.multiply()
            torch.cuda.synchronize()


def main(steps: int, trace_file: str) -> None:
    job = Job()
    job.run(WARM_UP_STEPS)
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        job.run(steps)
    profile.export_chrome_trace(trace_file)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
