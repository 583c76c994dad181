"""Whatever `unpack --to` writes packs again to the same samples."""

import numpy as np
import pytest
from annotated import index_mask
from painted import painted_scenes
from support import encoded, picture

import tfreel

ODD = ["../../up", "a/b", "=1+1", "CON", "猫: 'x'", "null"]


def samples(kind):
    for n, scene in enumerate(painted_scenes(6)):
        sample = {"image": encoded(picture(n), "JPEG"), "filename": f"{ODD[n]}.jpg"}
        yield sample | {
            "labels": {"label": ["dog", "cat"][n % 2]},
            "odd labels": {"label": ODD[n]},
            "tags": {"label": ["dog", "cat", "ant"][n % 3 :]},
            "captions": {"caption": f'A "{ODD[n]}", {n}'},
            "masks": {"mask": index_mask(n)[..., 0]},
            "boxes": {key: scene[key] for key in ("image", "boxes", "box_labels")},
            "points": {key: scene[key] for key in ("image", "boxes", "box_labels", "keypoints")},
            "instances": scene,
        }[kind]


def meaning(root):
    found = {}
    for split in ("train", "val"):
        data = tfreel.open(root, split=split)
        for sample in data:
            own = {"split": split}
            for role, key in data.schema.roles.items():
                value = sample[role if role in sample else key]
                if role in ("label", "box_labels"):
                    value = sorted(data.classes[n] for n in np.atleast_1d(value))
                own[role] = np.round(value, 2) if role in ("boxes", "keypoints") else value
            found[sample["image"].tobytes()] = own
    return found


@pytest.mark.parametrize(
    ("kind", "to"),
    [
        *((k, to) for k in ("labels", "odd labels", "captions") for to in ("folders", "webdataset", "parquet")),
        *((k, to) for k in ("tags", "masks", "boxes") for to in ("webdataset", "parquet")),
        *((k, to) for k in ("boxes", "points") for to in ("coco", "yolo")),
        ("instances", "coco"),
    ],
)
def test_round_trip(tmp_path, kind, to):
    first, files, again = (tmp_path / "a/b" / name for name in ("first", "files", "again"))
    tfreel.pack(samples(kind), first, split={"train": 0.5, "val": 0.5})
    result = tfreel.unpack(first, files, to=to)
    assert result.written == 6
    assert {path.parts[len(tmp_path.parts) + 2] for path in tmp_path.rglob("*.*") if path.is_file()} == {"first", "files"}
    tfreel.pack(files, again, **result.pack_options)
    np.testing.assert_equal(meaning(again), meaning(first))
    assert tfreel.open(again, split="val").classes == tfreel.open(first, split="val").classes


@pytest.mark.parametrize(("kind", "to"), [("boxes", "folders"), ("labels", "yolo"), ("masks", "folders")])
def test_a_format_that_would_lose_the_labels_is_refused(tmp_path, kind, to):
    tfreel.pack(samples(kind), tmp_path / "first")
    with pytest.raises(tfreel.UsageError, match=r"cannot hold.*These can: .*parquet"):
        tfreel.unpack(tmp_path / "first", tmp_path / "files", to=to)
    assert not (tmp_path / "files").exists()


def test_fields_that_a_format_has_no_place_for_are_named(tmp_path):
    tfreel.pack(({**s, "score": 0.5} for s in samples("labels")), tmp_path / "first")
    assert tfreel.unpack(tmp_path / "first", tmp_path / "files", to="folders").left_out == ["score"]
