"""Boxes, instance masks and keypoints through the steps of detection recipes."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from painted import CLASSES, colour_of, painted_scenes
from support import encoded, flip_bit, picture, save, write_records

import tfreel
from tfreel import Loader, _native
from tfreel import transforms as T
from tfreel._batching import reading

FIELDS = ["image", "boxes", "box_labels", "masks", "keypoints"]
PAIRS = {"keypoints": tfreel.Keypoints([(0, 1)])}
GEOMETRY = [
    T.RandomIoUCrop(0.5), T.RandomZoomOut(128, (1, 1.5), 0.8), T.ScaleJitter(128, (0.8, 1.5)),
    T.RandomShortestSize([80, 120], 170), T.SanitizeBoundingBoxes(4), T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(), T.RandomCrop(80, 8, True, 128), T.RandomResizedCrop(96, (0.4, 1)),
    T.Letterbox(112, 128), T.Pad(5, 128), T.RandomRotation(40, "bilinear", fill=128),
    T.RandomAffine(20, (0.1, 0.1), (0.9, 1.2), 10, fill=128),
]  # fmt: skip
RECIPES = {
    "ssd": [
        T.RandomPhotometricDistort(),
        *GEOMETRY[1::-1],
        T.RandomHorizontalFlip(),
        T.Resize((60, 60)),
    ],
    "detr": [T.RandomHorizontalFlip(), T.RandomShortestSize([48, 72], 90), T.Normalize()],
    "jitter": [
        T.ScaleJitter(100),
        T.RandomCrop(100, pad_if_needed=True),
        T.SanitizeBoundingBoxes(),
    ],
    "yolo": [
        T.Mosaic(96, 0.7, (0.5, 1.5)),
        T.RandomAffine(10),
        T.ColorJitter(0.4),
        T.RandomHorizontalFlip(),
    ],
    "views": [T.Mosaic((64, 80)), T.Views([[T.RandomIoUCrop(), T.Resize((32, 32))], []])],
}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for encode in ("png", "jpeg"):
        tfreel.pack(
            painted_scenes(8), folder / encode, encode=encode, classes=CLASSES, shuffle=False
        )
    return folder


@pytest.fixture(scope="module")
def scenes(packed):
    return tfreel.open(packed / "png", schema=PAIRS)


def rows_of(batch):
    return [{key: batch[key][row] for key in batch} for row in range(len(batch["boxes"]))]


def check_painted(row):
    image = row["image"].astype(int)
    assert row["masks"].shape == (len(row["boxes"]), *image.shape[:2])
    for box, label, mask, points in zip(*(row[key] for key in FIELDS[1:]), strict=True):
        is_near = np.abs(image - colour_of(label)).max(axis=2) < 85
        if mask.sum() > 150:
            assert is_near[mask == 1].mean() > 0.85
        for places, low, high in zip(np.nonzero(mask)[::-1], box[:2], box[2:], strict=True):
            assert ((places > low - 3) & (places < high + 2)).all()
        for x, y, visibility in points:
            top, left = max(int(y) - 1, 0), max(int(x) - 1, 0)
            assert is_near[top : top + 3, left : left + 3].any() if visibility else x == y == 0


@settings(max_examples=60)
@given(st.lists(st.sampled_from(GEOMETRY), max_size=4), st.booleans(), st.booleans())
def test_painted_objects_stay_under_their_annotations(scenes, steps, has_mosaic, has_function):
    steps = [*[T.Mosaic(120, fill=128)] * has_mosaic, *[lambda s, rng: s] * has_function, *steps]
    for row in rows_of(
        Loader(scenes, 4, fields=FIELDS, transform=steps, pad_to_multiple=1).batch(0, 0)
    ):
        check_painted(row)


def assert_same(first, second):
    if isinstance(first, dict):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        assert type(first) is type(second)
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(first, second, strict=True)


@pytest.mark.parametrize("fields", [FIELDS, None])
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_core_and_python_agree(packed, monkeypatch, recipe, fields):
    data = tfreel.open(packed / "jpeg", schema=PAIRS)
    options = {
        "fields": fields,
        "transform": RECIPES[recipe],
        "channels_first": True,
        "pad_to_multiple": 8,
    }
    from_core = Loader(data, 8, **options)
    assert "Python" not in from_core.explain() or not _native.PNG_DECODER
    monkeypatch.setattr(reading.BatchReader, "columns", lambda *_: None)
    expected = Loader(data, 8, **options).batch(0, 0)
    monkeypatch.undo()
    assert_same(from_core.batch(0, 0), expected)


@pytest.mark.parametrize("flip", [T.RandomHorizontalFlip, T.RandomVerticalFlip])
def test_a_flip_exchanges_left_and_right_or_asks(packed, scenes, flip):
    points = Loader(scenes, 1, fields=["keypoints"], transform=[flip(1)]).batch(0, 0)["keypoints"][
        0
    ]
    expected = scenes[0]["keypoints"][:, [1, 0, 2]]
    axis = int(flip is T.RandomVerticalFlip)
    expected[..., axis] = scenes[0]["image"].shape[1 - axis] - expected[..., axis]
    np.testing.assert_allclose(points, expected, atol=1e-3)
    with pytest.raises(tfreel.UsageError, match=r"Keypoints\(pairs="):
        Loader(tfreel.open(packed / "png"), 1, transform=[flip()])


def test_what_is_cut_away_goes_with_all_its_fields(scenes):
    row = rows_of(Loader(scenes, 1, transform=[T.Pad((-60, 0, 0, 0))]).batch(0, 0))[0]
    assert row["image/object/class/text"] == ["green"]
    assert len(row["image/object/mask"]) == len(row["boxes"]) == 1
    assert row["keypoints"][0, :, 2].tolist() == [0, 1, 0]


@pytest.mark.parametrize("fields", [FIELDS, FIELDS[:2]])
def test_a_turned_box_is_taken_from_its_mask(scenes, fields):
    steps = [T.RandomRotation((45, 45), expand=True)]
    boxes = Loader(scenes, 1, fields=fields, transform=steps).batch(0, 0)["boxes"][0]
    masks = Loader(scenes, 1, fields=["masks"], transform=steps).batch(0, 0)["masks"][0]
    for box, mask in zip(boxes, masks, strict=True):
        rows, columns = np.nonzero(mask)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_padding_keeps_its_fill_before_a_letterbox(scenes):
    steps = [T.RandomZoomOut(7, (2, 2), 1), T.Letterbox(64, 200)]
    image = Loader(scenes, 1, transform=steps).batch(0, 0)["image/encoded"][0]
    assert (image[0, 0, 0], np.median(image[8:56])) == (200, 7)


def test_padding_to_a_multiple(scenes):
    batch = Loader(scenes, 3, fields=FIELDS, transform=[T.Normalize()], pad_to_multiple=32).batch(
        0, 0
    )
    assert batch["_size"].tolist() == [[96, 128], [104, 120], [112, 128]]
    assert batch["image"].shape == (3, 128, 128, 3)
    assert np.array_equal(batch["image"][1, :104, :120], T.Normalize()(scenes[1]["image"]))
    assert not batch["image"][1, 104:].any()
    assert not batch["image"][1, :, 120:].any()
    assert np.array_equal(batch["masks"][1][:, :104, :120], scenes[1]["masks"])
    assert batch["masks"][1].sum() == scenes[1]["masks"].sum()


def test_a_mosaic_is_a_function_of_the_position(scenes):
    def images(batch_size, **options):
        loader = Loader(
            scenes, batch_size, shuffle=True, fields=["image"], transform=[T.Mosaic(48)], **options
        )
        return np.concatenate([batch["image"] for batch in loader])

    whole = images(8)
    assert np.array_equal(images(3, threads=1), whole)
    assert np.array_equal(images(2, rank=1, world_size=2), whole[1::2])


def test_a_mosaic_joins_masks_and_replaces_a_damaged_partner(tmp_path):
    records = (
        {
            "image": encoded(np.full((20, 30, 3), n, np.uint8)),
            "mask": encoded(np.full((20, 30), n, np.uint8)),
        }
        for n in range(40)
    )
    path = write_records(tmp_path / "a.tfrecord", records)
    flip_bit(path, 40)
    options = {"transform": [T.Mosaic(16, scale=(2, 2))], "shuffle": True}
    batch = Loader(tfreel.open(path), 40, on_error="skip", **options).batch(0, 0)
    assert np.array_equal(batch["image"][..., 0], batch["mask"])
    assert batch["mask"].min() > 0
    assert np.median([len(np.unique(mask)) for mask in batch["mask"]]) == 4


def test_steps_in_the_wrong_place_are_refused(scenes, tmp_path):
    with pytest.raises(tfreel.UsageError, match="goes first"):
        Loader(scenes, 1, transform=[T.RandomCrop(8), T.Mosaic(8)])
    plain = tfreel.open(write_records(tmp_path / "a.tfrecord", [{"image": encoded(picture())}]))
    with pytest.raises(tfreel.UsageError, match="needs boxes"):
        Loader(plain, 1, transform=[T.RandomIoUCrop()])


def pose_sources(root):
    names, values = ["left_eye", "right_eye", "nose"], [(6, 8, 2), (10, 8, 1), (0, 0, 0)]
    flat = [number for point in values for number in point]
    yield (
        "a.json",
        json.dumps(
            {
                "images": [{"id": 1, "file_name": "a.png"}],
                "categories": [{"id": 1, "name": "cat", "keypoints": names}],
                "annotations": [
                    {"image_id": 1, "category_id": 1, "bbox": [4, 6, 8, 12], "keypoints": flat}
                ],
            }
        ),
    )
    save(
        root / "a.txt",
        "0 .25 .5 .25 .5 " + " ".join(f"{x / 32} {y / 24} {v}" for x, y, v in values),
    )
    yield "data.yaml", "names: [cat]\nkpt_shape: [3, 3]\nflip_idx: [1, 0, 2]"
    points = "".join(
        f'<points label="{name}" points="{x},{y}" occluded="{int(v == 1)}" outside="{int(not v)}"/>'
        for name, (x, y, v) in zip(names, values, strict=True)
    )
    box = '<box label="cat" xtl="4" ytl="6" xbr="12" ybr="18" group_id="1"/>'
    skeleton = f'<skeleton label="cat" group_id="1">{points}</skeleton>'
    yield "a.xml", f'<annotations><image name="a.png">{box}{skeleton}</image></annotations>'


@pytest.mark.parametrize("dest", ["packed", "one.tfrecord"])
@pytest.mark.parametrize("number", range(3))
def test_poses_are_packed_flipped_and_unpacked(tmp_path, number, dest):
    save(tmp_path / "in/a.png", picture())
    name, content = list(pose_sources(tmp_path / "in"))[number]
    tfreel.pack(save(tmp_path / "in" / name, content), tmp_path / dest)
    tfreel.unpack(tmp_path / dest, tmp_path / "files")
    tfreel.pack(tmp_path / "files", tmp_path / "again", size=(48, 64))
    for path, scale in ((dest, 1), ("again", 2)):
        loader = Loader(tfreel.open(tmp_path / path), 1, transform=[T.RandomHorizontalFlip(1)])
        points = loader.batch(0, 0)["keypoints"][0] / (scale, scale, 1)
        np.testing.assert_allclose(points, [[(22, 8, 1), (26, 8, 2), (0, 0, 0)]], atol=1e-3)


def test_show_draws_masks_and_points_of_a_batch(scenes):
    def drawn(fields, **options):
        batch = Loader(scenes, 2, fields=fields, transform=[T.Letterbox(64)], **options).batch(0, 0)
        return np.array(tfreel.show(batch).image)

    sheets = [drawn(FIELDS[:count]) for count in (3, 4, 5)]
    assert len({sheet.tobytes() for sheet in sheets}) == 3
    assert np.array_equal(drawn(FIELDS, as_tuple=True, channels_first=True), sheets[2])
