"""Trains a torchvision detector for a few steps from a packed VOC set.

tfreel pack VOC2012 voc-packed
python examples/detector.py voc-packed
"""

import itertools
import sys

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

import tfreel
from tfreel.transforms import Letterbox, Normalize, RandomHorizontalFlip

torch.manual_seed(0)
data = tfreel.open(sys.argv[1], split="train")
# Class 0 is the background, as torchvision expects.
model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=len(data.classes))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)

steps = [RandomHorizontalFlip(), Letterbox(320), Normalize(0, 1)]
loader = tfreel.torch.Loader(data, 2, shuffle=True, last="drop", transform=steps)
for images, boxes, labels in itertools.islice(loader.repeat(), 8):
    targets = [{"boxes": b, "labels": n} for b, n in zip(boxes, labels, strict=True)]
    loss = sum(model(list(images), targets).values())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss: {loss.item():.3f}")
