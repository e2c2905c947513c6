"""Trains GPT-2 from a DataLoader: `training.py STEPS`."""

import sys

import gpt2
import torch
from torch.utils.data import DataLoader

BATCH = 8
STEPS_PER_REPORT = 10


def train(model: torch.nn.Module, loader: DataLoader) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    model.train()
    for step, (tokens,) in enumerate(loader, start=1):
        tokens = tokens.cuda(non_blocking=True)
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % STEPS_PER_REPORT == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    torch.cuda.empty_cache()


if __name__ == "__main__":
    data = gpt2.texts(int(sys.argv[1]) * BATCH)
    train(
        gpt2.model().cuda(), DataLoader(data, BATCH, shuffle=True, num_workers=1, pin_memory=True)
    )
