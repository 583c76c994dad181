"""Whatever `unpack --to` writes packs again to the same samples."""

import numpy as np
import pytest
from annotated import index_mask
from painted import painted_scenes
from PIL import Image
from support import encoded, picture, write_records

import tfreel

ODD = ["../../up", "a/b", "=1+1", "CON", "猫: 'x'", "null"]


def samples(kind):
    for n, scene in enumerate(painted_scenes(6)):
        sample = {"image": encoded(picture(n), "JPEG"), "filename": f"{ODD[n]}.jpg"}
        yield (
            sample
            | {
                "labels": {"label": ["dog", "cat"][n % 2]},
                "odd labels": {"label": ODD[n]},
                "tags": {"label": ["dog", "cat", "ant"][n % 3 :]},
                "captions": {"caption": f'A "{ODD[n]}", {n}'},
                "several captions": {"caption": [f"{ODD[n]} is odd.", "Two\nlines"]},
                "masks": {"mask": index_mask(n)[..., 0]},
                "boxes": {key: scene[key] for key in ("image", "boxes", "box_labels")},
                "points": {
                    key: scene[key] for key in ("image", "boxes", "box_labels", "keypoints")
                },
                "instances": scene,
            }[kind]
        )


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
        *(
            (k, to)
            for k in ("labels", "odd labels", "captions")
            for to in ("folders", "webdataset", "parquet")
        ),
        *((k, to) for k in ("tags", "masks", "boxes") for to in ("webdataset", "parquet")),
        *((k, to) for k in ("boxes", "points") for to in ("coco", "yolo")),
        *(("several captions", to) for to in ("folders", "coco", "webdataset", "parquet")),
        ("instances", "coco"),
    ],
)
def test_round_trip(tmp_path, kind, to):
    first, files, again = (tmp_path / "a/b" / name for name in ("first", "files", "again"))
    tfreel.pack(samples(kind), first, split={"train": 0.5, "val": 0.5})
    result = tfreel.unpack(first, files, to=to)
    assert result.written == 6
    assert {
        path.parts[len(tmp_path.parts) + 2] for path in tmp_path.rglob("*.*") if path.is_file()
    } == {"first", "files"}
    tfreel.pack(files, again, **result.pack_options)
    np.testing.assert_equal(meaning(again), meaning(first))
    assert tfreel.open(again, split="val").classes == tfreel.open(first, split="val").classes


@pytest.mark.parametrize(
    ("kind", "to"), [("boxes", "folders"), ("labels", "yolo"), ("masks", "folders")]
)
def test_a_format_that_would_lose_the_labels_is_refused(tmp_path, kind, to):
    tfreel.pack(samples(kind), tmp_path / "first")
    with pytest.raises(tfreel.UsageError, match=r"cannot hold.*These can: .*parquet"):
        tfreel.unpack(tmp_path / "first", tmp_path / "files", to=to)
    assert not (tmp_path / "files").exists()


def test_fields_that_a_format_has_no_place_for_are_named(tmp_path):
    tfreel.pack(({**s, "score": 0.5} for s in samples("labels")), tmp_path / "first")
    assert tfreel.unpack(tmp_path / "first", tmp_path / "files", to="folders").left_out == ["score"]


def test_a_photo_loses_its_orientation_only_where_that_would_move_it_from_its_boxes(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    turned = encoded(picture(), "JPEG", exif=exif)
    box = {f"image/object/bbox/{side}": [0.2] for side in ("xmin", "ymin")}
    box |= {f"image/object/bbox/{side}": [0.6] for side in ("xmax", "ymax")}
    for name, fields, file in (("plain", {}, turned), ("boxed", box, encoded(picture(), "JPEG"))):
        path = write_records(tmp_path / f"{name}.tfrecord", [{"image/encoded": turned} | fields])
        tfreel.unpack(path, tmp_path / name)
        assert [path.read_bytes() for path in (tmp_path / name).rglob("*.jpg")] == [file]


def test_tars_with_several_types_of_image_say_so(tmp_path):
    tfreel.pack([{"image": encoded(picture(), kind)} for kind in ("JPEG", "PNG")], tmp_path / "a")
    [note] = tfreel.unpack(tmp_path / "a", tmp_path / "files", to="webdataset").notes
    assert "'jpg;png'" in note
