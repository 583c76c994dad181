"""Small sources, written into a working folder that each test has to itself."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfreel


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFREEL_CACHE", str(tmp_path / "cache"))


def place(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def photo(path, seed=0, size=(32, 32), **options):
    patches = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)
    Image.fromarray(patches).resize(size, Image.Resampling.BICUBIC).save(place(path), **options)


def table(path, *rows):
    place(path).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def opened(how, source):
    if how == "packed":
        tfreel.pack(source, "packed")
    return tfreel.open("packed" if how == "packed" else source)


def coco(*objects):
    photo("coco/images/0.jpg", size=(64, 64))
    content = {
        "images": [{"id": 1, "file_name": "0.jpg", "width": 64, "height": 64}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": 1} | own for n, own in enumerate(objects, 1)
        ],
    }
    place("coco/annotations/instances_train.json").write_text(json.dumps(content))
    return "coco"


def save(path, pixels):
    Image.fromarray(pixels).save(place(path))
