import base64
import re

import numpy as np
import pytest
from PIL import Image
from support import encoded, picture

import tfreel
from tfreel import _native
from tfreel._images.shapes import guess_shapes
from tfreel._schema.label_maps import parse_label_map

PIXELS = picture(1, 6, 8)


@pytest.fixture
def opened(tmp_path):
    """Writes features exactly as given, as another program would."""

    def stored(value):
        if isinstance(value, list) and value and not isinstance(value[0], bytes):
            return np.array(value, np.float32 if isinstance(value[0], float) else np.int64)
        return value

    def write_and_open(records, **options):
        frames = (_native.encode_record({k: stored(v) for k, v in r.items()}) for r in records)
        (tmp_path / "a.tfrecord").write_bytes(b"".join(frames))
        return tfreel.open(tmp_path / "a.tfrecord", **options)

    return write_and_open


SIZE = {"height": [6], "width": [8]}
TENSOR = bytes.fromhex("0804120c120208061202080812020803229001") + PIXELS.tobytes()
PICTURES = {
    "file under any key": {"blob": [encoded(PIXELS)]},
    "raw": {"img_raw": [PIXELS.tobytes()], **SIZE},
    "raw with a shape": {"data": [PIXELS.tobytes()], "shape": [6, 8, 3]},
    "planar": {"image": [PIXELS.transpose(2, 0, 1).tobytes()], "shape": [3, 6, 8]},
    "base64": {"image": [base64.b64encode(PIXELS.tobytes())], **SIZE},
    "floats": {"image": PIXELS.ravel().astype(np.float32), **SIZE},
    "tensor": {"x": [TENSOR]},
}


@pytest.mark.parametrize("record", PICTURES.values(), ids=PICTURES)
def test_images_are_found_however_they_are_stored(opened, record):
    np.testing.assert_array_equal(opened([record] * 2)[1]["image"], PIXELS)


def test_raw_pixels_stay_bytes_until_their_shape_is_given(opened):
    records = [{"img_raw": [PIXELS.tobytes()]}]
    assert opened(records)[0]["image"] == PIXELS.tobytes()
    data = opened(records, schema={"img_raw": tfreel.Image(shape=(6, 8, 3))})
    np.testing.assert_array_equal(data[0]["image"], PIXELS)


def test_four_bytes_a_pixel_are_not_taken_for_colour_if_they_are_floats(opened):
    grey = PIXELS[..., :1].astype(np.float32) / 255
    records = [{"image": [grey.tobytes()], **SIZE}]
    assert opened(records)[0]["image"] == grey.tobytes()
    data = opened(records, schema={"image": tfreel.Image(dtype="float32")})
    np.testing.assert_array_equal(data[0]["image"], grey)


def test_scalar_or_list_is_decided_for_the_whole_field(opened):
    data = opened(
        [{"s": [b"a"], "n": [1], "one": [5]}, {"s": [b"b", b"c"], "n": [2, 3], "one": [6]}]
    )
    assert (data[0]["s"], data[0]["n"].tolist(), data[0]["one"]) == (["a"], [1], 5)
    assert data[1]["s"] == ["b", "c"]


def test_missing_and_empty_values_are_not_invented(opened):
    data = opened([{"a": [1]}, {"a": np.empty(0, np.int64)}, {"a": None}, {"b": [1]}])
    assert [None if s["a"] is None else s["a"].tolist() for s in data] == [[1], [], None, None]


def test_an_empty_string_among_numbers_is_missing(opened):
    assert [sample["width"] for sample in opened([{"width": [4]}, {"width": [b""]}])] == [4, None]


@pytest.mark.parametrize(
    ("usual", "late"),
    [
        ([1], [1, 2]),
        ([1], None),
        ([1], [1.5]),
        ([1], [b"x"]),
        ([1.5], [2**40 + 1]),
        ([1.5, 2.5], [1.5]),
        ([b"a"], [b"\xff"]),
        ([b"a"], [b"a", b"b"]),
        ([b"a"], [3]),
        ([b"a", b"b"], [b"\xff"]),
        ([encoded(PIXELS[..., :1])], [encoded(PIXELS)]),
        ([encoded(PIXELS)], [b""]),
        ([TENSOR], [b"other"]),
    ],
    ids=lambda value: repr(value)[:14],
)
@pytest.mark.parametrize("key", ["a", "label"])
def test_the_override_in_a_late_error_reads_every_record(opened, key, usual, late):
    records = [{key: late if i == 1 else usual, "id": [i]} for i in range(600)]
    with pytest.raises(tfreel.DataError, match=rf"record 1, offset \d+, field '{key}'") as error:
        opened(records)[1]
    schema = eval(re.search(r"schema=(.*) to tfreel", str(error.value))[1])
    assert [sample["id"] for sample in opened(records, schema=schema)[:3]] == [0, 1, 2]


def test_classes_keep_a_foreign_numbering(opened):
    pairs = [(1, b"cat"), (3, b"dog")]
    data = opened([{"image/class/label": [n], "image/class/text": [name]} for n, name in pairs])
    assert (data.classes, data[1]["label"]) == (["0", "cat", "2", "dog"], 3)


def test_text_labels_are_numbered(opened):
    data = opened([{"image": [encoded(PIXELS)], "label": [name]} for name in (b"dog", b"cat")])
    assert (data.classes, data.column("label").tolist()) == (["cat", "dog"], [1, 0])


def test_detection_records_give_boxes_in_pixels_and_names_from_a_label_map(opened, tmp_path):
    (tmp_path / "label_map.pbtxt").write_text("# pets\nitem { name: 'cat' id: 2 }")
    sides = {"xmin": 0.25, "ymin": 0.5, "xmax": 0.75, "ymax": 1.0}
    objects = {f"image/object/bbox/{side}": [value] for side, value in sides.items()}
    image = {"image/encoded": [encoded(PIXELS)]}
    data = opened([image | objects | {"image/object/class/label": [2]}, image])
    assert data[0]["boxes"].tolist() == [[2, 3, 6, 6]]
    assert data.classes[data[0]["box_labels"][0]] == "cat"
    assert data[1]["boxes"].shape == (0, 4)


@pytest.mark.parametrize(
    ("shape", "layout", "dtype"),
    [
        ((32, 32, 3), "hwc", "uint8"),
        ((24, 40, 3), "hwc", "uint8"),
        ((40, 24, 3), "hwc", "uint8"),
        ((28, 28, 1), "hwc", "uint8"),
        ((30, 48, 1), "hwc", "uint8"),
        ((32, 32, 3), "chw", "uint8"),
        ((24, 40, 3), "chw", "uint8"),
        ((24, 40, 3), "hwc", "float32"),
    ],
)
def test_the_true_shape_is_guessed_first(shape, layout, dtype):
    # The channels of a photograph are much alike.
    images = [picture(i, *shape[:2], 1) * 0.8 + picture(i + 50, *shape) * 0.2 for i in range(16)]
    axes = (2, 0, 1) if layout == "chw" else (0, 1, 2)
    samples = [image.transpose(axes).astype(dtype).tobytes() for image in images]
    assert guess_shapes(samples)[0][:3] == (shape, layout, dtype)


def test_records_without_any_object_open(opened):
    sides = ("xmin", "ymin", "xmax", "ymax")
    objects = {f"image/object/bbox/{side}": np.empty(0, np.float32) for side in sides}
    record = {"image/encoded": [encoded(PIXELS)], "image/height": [6], "image/width": [8]}
    assert opened([record | objects])[0]["boxes"].shape == (0, 4)


def test_huge_labels_are_numbers_and_not_classes(opened):
    data = opened([{"label": [2**40]}])
    assert (data.classes, data[0]["label"]) == (None, 2**40)


def test_a_label_map_with_a_bad_escape_is_read_and_a_broken_one_is_named():
    assert parse_label_map(r'item { id: 1 name: "caf\303\251\x" }', "map") == {1: "café?"}
    with pytest.raises(tfreel.DataError, match="map: item 1 needs an id"):
        parse_label_map("item { id: -1 name: 'a' }", "map")


@pytest.mark.parametrize("size", [(32, 32), (48, 64), (100, 32), (208, 208)])
@pytest.mark.parametrize(("mode", "layout"), [("RGB", "hwc"), ("RGB", "chw"), ("L", "hwc")])
def test_the_shape_of_photographs_is_guessed(real_data, size, mode, layout):
    samples = []
    for file in sorted((real_data / "photos").iterdir())[:8]:
        with Image.open(file) as image:
            pixels = np.atleast_3d(np.array(image.convert(mode).resize(size[::-1])))
        samples.append((pixels.transpose(2, 0, 1) if layout == "chw" else pixels).tobytes())
    assert guess_shapes(samples)[0][:2] == (pixels.shape, layout)
