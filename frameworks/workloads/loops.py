"""Loops for benchmarks: `loops.py NAME [SECONDS]`.

It notes its steps as benchmarks/framework_job.py describes. The yardstick runs now and then, and
the clock stands still meanwhile.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import gpt2
import torch
from torch.nn.parallel import DistributedDataParallel

Step = Callable[[], object]
YARDSTICK_PERIOD_SECONDS = 0.02


def yardstick() -> float:
    began, on_host = time.thread_time(), torch.ones(8)
    for _ in range(100):
        on_host.norm().item()
    return time.thread_time() - began


def training(model: torch.nn.Module, batch: int = 8, tokens: int = 1024) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    texts = torch.zeros(batch, tokens, dtype=torch.long).pin_memory()

    def step() -> None:
        inputs = texts.cuda(non_blocking=True)
        loss = model(inputs, labels=inputs).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def ddp(model: torch.nn.Module) -> Step:
    torch.distributed.init_process_group("nccl")
    return training(DistributedDataParallel(model), batch=16)


def ddp_with_graphs(model: torch.nn.Module) -> Step:
    train, average = ddp(model), torch.cuda.CUDAGraph()
    weights = [each.detach() for each in model.parameters()]
    copies = [each.clone() for each in weights]
    with torch.cuda.graph(average):
        for copy, weight in zip(copies, weights, strict=True):
            copy.lerp_(weight, 0.01)
    return lambda: (train(), average.replay())


def decoding(model: torch.nn.Module) -> Step:
    token = torch.zeros(1, 1, dtype=torch.long, device="cuda")
    model.eval().requires_grad_(False)
    return lambda: model(token).logits.argmax(-1).cpu()


def items(model: torch.nn.Module) -> Step:
    biases = [each.detach() for each in model.parameters() if each.dim() == 1]
    return lambda: [bias.norm().item() for bias in biases]


def polling(model: torch.nn.Module) -> Step:
    matrix, finished = torch.zeros(2048, 2048, device="cuda"), torch.cuda.Event()

    def step() -> None:
        torch.mm(matrix, matrix)
        finished.record()
        while not finished.query():
            pass

    return step


if __name__ == "__main__":
    rank = int(os.environ.get("LOCAL_RANK", "0"))
    torch.cuda.set_device(rank)
    one_step = globals()[sys.argv[1]](gpt2.model().cuda())
    with Path(os.devnull if rank else os.environ.get("STEPS", os.devnull)).open("a") as steps:
        due, stood, until = 0.0, 0.0, time.monotonic() + float([*sys.argv, "inf"][2])
        while time.monotonic() < until:
            one_step()
            taken = 0.0
            if (now := time.monotonic()) > due:
                taken, due = yardstick(), now + YARDSTICK_PERIOD_SECONDS
            print(now - stood, taken, file=steps, flush=True)
            stood += taken
