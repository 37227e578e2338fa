"""A hand-written loop, in one process or several, whose classifier has three classes.

Arguments: the wrapper (none, ddp, fsdp1 or fsdp2), then the rows that get the label 3.
"""

import os
import sys

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

ROWS = 32


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(50, 8), nn.Linear(8, 3)

    def forward(self, input_ids, labels):
        return nn.functional.cross_entropy(self.head(self.words(input_ids).mean(1)), labels)


def wrapped(model, wrapper):
    if wrapper == "fsdp1":
        from torch.distributed.fsdp import FullyShardedDataParallel

        return FullyShardedDataParallel(model, device_id=torch.device("cpu"))
    if wrapper == "fsdp2":
        from torch.distributed.fsdp import fully_shard

        mesh = distributed.init_device_mesh("cpu", (distributed.get_world_size(),))
        for part in (model.words, model.head, model):
            fully_shard(part, mesh=mesh)
    return nn.parallel.DistributedDataParallel(model) if wrapper == "ddp" else model


def train(wrapper, *bad_rows):
    torch.manual_seed(0)
    ids, labels = torch.randint(50, (ROWS, 6)), torch.arange(ROWS) % 3
    labels[[int(row) for row in bad_rows]] = 3
    if wrapper != "none":
        distributed.init_process_group("gloo")
    sampler = DistributedSampler(range(ROWS), int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0)))
    loader = DataLoader(TensorDataset(ids, labels), batch_size=4, sampler=sampler)
    model = wrapped(Classifier(), wrapper)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for input_ids, labels in loader:
        model(input_ids, labels).backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    train(*sys.argv[1:])
