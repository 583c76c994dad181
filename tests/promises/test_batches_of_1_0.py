"""The batches and saved states of release 1.0, for every kind of step, field and division."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import tfreel
from tfreel import transforms as T

HERE = Path(__file__).parent
EXPECTED = HERE / "batches-1.0.json"
CROP, FLIP = T.RandomResizedCrop(20), T.RandomHorizontalFlip()
BOXES = ["image", "boxes", "box_labels", "image/object/class/text"]


def noisy(sample, rng):
    noise = rng.integers(0, 8, sample["image"].shape, np.uint8)
    sample["image"], sample["drawn"] = sample["image"] // 2 + noise, rng.random()
    return sample


def deepened(sample, rng):
    return sample | {"image": sample["image"].astype(np.uint16) * 251}


def relabelled(sample):
    return sample | {"label": 1 - sample["label"]}


def pets():
    return tfreel.open(HERE / "format-1/pets", "train")


def boxes():
    return tfreel.open(HERE / "format-1/boxes", "all")[[0, -1] * 4]


LOADERS = {
    "a function": (pets, [CROP, noisy], {}),
    "geometry after a function": (pets, [noisy, CROP, FLIP, noisy, T.RandomCrop(16, 2)], {}),
    "a map": (lambda: pets().map(relabelled), [CROP, FLIP, noisy, T.Normalize()], {}),
    "shrink and enlarge": (pets, [CROP, T.Resize(30), T.RandomCrop(24), FLIP], {}),
    "evaluation": (pets, [T.Resize(18, 40), T.CenterCrop(16), T.Normalize(0.5, 0.25)], {}),
    "channels first": (pets, [CROP, T.Normalize()], {"channels_first": True, "one_hot": True}),
    "geometry after Normalize": (pets, [T.Normalize(), CROP, FLIP], {}),
    "16 bits": (pets, [deepened, CROP, FLIP, T.Normalize()], {}),
    "boxes": (boxes, [CROP, FLIP], {"fields": BOXES}),
    "padded boxes": (boxes, [T.Letterbox(24), FLIP, T.PadBoxes(9)], {"fields": BOXES}),
    "boxes after a function": (boxes, [FLIP, noisy, CROP, T.Normalize()], {"fields": BOXES}),
    "weights": (pets, [CROP], {"sampling": np.arange(1, 1 + len(pets())), "shuffle": False}),
    "balanced ranks": (pets, [CROP], {"sampling": "balanced", "rank": 1, "world_size": 2}),
    "padded ranks": (pets, [CROP, noisy], {"rank": 2, "world_size": 3, "last": "pad"}),
    "dropping ranks": (pets, [CROP], {"rank": 0, "world_size": 2, "last": "drop", "seed": -5}),
}


def make(name):
    data, steps, options = LOADERS[name]
    return tfreel.Loader(data(), 2, transform=steps, **{"shuffle": True, **options})


def described(value):
    if isinstance(value, dict):
        return {key: described(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(described, value))
    if isinstance(value, np.ndarray):
        content = hashlib.sha256(np.ascontiguousarray(value)).hexdigest()[:12]
        return f"{value.dtype}{list(value.shape)} {content}"
    return value


def digests(batches):
    texts = (json.dumps(described(batch), sort_keys=True) for batch in batches)
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


@pytest.mark.parametrize("name", LOADERS)
def test_a_seed_gives_the_same_batches(name):
    loader = make(name)
    assert [digests(loader), digests(loader)] == json.loads(EXPECTED.read_text())[name]["epochs"]


@pytest.mark.parametrize("name", LOADERS)
def test_a_state_saved_after_one_batch_of_the_second_epoch_goes_on(name):
    expected, loader = json.loads(EXPECTED.read_text())[name], make(name)
    loader.load_state_dict(expected["state"])
    assert digests(loader) == expected["epochs"][1][1:]
