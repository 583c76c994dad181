"""Columns that are laid over a dataset, as every part of the product sees them."""

import json
import pickle

import numpy as np
import pytest
from support import class_folders, encoded, picture, write_records

import tfreel
from tfreel import transforms as T

COUNT = 12
KINDS = {
    "half": np.arange(COUNT * 3, dtype=np.float16).reshape(COUNT, 3) / 7,
    "latent": np.arange(COUNT * 8, dtype=np.float32).reshape(COUNT, 2, 2, 2),
    "time": 1712345678.25 + np.arange(COUNT),
    "loss": np.linspace(0, 1, COUNT, dtype=np.float32),
    "small": np.arange(COUNT, dtype=np.int8),
    "id": np.arange(COUNT, dtype=np.uint64) + np.uint64(2**63),
    "wrong": np.arange(COUNT) % 2 == 0,
    "note": np.array([f"猫 {n}" for n in range(COUNT)], object),
}


@pytest.fixture(params=["packed", "in place"])
def data(request, tmp_path):
    folder = class_folders(tmp_path / "pets", each=COUNT // 2)
    if request.param == "packed":
        tfreel.pack(folder, folder := tmp_path / "set", shards=3)
    return tfreel.open(folder)


def loaded(data, key, **options):
    batches = list(
        tfreel.Loader(
            data,
            5,
            shuffle=True,
            fields=[key, "_index"],
            **{"transform": [T.Resize((8, 8))]} | options,
        )
    )
    order = np.argsort(np.concatenate([batch["_index"] for batch in batches]))
    return np.concatenate([batch[key] for batch in batches])[order]


def test_every_kind_keeps_its_type_and_its_record(data, tmp_path):
    added = pickle.loads(pickle.dumps(data.with_columns(**KINDS)))
    tfreel.pack(added, tmp_path / "again")
    again = tfreel.open(tmp_path / "again")
    again = again[np.argsort(again.column("small"))]
    assert list(again.column("filename")) == list(data.column("filename"))
    for key, values in KINDS.items():
        for found in (added.column(key), again.column(key)):
            assert found.dtype == values.dtype
            assert np.array_equal(found, values)
        assert np.array_equal(added[7][key], values[7])
        assert np.array_equal(loaded(added, key), values)
    assert "loss" not in data.schema


def test_a_subset_takes_values_in_its_own_order_and_knows_its_indices(data):
    subset = data[[9, 2, 5]].with_columns(score=[0.9, 0.2, 0.5])
    assert subset[1:].indices.tolist() == [2, 5]
    assert subset[1:].column("score").tolist() == loaded(subset[1:], "score").tolist() == [0.2, 0.5]
    assert subset.with_columns(score=["a", "b", "c"])[0]["score"] == "a"


def test_gaps_can_be_compared(data):
    added = data[:4].with_columns(unsafe=[0.1, None, 0.9, 0.2], count=[1, None, 2**60 + 1, 3])
    assert added[added.column("unsafe") < 0.5].indices.tolist() == [0, 3]
    assert (added[0]["unsafe"], added[1]["unsafe"]) == (0.1, None)
    assert added.column("count").tolist() == [1, None, 2**60 + 1, 3]


@pytest.mark.parametrize("by_name", [False, True])
def test_a_new_label_reaches_loaders_balancing_and_pack(data, tmp_path, by_name):
    labels = np.array([1] + [0] * (COUNT - 1))
    new = data.with_columns(label=[data.classes[n] for n in labels] if by_name else labels)
    assert loaded(new, "label").tolist() == labels.tolist()
    assert (
        loaded(new, "label", transform=[lambda s, _: s, T.Resize((8, 8))]).tolist()
        == labels.tolist()
    )
    balanced = tfreel.Loader(new, COUNT, sampling="balanced", seed=0, fields=["label", "_index"])
    drawn = np.concatenate([batch["_index"] for _ in range(20) for batch in balanced])
    assert 0.35 < (drawn == 0).mean() < 0.65
    report = tfreel.pack(new, tmp_path / "again")
    assert dict(next(iter(report.splits.values()))["class_counts"]) == {"cat": COUNT - 1, "dog": 1}
    again = tfreel.open(tmp_path / "again")
    assert list(again[again.column("label") == 1].column("filename")) == [data[0]["filename"]]
    names_key = again.schema["label"].names_key
    assert all(sample[names_key] == again.classes[sample["label"]] for sample in again)


def test_a_sum_keeps_the_columns_and_renumbers_new_labels(data, tmp_path):
    others = class_folders(tmp_path / "others", classes=["ant", "dog"], each=1)
    other = tfreel.open(others).with_columns(label=["dog", "ant"], loss=[5.0, 6.0])
    both = data[:2] + other
    assert [both.classes[n] for n in both.column("label")[2:]] == ["dog", "ant"]
    assert loaded(both, "label").tolist() == both.column("label").tolist()
    assert np.array_equal(both.column("loss"), [np.nan, np.nan, 5, 6], equal_nan=True)


def test_records_without_labels_can_get_them(tmp_path):
    records = [{"image": encoded(picture(n))} for n in range(3)]
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", records)).with_columns(
        label=["b", None, "a"]
    )
    assert (data.classes, loaded(data, "label").tolist()) == (["a", "b"], [1, -1, 0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"loss": [1.0]}, "1 value, but the dataset has 12 records"),
        ({"loss": 1.0}, "one value for each record"),
        ({"label": ["cta"] * COUNT}, "Did you mean 'cat'"),
        ({"label": [2] * COUNT}, "from 0 to 1"),
        ({"label": [0.5] * COUNT}, "no class"),
        ({"image": [0] * COUNT}, "moves with the image"),
        ({"view": np.zeros((COUNT, 40, 40, 3), np.uint8)}, "holds pictures"),
        ({"_index": [0] * COUNT}, "a name that the dataset needs"),
    ],
)
def test_what_cannot_be_a_column_is_refused(data, columns, message):
    with pytest.raises(tfreel.UsageError, match=message):
        data.with_columns(**columns)


def test_a_repeated_record_has_one_value(data):
    assert data[[1, 1]].with_columns(a=[2, 2]).column("a").tolist() == [2, 2]
    with pytest.raises(tfreel.UsageError, match="holds twice"):
        data[[1, 1]].with_columns(a=[2, 3])


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_viewers_file_relabels_and_excludes(tmp_path, is_packed):
    source = class_folders(tmp_path / "pets", each=3)
    names = list(tfreel.open(source).column("filename"))
    if is_packed:
        tfreel.pack(source, source := tmp_path / "set")
    marks = {
        "exclude": [{"name": names[0]}],
        "relabel": [{"name": n, "label": "dog"} for n in names[:2]],
    }
    (file := tmp_path / "exclude.json").write_text(json.dumps(marks))
    report = tfreel.pack(source, tmp_path / "out", exclude=file)
    out = tfreel.open(tmp_path / "out")
    found = dict(zip(out.column("filename"), out.column("label").tolist(), strict=True))
    assert found == dict(zip(names[1:], [1, 0, 1, 1, 1], strict=True))
    assert dict(next(iter(report.splits.values()))["class_counts"]) == {"cat": 1, "dog": 4}
    file.write_text(json.dumps({"relabel": [{"name": names[1], "label": "dgo"}]}))
    with pytest.raises(tfreel.UsageError, match="Did you mean 'dog'"):
        tfreel.pack(source, tmp_path / "other", exclude=file)


def test_scored_parts_of_one_dataset_keep_their_indices(data):
    parts = [data[start : start + 4].with_columns(x=[start] * 4) for start in (8, 0, 4)]
    assert sum(parts).indices.tolist() == [8, 9, 10, 11, *range(8)]


def test_boxes_keep_their_classes_beside_a_label(tmp_path):
    def packed(name, classes, **tags):
        box = {"image": picture(0), "boxes": [[1, 1, 9, 9]]}
        rows = [box | tags | {"box_labels": [own]} for own in ("ant", "cat")]
        tfreel.pack(rows, tmp_path / name, classes=classes, shuffle=False)
        return tfreel.open(tmp_path / name)

    with pytest.raises(tfreel.UsageError, match="those of its objects"):
        packed("plain", None).with_columns(label=["ant", "ant"])
    tagged = packed("tagged", ["ant", "bee", "cat"], label="bee")
    tfreel.pack(tagged, tmp_path / "again", rename={"cat": "ape"}, shuffle=False)
    again = tfreel.open(tmp_path / "again")
    assert [again.classes[sample["box_labels"][0]] for sample in again] == ["ant", "ape"]
    with pytest.raises(tfreel.UsageError, match="same --classes"):
        tagged + packed("other", ["cat", "bee", "ant"], label="bee")
