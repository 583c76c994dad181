"""The stored data, batches and saved states of release 1.1, for every step and sampler it added."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import tfreel
from tfreel import transforms as T

HERE = Path(__file__).parent
EXPECTED = HERE / "batches-1.1.json"
CROP, FLIP = T.RandomResizedCrop(20), T.RandomHorizontalFlip()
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


def pets():
    return tfreel.open(HERE / "format-1/pets", "train")


def people():
    return tfreel.open(HERE / "format-2/people")


def both():
    return [pets(), tfreel.open(HERE / "format-1/pets", "val")]


BUCKETS = {"fields": OBJECTS, "buckets": [(24, 32), (32, 24)]}
LOADERS = {
    **{name: (pets, [CROP, *steps], {}) for name, steps in OF_PIXELS.items()},
    **{
        name: (people, steps, {"fields": OBJECTS, "pad_to_multiple": 8})
        for name, steps in OF_OBJECTS.items()
    },
    "repeats": (pets, [CROP], {"repeats": 3}),
    "a sum": (lambda: tfreel.concat(both()), [CROP], {}),
    "a mixture": (lambda: tfreel.mix(both(), [0.3, 0.7], 9), [CROP], {}),
    "a mixture on ranks": (lambda: tfreel.mix(both(), length=12), [CROP], {"world_size": 2}),
    "buckets": (people, [FLIP], BUCKETS),
    "buckets on ranks": (people, [FLIP], BUCKETS | {"rank": 1, "world_size": 2, "last": "pad"}),
    "mixed buckets": (lambda: tfreel.mix([people()[:3], people()[3:]]), [], BUCKETS),
    "balanced boxes": (people, [CROP], {"fields": OBJECTS, "sampling": "balanced"}),
}


def make(name):
    data, steps, options = LOADERS[name]
    return tfreel.Loader(data(), 2, transform=steps, **{"shuffle": True, **options})


def digests(batches):
    def described(array):
        content = hashlib.sha256(np.ascontiguousarray(array)).hexdigest()
        return [str(array.dtype), array.shape, content]

    texts = (json.dumps(batch, sort_keys=True, default=described) for batch in batches)
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


@pytest.fixture(scope="module")
def expected():
    return json.loads(EXPECTED.read_text("utf-8"))


def test_format_2_opens_whole(expected):
    data = people()
    assert data.classes == ["background", "person", "dog"]
    assert data[0]["caption"] == expected["first caption"]
    assert data[0]["keypoints"].tolist() == expected["first keypoints"]
    assert digests(data) == expected["samples"]
    assert tfreel.verify(HERE / "format-2/people").ok


@pytest.mark.parametrize("name", LOADERS)
def test_a_seed_gives_the_same_batches(expected, name):
    loader = make(name)
    assert [digests(loader), digests(loader)] == expected[name]["epochs"]


@pytest.mark.parametrize("name", LOADERS)
def test_a_state_saved_after_one_batch_of_the_second_epoch_goes_on(expected, name):
    loader = make(name)
    loader.load_state_dict(expected[name]["state"])
    assert digests(loader) == expected[name]["epochs"][1][1:] != []
