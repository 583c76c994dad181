"""Trains a small network on Fashion-MNIST in PyTorch.

tfreel pack /usr/share/datasets/fashion-mnist fashion
python examples/fashion_torch.py fashion
"""

import sys

import torch

import tfreel
from tfreel.transforms import Normalize

torch.manual_seed(0)
train, test = (tfreel.open(sys.argv[1], split=split) for split in ("train", "test"))
normalize = [Normalize(0.286, 0.353)]
model = torch.nn.Sequential(
    torch.nn.Flatten(),
    torch.nn.Linear(784, 128),
    torch.nn.ReLU(),
    torch.nn.Linear(128, len(train.classes)),
)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)

loader = tfreel.torch.Loader(train, 128, shuffle=True, transform=normalize)
for _ in range(2):
    for images, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

batches = tfreel.torch.Loader(test, 1000, transform=normalize)
correct = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in batches)
print(f"test accuracy: {correct / len(test):.3f}")
