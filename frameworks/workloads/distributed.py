"""The same training on every rank: `torchrun distributed.py ddp|fsdp STEPS`."""

import os
import sys

import gpt2
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler
from training import BATCH, train


def main(strategy: str, steps: int) -> None:
    device = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    model = gpt2.model().cuda()
    if strategy == "ddp":
        model = DistributedDataParallel(model, device_ids=[device])
    else:
        for block in model.transformer.h:
            fully_shard(block)
        fully_shard(model)
    data = gpt2.texts(steps * BATCH * dist.get_world_size())
    train(model, DataLoader(data, BATCH, sampler=DistributedSampler(data), pin_memory=True))
    dist.barrier(device_ids=[device])
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
