"""Trains a small net for a few steps to enlarge photos four times.

tfreel pack sizes enlarging --files 'low=LR/{id}x4.png' --files 'high=HR/{id}.png'
python examples/super_resolution.py enlarging
"""

import itertools
import sys

import torch
from torch import nn

import tfreel
from tfreel import transforms as T

torch.manual_seed(0)
data = tfreel.open(sys.argv[1], split="train")
model = nn.Sequential(
    nn.Conv2d(3, 32, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 3 * 4 * 4, 3, padding=1),
    nn.PixelShuffle(4),
)
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)

# The crop is 16 pixels of the first image, and so 64 of the second.
steps = [T.RandomCrop(16), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)]
loader = tfreel.torch.Loader(data, 8, shuffle=True, fields=["low", "high"], transform=steps)
for low, high in itertools.islice(loader.repeat(), 30):
    loss = nn.functional.l1_loss(model(low), high)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss: {loss.item():.4f}")
