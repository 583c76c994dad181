"""The fastest loaders of JPEGs that public parts give. They take libjpeg-turbo's fast, inexact
arithmetic, and they neither antialias nor check a checksum.
"""

import ctypes
import itertools
import math
import random
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from contenders import MEAN, STD, THREADS, spin

SIDE = 224
TURBOJPEG = Path(__file__).parents[1] / "build/tools/lib/libturbojpeg.so"
cv2.setNumThreads(0)  # the pools and the workers take every core


def listing(files):
    folders = enumerate(sorted(Path(files).iterdir()))
    return [(str(path), label) for label, folder in folders for path in folder.iterdir()]


def read(item):
    if isinstance(item, bytes):
        return item
    with open(item, "rb", buffering=0) as file:
        return file.read()


def decode(data):
    if data.startswith(b"RIFF"):
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    return simplejpeg.decode_jpeg(data, "RGB", fastdct=True, fastupsample=True, strict=False)


def random_box(height, width):
    """Top, left, height and width, distributed as RandomResizedCrop's are."""
    for _ in range(10):
        area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return random.randint(0, height - h), random.randint(0, width - w), h, w
    h, w = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return (height - h) // 2, (width - w) // 2, h, w


def middle_box(height, width):
    side = min(height, width) * SIDE // 256
    return (height - side) // 2, (width - side) // 2, side, side


def whole_then_crop(data, box=random_box):
    image = decode(data)
    top, left, height, width = box(*image.shape[:2])
    return image[top : top + height, left : left + width]


class Region(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in "xywh")


class Factor(ctypes.Structure):
    _fields_ = (("num", ctypes.c_int), ("denom", ctypes.c_int))


def region_decoder(box):
    """Decodes only the box, and at a smaller scale if that leaves it twice the size wanted."""
    tj, own = ctypes.CDLL(TURBOJPEG), threading.local()
    pointer, number, size = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t
    tj.tj3Init.restype = pointer
    tj.tj3Set.argtypes = pointer, number, number
    tj.tj3Get.argtypes = pointer, number
    tj.tj3DecompressHeader.argtypes = pointer, ctypes.c_char_p, size
    tj.tj3SetScalingFactor.argtypes = pointer, Factor
    tj.tj3SetCroppingRegion.argtypes = pointer, Region
    tj.tj3Decompress8.argtypes = pointer, ctypes.c_char_p, size, pointer, number, number
    subsampling, width, height, fast_upsampling, fast_dct = 4, 5, 6, 9, 10
    block_widths = 8, 16, 16, 8, 8, 32, 8

    def cropped(data):
        if not hasattr(own, "handle"):
            own.handle = tj.tj3Init(1)
            tj.tj3Set(own.handle, fast_upsampling, 1)
            tj.tj3Set(own.handle, fast_dct, 1)
        handle = own.handle
        if tj.tj3DecompressHeader(handle, data, len(data)) or tj.tj3Get(handle, subsampling) < 0:
            return whole_then_crop(data, box)
        wanted = box(tj.tj3Get(handle, height), tj.tj3Get(handle, width))
        shrink = next((n for n in (8, 4, 2) if min(wanted[2:]) >= n * SIDE), 1)
        top, left, h, w = (side // shrink for side in wanted)
        margin = left % (block_widths[tj.tj3Get(handle, subsampling)] // shrink)
        out = np.empty((h, w + margin, 3), np.uint8)
        has_failed = (
            tj.tj3SetScalingFactor(handle, Factor(1, shrink))
            or tj.tj3SetCroppingRegion(handle, Region(left - margin, top, w + margin, h))
            or tj.tj3Decompress8(handle, data, len(data), out.ctypes.data, 0, 0)
        )
        return whole_then_crop(data, box) if has_failed else out[:, margin:]  # CMYK fails

    return cropped


def recipe_in_opencv():
    """TrivialAugmentWide's 14 operations, normalising and erasing, into a float32 CHW row."""
    levels, same = np.arange(256), np.pad(np.ones((1, 1), np.float32), 1)
    smooth = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
    grey = np.tile(np.array([0.299, 0.587, 0.114], np.float32), (3, 1))

    def warp(image, matrix):
        return cv2.warpAffine(image, np.array(matrix, np.float64), (SIDE, SIDE))

    def table(image, values):
        return cv2.LUT(image, np.clip(values, 0, 255).astype(np.uint8))

    def each_channel(image, function):
        return cv2.merge([function(plane) for plane in cv2.split(image)])

    operations = [  # m is uniform from -0.99 to 0.99
        lambda x, m: x,
        lambda x, m: warp(x, [[1, m, 0], [0, 1, 0]]),
        lambda x, m: warp(x, [[1, 0, 0], [m, 1, 0]]),
        lambda x, m: warp(x, [[1, 0, int(32 * m)], [0, 1, 0]]),
        lambda x, m: warp(x, [[1, 0, 0], [0, 1, int(32 * m)]]),
        lambda x, m: warp(x, cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), 135 * m, 1)),
        lambda x, m: cv2.convertScaleAbs(x, alpha=1 + m),
        lambda x, m: cv2.transform(x, (1 + m) * np.eye(3, dtype=np.float32) - m * grey),
        lambda x, m: table(x, levels * (1 + m) - m * (grey[0] @ cv2.mean(x)[:3])),
        lambda x, m: cv2.filter2D(x, -1, (1 + m) * same - m * smooth),
        lambda x, m: x & np.uint8(255 << round(6 * abs(m)) & 255),
        lambda x, m: table(x, np.where(levels >= 255 * abs(m), 255 - levels, levels)),
        lambda x, m: each_channel(x, lambda own: cv2.normalize(own, None, 0, 255, cv2.NORM_MINMAX)),
        lambda x, m: each_channel(x, cv2.equalizeHist),
    ]
    floats = ((levels / 255 - np.c_[[*MEAN]]) / np.c_[[*STD]]).astype(np.float32)

    def finish(image, row):
        changed = random.choice(operations)(image, random.uniform(-0.99, 0.99))
        for plane, values, out in zip(cv2.split(changed), floats, row, strict=True):
            cv2.LUT(plane, values, out)
        if random.random() < 0.1:
            top, left, height, width = random_box(SIDE, SIDE)
            row[:, top : top + height // 2, left : left + width // 2] = 0

    return finish


def pooled(batches, kind):
    """Threads, TurboJPEG 3 and OpenCV. `batches` gives lists of a path or bytes, and a label."""
    cropped = region_decoder(middle_box if kind == "eval" else random_box)
    finish = recipe_in_opencv() if kind == "recipe" else None

    def make(items):
        shape, dtype = ((3, SIDE, SIDE), np.float32) if finish else ((SIDE, SIDE, 3), np.uint8)
        batch = np.empty((len(items), *shape), dtype)
        for (item, _), row in zip(items, batch, strict=True):
            image = cv2.resize(cropped(read(item)), (SIDE, SIDE), None if finish else row)
            if kind != "eval" and random.random() < 0.5:
                cv2.flip(image, 1, image)
            if finish:
                finish(image, row)
        return batch, np.array([label for _, label in items])

    with ThreadPoolExecutor(THREADS) as pool:
        waiting = deque()
        for items in batches:
            waiting.append(pool.submit(make, items))
            if len(waiting) > 2 * THREADS:
                yield len(waiting.popleft().result()[1])
        yield from (len(future.result()[1]) for future in waiting)


def in_batches(items, size):
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, size)), [])


def load_turbojpeg(kind, batch, files, **_):
    items = listing(files)
    epochs = (item for _ in itertools.count() for item in random.sample(items, len(items)))
    return pooled(in_batches(epochs, batch), kind)


def albumentations_steps(kind):
    import albumentations as A

    crops = [A.RandomResizedCrop((SIDE, SIDE)), A.HorizontalFlip()]
    policy = [
        A.NoOp(p=1),
        A.Affine(shear={"x": (-45, 45), "y": (0, 0)}, p=1),
        A.Affine(shear={"x": (0, 0), "y": (-45, 45)}, p=1),
        A.Affine(translate_px={"x": (-32, 32), "y": (0, 0)}, p=1),
        A.Affine(translate_px={"x": (0, 0), "y": (-32, 32)}, p=1),
        A.Affine(rotate=(-135, 135), p=1),
        A.RandomBrightnessContrast((-0.5, 0.5), (0, 0), p=1),
        A.RandomBrightnessContrast((0, 0), (-0.99, 0.99), p=1),
        A.ColorJitter((1, 1), (1, 1), (0.01, 1.99), (0, 0), p=1),
        A.Sharpen(p=1),
        A.Posterize((2, 7), p=1),
        A.Solarize((0, 1), p=1),
        A.AutoContrast(p=1),
        A.Equalize(p=1),
    ]
    return A.Compose(
        {
            "eval": [A.SmallestMaxSize(256), A.CenterCrop(SIDE, SIDE)],
            "recipe": [*crops, A.OneOf(policy, p=1), A.Normalize(MEAN, STD), A.Erasing(p=0.1)],
        }.get(kind, crops)
    )


def sample_maker(kind):
    """Channels stay last in memory, which spares a copy."""
    steps = albumentations_steps(kind)

    def make(item, label):
        image = np.ascontiguousarray(steps(image=decode(read(item)))["image"])
        if kind == "python":
            spin()
        return image, label

    return make


class Files:
    def __init__(self, files, kind):
        self.items, self.make = listing(files), sample_maker(kind)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.make(*self.items[index])


def load_usual(kind, batch, files, **_):
    """A DataLoader with simplejpeg and Albumentations 2.0.8."""
    import torch

    options = {"shuffle": True, "num_workers": THREADS, "persistent_workers": True}
    loader = torch.utils.data.DataLoader(Files(files, kind), batch, **options)
    return (len(labels) for _ in itertools.count() for _, labels in loader)
