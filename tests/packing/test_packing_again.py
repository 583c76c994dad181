"""Datasets that are packed, exported or appended to again keep what they meant."""

import io

import numpy as np
import pytest
from PIL import Image

import tfreel

SIDES = {"xmin": [0.1, 0.5], "ymin": [0.1, 0.5], "xmax": [0.4, 0.9], "ymax": [0.4, 0.9]}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def jpeg(seed=0):
    file, patches = io.BytesIO(), np.random.default_rng(seed).integers(0, 255, (6, 6, 3), np.uint8)
    Image.fromarray(patches).resize((60, 40)).save(file, "JPEG")
    return file.getvalue()


def detection(seed=0, **more):
    record = {f"image/object/bbox/{side}": values for side, values in SIDES.items()}
    record |= {"image/object/class/label": [1, 2], "image/object/class/text": ["car", "bus"]}
    return record | {"image/encoded": jpeg(seed)} | more


def written(rows, name="written.tfrecord"):
    with tfreel.Writer(name) as writer:
        for row in rows:
            writer.write(row)
    return name


def packed(source, name="packed", **options):
    tfreel.pack(source, name, shuffle=False, **options)
    return tfreel.open(name, split="all")


def through_export(source, to):
    result = tfreel.unpack(source, "export", to=to)
    assert not result.skipped
    return packed("export", "again", **result.pack_options)


@pytest.mark.parametrize("options", [{"layout": "plain"}, {"label_as": "text"}])
def test_a_layout_keeps_class_names_that_only_the_records_state(options):
    tfreel.pack([{"image": jpeg(n), "label": name} for n, name in enumerate("ab")], "one.tfrecord")
    data = packed("one.tfrecord", **options)
    assert sorted((data.classes[s["label"]], s["class_name"]) for s in data) == [
        ("a",) * 2,
        ("b",) * 2,
    ]


@pytest.mark.parametrize("options", [{"rename": {"day": "d"}}, {"layout": "detection"}])
def test_boxes_keep_their_own_classes_beside_a_label(options):
    labels = (
        {"image/class/label": n, "image/class/text": t} for n, t in enumerate(["day", "dusk"])
    )
    sample = packed(written(detection(**own) for own in labels), **options)[0]
    assert sample["box_labels"].tolist() == [1, 2]
    assert sample["image/object/class/text"] == ["car", "bus"]


def test_numpy_strings_are_text():
    data = packed([{"image": jpeg(), "caption": np.str_("a cat"), "id": np.bytes_(b"\xff")}])
    assert (data.schema["caption"], data[0]["id"]) == (tfreel.Text(), b"\xff")


@pytest.mark.parametrize("to", ["parquet", "webdataset", "list"])
def test_an_export_keeps_splits_of_any_name(to):
    if to == "parquet":
        pytest.importorskip("pyarrow")
    names = ["train", "holdout", "test_a", "test_b", "my-split", "my_split"]
    packed([{"image": jpeg(n), "label": "a", "split": name} for n, name in enumerate(names)])
    through_export("packed", to)
    assert [len(tfreel.open("again", split=name)) for name in names] == [1] * 6


@pytest.mark.parametrize("to", ["coco", "webdataset"])
def test_an_export_keeps_odd_lists_of_objects(to):
    odd = {"image/object/pair": [1, 2, 3, 4], "image/object/score": [np.nan, 0.5]}
    rows = [detection(**odd, **{"image/source_id": 100, "image/object/difficult": [0, 1]})]
    rows += [detection(1, **odd, **{"image/source_id": 101, "image/object/difficult": []})]
    first, second = through_export(written(rows), to)
    assert first["image/object/pair"].tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(first["image/object/score"], [np.nan, 0.5])
    assert (len(second["image/object/difficult"]), second["image/source_id"]) == (0, "101")


def test_a_layout_keeps_ids_that_are_numbers():
    source = written([detection(**{"image/source_id": 100})])
    assert packed(source, layout="detection")[0]["image/source_id"] == "100"


@pytest.mark.parametrize("change", [lambda n: n / 2, lambda n: 0.5 if n == 1 else n])
def test_a_function_may_widen_a_number(change):
    data = packed([{"image": jpeg(n), "n": n} for n in range(3)])
    again = packed(data.map(lambda s: {**s, "n": change(s["n"])}), "again")
    assert [sample["n"] for sample in again] == [change(n) for n in range(3)]


def test_a_function_may_give_a_float_more_digits():
    data = packed([{"image": jpeg(), "time": 0.5}])
    assert packed(data.map(lambda s: {**s, "time": 1700000000.123}), "again")[0]["time"] % 1 > 0.1


def test_samples_that_become_dicts_keep_the_names_of_their_boxes():
    rows = [{"image": jpeg(), "boxes": [[1, 1, 9, 9]] * 2, "box_labels": ["cat", "dog"], "n": 1}]
    data = packed(rows)
    for name, source in (("list", list(data)), ("map", data.map(lambda s: {**s, "n": "text"}))):
        again = packed(source, name)
        assert (again.classes, again[0]["box_labels"].tolist()) == (data.classes, [1, 2])


def test_a_record_without_an_image_can_be_dealt_to_a_split():
    rows = [{"image": jpeg(n), "n": n} for n in range(5)] + [{"n": 5}]
    assert len(packed(written(rows), split={"train": 0.5, "val": 0.5})) == 6


def test_after_a_merge_a_resize_changes_only_the_heights_that_are_the_images():
    packed([{"image": jpeg(), "label": "a"}], "first")
    second = written([{"image": jpeg(1), "label": 0, "class_name": "a", "height": 170}])
    packed(["first", second], "merged")
    assert [sample["height"] for sample in packed("merged", "small", size=10)] == [10, 170]


@pytest.mark.parametrize(
    "odd",
    [
        {"boxes": [[1, 1, 5, 5]], "image/object/count": 1},
        {"boxes": [[1, 1, 5, 5]], "box_labels": [None]},
        {"label": [0.5, 0.25]},
        {"": 1},
    ],
)
def test_odd_values_are_refused_in_plain_words(odd):
    with pytest.raises(tfreel.UsageError):
        packed([{"image": jpeg()} | odd])
