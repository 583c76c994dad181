"""Trains on several ranks, and goes on from the last checkpoint whenever it is started again.

torchrun --nproc-per-node 2 examples/resume_distributed.py fashion checkpoint.pt
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

import tfreel
from tfreel.transforms import Normalize, RandomCrop, RandomHorizontalFlip

EPOCHS, CHECKPOINT_EVERY = 2, 50

dist.init_process_group("gloo")
torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))
optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)
augment = [RandomCrop(28, padding=1), RandomHorizontalFlip(), Normalize(0.286, 0.353)]
loader = tfreel.torch.Loader(
    tfreel.open(sys.argv[1], "train"), 128, shuffle=True, transform=augment
)

parts, checkpoint = (
    {"network": network, "optimizer": optimizer, "loader": loader},
    Path(sys.argv[2]),
)
if checkpoint.exists():
    for name, state in torch.load(checkpoint).items():
        parts[name].load_state_dict(state)
    print("resuming at", loader.state_dict())

model = torch.nn.parallel.DistributedDataParallel(network)
while loader.epoch < EPOCHS:
    for step, (images, labels) in enumerate(loader, 1):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        if step % CHECKPOINT_EVERY == 0 and dist.get_rank() == 0:
            # Renaming means that an interruption never leaves half a checkpoint.
            torch.save(
                {name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.new"
            )
            Path(f"{checkpoint}.new").replace(checkpoint)

print(f"sum of weights: {network[1].weight.abs().sum():.6f}")
dist.destroy_process_group()
