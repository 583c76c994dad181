"""What a release wrote opens for ever, and a seed or a saved state gives the same order."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import class_folders

import tfreel

HERE = Path(__file__).parent
EXPECTED = HERE / "format-1.json"
ORDERS = {
    "shuffled": {"shuffle": True},
    "windowed": {"shuffle": 3, "seed": 7},
    "balanced": {"sampling": "balanced"},
    "hosts": {"shuffle": True, "rank": 1, "world_size": 2, "hosts": 2},
}


def digest(pixels):
    return hashlib.sha256(np.ascontiguousarray(pixels)).hexdigest()[:16]


def described(sample):
    def plain(value):
        if isinstance(value, np.ndarray):
            return value.tolist() if value.size < 20 else digest(value)
        return list(map(plain, value)) if isinstance(value, list) else value

    return {key: plain(value) for key, value in sample.items()}


def content(name):
    data = tfreel.open(HERE / "format-1" / name, "all")
    return {"classes": data.classes, "samples": list(map(described, data))}


def loader(**options):
    data = tfreel.open(HERE / "format-1/pets", "train")
    return tfreel.Loader(data, 2, fields=["_index"], **options)


def one_pass(loader):
    return [batch["_index"].tolist() for batch in loader]


def indices(epoch):
    return [own for own, _ in epoch]


@pytest.fixture
def expected():
    return json.loads(EXPECTED.read_text("utf-8"))


@pytest.mark.parametrize("name", ["pets", "boxes", "arrays.tfrecord.gz"])
def test_format_1_opens_whole(expected, name):
    assert content(name) == expected["content"][name]
    assert tfreel.verify(HERE / "format-1" / name).ok


def test_format_1_can_be_appended_to(tmp_path):
    shutil.copytree(HERE / "format-1/pets", tmp_path / "pets")
    tfreel.pack(class_folders(tmp_path / "more", ["bird"]), tmp_path / "pets", append=True)
    assert tfreel.open(tmp_path / "pets", "all").classes == ["cat", "猫", "bird"]


@pytest.mark.parametrize("order", ORDERS)
def test_a_seed_gives_the_same_order(expected, order):
    batches = loader(**ORDERS[order])
    assert [one_pass(batches), one_pass(batches)] == list(map(indices, expected["epochs"][order]))


def test_a_saved_state_goes_on_at_the_same_place(expected):
    batches = loader(shuffle=True)
    batches.load_state_dict(expected["state"])
    assert one_pass(batches) == indices(expected["epochs"]["shuffled"][1][2:])
