"""Pictures with depth maps and masks to match."""

import numpy as np
from PIL import Image

import tfreel


def picture(seed, height=48, width=64):
    """A smooth colour picture that has no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def depth_map(seed, height=48, width=64):
    """Millimetres on a slanted floor, with a strip of zeros where nothing was measured."""
    y, x = np.mgrid[:height, :width]
    depth = (1000 + 61 * x + 37 * y + seed).astype(np.uint16)
    depth[:, :3] = 0
    return depth


def disc(seed, height=48, width=64):
    y, x = np.mgrid[:height, :width]
    return np.hypot(y - height / 2, x - width / 3 - seed) < height / 4


def cells(count):
    """A label image of 256 x 256 with `count` small square objects on a background of zeros."""
    labels = np.zeros((256, 256), np.uint16)
    for number in range(count):
        y, x = divmod(number, 21)
        labels[12 * y + 2 : 12 * y + 8, 12 * x + 2 : 12 * x + 8] = number + 1
    return labels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def packed(source, tmp_path, **options):
    tfreel.pack(source, tmp_path / "packed", shuffle=False, **options)
    return tfreel.open(tmp_path / "packed")
