"""What newcomers get wrong, and faults that must not pass in silence."""

import numpy as np
import pytest
from support import encoded, picture, write_records

import tfreel
from tfreel import Loader, UsageError
from tfreel._batching.builder import BatchBuilder
from tfreel.transforms import Normalize, RandomHorizontalFlip, Resize

SMALL = Resize((8, 8))


def test_a_batch_that_cannot_start_ends_the_pass_there(pictures, monkeypatch):
    start = BatchBuilder.start

    def failing(builder, request):
        if request.indices[0] == 4:
            raise MemoryError
        return start(builder, request)

    monkeypatch.setattr(BatchBuilder, "start", failing)
    loader, seen = Loader(pictures, 2, fields=["_index", "label"]), []
    with pytest.raises(MemoryError):
        seen.extend(index for batch in loader for index in batch["_index"].tolist())
    assert seen == [0, 1, 2, 3]
    assert loader.state_dict()["samples"] == 4


@pytest.mark.parametrize(("batch_size", "damaged"), [(1, {0}), (1, {20}), (4, {20}), (2, {4, 5})])
def test_a_stream_skips_a_batch_with_no_sound_record(tmp_path, batch_size, damaged):
    files = [encoded(picture(i)) for i in range(21)]
    records = ({"image": f[:60] if i in damaged else f, "id": i} for i, f in enumerate(files))
    data = tfreel.stream(write_records(tmp_path / "a.tfrecord", records))
    loader = Loader(data, batch_size, fields=["image", "id", "_index", "_valid"], on_error="skip")
    batches = list(loader)
    ids, indices, valid = (
        np.concatenate([batch[key] for batch in batches]) for key in ("id", "_index", "_valid")
    )
    assert ids[valid].tolist() == [i for i in range(21) if i not in damaged]
    assert ids.tolist() == indices.tolist()
    assert len(loader.skipped) == len(damaged)


def test_images_that_only_a_function_reads_may_differ_in_size(pictures):
    def measure(sample, rng):
        return {**sample, "rows": len(sample["image"])}

    batch = next(iter(Loader(pictures, 3, fields=["rows", "label"], transform=[measure])))
    assert batch["rows"].tolist() == [30, 31, 32]


def test_an_epoch_without_batches_is_announced(pictures, caplog):
    Loader(pictures, 23, last="drop")
    assert not caplog.text
    Loader(pictures, 64, last="drop")
    assert "23 records fill no step of 64" in caplog.text
    Loader(pictures[pictures.column("label") == 9], 4)
    assert "the data has no records" in caplog.text


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda data: Loader(data, 4, transform=[lambda sample: sample]), "two arguments"),
        (lambda data: Loader(data, 4, fields=3), "fields is a list"),
        (lambda data: Loader(data, 4, fields=["images"]), r"Did you mean 'image'\?"),
        (lambda data: Loader(data, 4, sampling={"cat": 1}), "one weight a record"),
        (lambda data: Loader(data, 4, shuffle="yes"), "True, False"),
        (lambda data: data.map(3), "map takes a function"),
        (lambda data: tfreel.open(data), "open already"),
        (lambda data: Resize(8, max_size="9"), "max_size takes a whole number"),
        (lambda data: RandomHorizontalFlip("half"), "probability"),
        (lambda data: Normalize("imagenet"), "one number or one a channel"),
        (lambda data: Normalize((1, 2), (1, 2, 3)), "one number or one a channel"),
        (lambda data: SMALL(data[0]), "takes pixels"),
        (lambda data: SMALL("cat.jpg"), "takes pixels"),
        (lambda data: SMALL(np.zeros((2, 9, 9, 3), np.uint8)), "takes one image"),
        (lambda data: Normalize()(data[0]), "takes pixels"),
    ],
)
def test_slips_are_explained(pictures, slip, message):
    with pytest.raises(UsageError, match=message):
        slip(pictures)


def test_slips_in_opening_are_explained(pictures_path):
    with pytest.raises(UsageError, match="split is one name"):
        tfreel.open(pictures_path, split=["train", "val"])
    with pytest.raises(UsageError, match="schema is a dict"):
        tfreel.open(pictures_path, schema=tfreel.Image())
    with open(pictures_path) as text, pytest.raises(UsageError, match="binary"):
        tfreel.stream(text)
