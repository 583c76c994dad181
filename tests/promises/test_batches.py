"""The batches that a seed gives, and the states that releases have saved, for every step and order.

A release may pin the batches anew, by running this file, and then says so in the changelog. The
other files here were written by the releases that they name, and never change.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import tfreel
from tfreel import transforms as T

HERE = Path(__file__).parent
CROP, FLIP = T.RandomResizedCrop(20), T.RandomHorizontalFlip()
BOXES = ["image", "boxes", "box_labels", "image/object/class/text"]
OBJECTS = ["image", "boxes", "box_labels", "masks", "keypoints", "caption"]
OF_PIXELS = {
    "AutoAugment": [T.AutoAugment()],
    "ColorJitter": [T.ColorJitter(0.4, 0.4, 0.4, 0.1)],
    "CutMix": [T.Normalize(), T.CutMix()],
    "GaussianBlur": [T.GaussianBlur(5)],
    "Grayscale": [T.Grayscale()],
    "MixUp": [T.Normalize(), T.MixUp(alpha=0.8)],
    "RandAugment": [T.RandAugment()],
    "RandomAdjustSharpness": [T.RandomAdjustSharpness(2)],
    "RandomApply": [T.RandomApply([T.ColorJitter(0.5), T.RandomInvert(1)])],
    "RandomAutocontrast": [T.RandomAutocontrast()],
    "RandomChoice": [T.RandomChoice([T.RandomInvert(1), T.RandomVerticalFlip(1)])],
    "RandomEqualize": [T.RandomEqualize()],
    "RandomErasing": [T.RandomErasing(), T.Normalize(), T.RandomErasing(value="random")],
    "RandomGrayscale": [T.RandomGrayscale(0.5)],
    "RandomInvert": [T.RandomInvert()],
    "RandomPhotometricDistort": [T.RandomPhotometricDistort()],
    "RandomPosterize": [T.RandomPosterize(3)],
    "RandomSolarize": [T.RandomSolarize(100)],
    "TrivialAugmentWide": [T.TrivialAugmentWide()],
    "Views": [T.Views([[T.RandomResizedCrop(16)], [T.RandomResizedCrop(8), FLIP]])],
    "bicubic": [T.Resize(31, interpolation="bicubic")],
    "nearest": [T.RandomResizedCrop(12, interpolation="nearest")],
    "float16": [T.Normalize(dtype="float16")],
}
OF_OBJECTS = {
    "Mosaic": [T.Mosaic(64)],
    "Pad": [T.Pad(5, fill=114)],
    "RandomAffine": [T.RandomAffine(20, (0.1, 0.1), (0.7, 1.3), 5)],
    "RandomIoUCrop": [T.RandomIoUCrop()],
    "RandomRotation": [T.RandomRotation(40)],
    "RandomShortestSize": [T.RandomShortestSize([40, 56], 80)],
    "RandomVerticalFlip": [T.RandomVerticalFlip(), FLIP],
    "RandomZoomOut": [T.RandomZoomOut()],
    "SanitizeBoundingBoxes": [T.RandomResizedCrop(40), T.SanitizeBoundingBoxes(12)],
    "ScaleJitter": [T.ScaleJitter((64, 64)), T.RandomCrop(64, pad_if_needed=True)],
}


def noisy(sample, rng):
    noise = rng.integers(0, 8, sample["image"].shape, np.uint8)
    sample["image"], sample["drawn"] = sample["image"] // 2 + noise, rng.random()
    return sample


def deepened(sample, rng):
    return sample | {"image": sample["image"].astype(np.uint16) * 251}


def relabelled(sample):
    return sample | {"label": 1 - sample["label"]}


def boxes():
    return tfreel.open(HERE / "format-1/boxes", "all")[[0, -1] * 4]


def pets():
    return tfreel.open(HERE / "format-1/pets", "train")


def people():
    return tfreel.open(HERE / "format-2/people")


def both():
    return [pets(), tfreel.open(HERE / "format-1/pets", "val")]


BUCKETS = {"fields": OBJECTS, "buckets": [(24, 32), (32, 24)]}
LOADERS = {
    "a function": (pets, [CROP, noisy], {}),
    "geometry after a function": (pets, [noisy, CROP, FLIP, noisy, T.RandomCrop(16, 2)], {}),
    "a map": (lambda: pets().map(relabelled), [CROP, FLIP, noisy, T.Normalize()], {}),
    "shrink and enlarge": (pets, [CROP, T.Resize(30), T.RandomCrop(24), FLIP], {}),
    "evaluation": (pets, [T.Resize(18, max_size=40), T.CenterCrop(16), T.Normalize(0.5, 0.25)], {}),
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
    **{name: (pets, [CROP, *steps], {}) for name, steps in OF_PIXELS.items()},
    **{
        name: (people, steps, {"fields": OBJECTS, "pad_to_multiple": 8})
        for name, steps in OF_OBJECTS.items()
    },
    "repeats": (pets, [CROP], {"repeats": 3}),
    "a sum": (lambda: tfreel.concat(both()), [CROP], {}),
    "a mixture": (lambda: tfreel.mix(both(), [0.3, 0.7], 9), [CROP], {}),
    "a mixture on ranks": (
        lambda: tfreel.mix(both(), length=12),
        [CROP],
        {"rank": 0, "world_size": 2},
    ),
    "buckets": (people, [FLIP], BUCKETS),
    "buckets on ranks": (people, [FLIP], BUCKETS | {"rank": 1, "world_size": 2, "last": "pad"}),
    "mixed buckets": (lambda: tfreel.mix([people()[:3], people()[3:]]), [], BUCKETS),
    "balanced boxes": (people, [CROP], {"fields": OBJECTS, "sampling": "balanced"}),
}


def make(name, *more_fields):
    data, steps, options = LOADERS[name]
    if more_fields:
        options = options | {"fields": [*options.get("fields", ["image"]), *more_fields]}
    return tfreel.Loader(data(), 2, transform=steps, **{"shuffle": True, **options})


def digests(batches):
    def described(array):
        content = hashlib.sha256(np.ascontiguousarray(array)).hexdigest()
        return [str(array.dtype), array.shape, content]

    texts = (json.dumps(batch, sort_keys=True, default=described) for batch in batches)
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


def stored(name):
    return json.loads((HERE / f"{name}.json").read_text("utf-8"))


def two_epochs(name):
    loader = make(name)
    return [digests(loader), digests(loader)]


@pytest.mark.parametrize("name", LOADERS)
def test_a_seed_gives_the_same_batches(name):
    assert two_epochs(name) == stored("batches")[name]


@pytest.mark.parametrize("name", LOADERS)
def test_a_state_of_a_release_goes_on_with_the_same_records(name, caplog):
    loader = make(name, "_index")
    loader.load_state_dict((stored("batches-1.0") | stored("batches-1.1"))[name]["state"])
    assert "cannot be checked" in caplog.text
    passes = [[batch["_index"].tolist() for batch in loader] for _ in range(2)]
    assert passes == stored("orders-1.1")[name]


def test_format_2_opens_whole():
    data, expected = people(), stored("batches-1.1")
    assert data.classes == ["background", "person", "dog"]
    assert data[0]["caption"] == expected["first caption"]
    assert data[0]["keypoints"].tolist() == expected["first keypoints"]
    key = data.schema.roles["masks"]  # the release's digests take the masks one by one
    assert digests(sample | {key: list(sample[key])} for sample in data) == expected["samples"]
    assert tfreel.verify(HERE / "format-2/people").ok


if __name__ == "__main__":
    rows = (f"{json.dumps(name)}: {json.dumps(two_epochs(name))}" for name in LOADERS)
    (HERE / "batches.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
