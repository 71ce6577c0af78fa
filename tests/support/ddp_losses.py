"""One of two processes that take a DistributedDataParallel step with every loss.

Arguments: its rank, and a folder for the rendezvous file and the gradients.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as distributed
from torch.nn.parallel import DistributedDataParallel

from demur_training.losses import LOSS_NAMES, make_loss
from tests.support.aucoc_reference import random_batch


def network():
    torch.manual_seed(0)
    return torch.nn.Linear(10, 10)


def weight_gradient(model, name, rank):
    # Uneven batches, of which one is large enough for AUCOCLoss's grid.
    inputs, labels = random_batch((32, 300)[rank], seed=rank)
    model.zero_grad()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = make_loss(name)(model(inputs), labels)
    loss.backward()
    return next(model.parameters()).grad.clone()


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    store = distributed.FileStore(str(folder / "rendezvous"), 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    model = DistributedDataParallel(network())
    gradients = {name: weight_gradient(model, name, rank) for name in LOSS_NAMES}
    torch.save(gradients, folder / f"{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()
