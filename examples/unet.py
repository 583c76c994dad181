"""Trains a small U-Net for a few steps on photos with masks.

tfreel pack scenes/images segmented --masks scenes/masks
python examples/unet.py segmented 2
"""

import itertools
import sys

import torch
from torch import nn

import tfreel
from tfreel import transforms as T


def block(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class UNet(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.top, self.bottom, self.joined = block(3, 16), block(16, 32), block(48, 16)
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, images):
        top = self.top(images)
        bottom = self.bottom(nn.functional.max_pool2d(top, 2))
        enlarged = nn.functional.interpolate(bottom, scale_factor=2)
        return self.head(self.joined(torch.cat([top, enlarged], 1)))


torch.manual_seed(0)
data = tfreel.open(sys.argv[1], split="train")
model = UNet(classes=int(sys.argv[2]))
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)

steps = [T.RandomRotation(10), T.RandomCrop(64, pad_if_needed=True), T.Normalize()]
loader = tfreel.torch.Loader(data, 8, shuffle=True, fields=["image", "mask"], transform=steps)
for images, masks in itertools.islice(loader.repeat(), 30):
    # Where a step had to pad, the mask is 255.
    loss = nn.functional.cross_entropy(model(images), masks, ignore_index=255)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss: {loss.item():.3f}")
