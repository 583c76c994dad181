"""Trains one small CNN on Fashion-MNIST with a full recipe, through tfreel and through torchvision.

tfreel pack /usr/share/datasets/fashion-mnist fashion
python examples/fashion_recipe.py fashion
"""

import argparse
import statistics

import torch
from torch import nn
from torchvision.transforms import InterpolationMode, v2

import tfreel
from tfreel import transforms as T

BATCH, MEAN, STD = 128, [0.286], [0.353]


def augmentation(steps):
    """tfreel and torchvision spell these alike."""
    return [
        steps.RandomResizedCrop(28, scale=(0.7, 1.0)),
        steps.RandomHorizontalFlip(),
        steps.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
    ]


def through_tfreel(data, seed):
    mixing = T.RandomChoice([T.MixUp(0.2), T.CutMix(1.0)])
    recipe = [*augmentation(T), T.Normalize(MEAN, STD), T.RandomErasing(0.1), mixing]
    return tfreel.torch.Loader(data, BATCH, shuffle=True, seed=seed, transform=recipe)


def through_torchvision(data, seed):
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    recipe = v2.Compose([v2.ToImage(), *augmentation(v2), *floats, v2.RandomErasing(0.1)])
    mixing = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=10), v2.CutMix(num_classes=10)])
    return torch.utils.data.DataLoader(
        data.map(lambda sample: (recipe(sample["image"]), sample["label"])),
        BATCH,
        shuffle=True,
        generator=torch.Generator().manual_seed(seed),
        collate_fn=lambda samples: mixing(*torch.utils.data.default_collate(samples)),
    )


def accuracy_after(loader, epochs, test):
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()

    head = nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    model = nn.Sequential(*block(1, 16), *block(16, 32), *head)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    batches = tfreel.torch.Loader(test, 1000, transform=[T.Normalize(MEAN, STD)])
    return sum(int((model(x).argmax(1) == labels).sum()) for x, labels in batches) / len(test)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--records", type=int, help="train on only this many")
options = parser.parse_args()
train, test = (tfreel.open(options.data, split=split) for split in ("train", "test"))
for name, make in [("tfreel", through_tfreel), ("torchvision", through_torchvision)]:
    found = []
    for seed in range(options.seeds):
        torch.manual_seed(seed)
        found.append(accuracy_after(make(train[: options.records], seed), options.epochs, test))
    each = ", ".join(f"{accuracy:.3f}" for accuracy in found)
    print(f"{name}: test accuracy {statistics.mean(found):.3f} ({each})", flush=True)
