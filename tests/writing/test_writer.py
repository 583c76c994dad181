import itertools
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from support import contents, picture, write_records

import tfreel
from tfreel._errors import DataError, UsageError

DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", ">f8"]


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_values_come_back(tmp_path, name):
    record = {"image": picture(), "n": -(2**63), "x": 0.5, "text": "猫", "blob": b"\xff\0\xfe"}
    record |= {"list": [1, 2, 3], "words": ["a", "b"], "photo": Image.fromarray(picture(1))}
    record |= {"exact": np.array([0.1, 1e300]), "swapped": np.array([0.1, 0.2], ">f8")}
    sample = tfreel.open(write_records(tmp_path / name, [record] * 2))[1]
    for key, value in record.items():
        assert np.array_equal(sample[key], value), key
    assert ((tmp_path / name).read_bytes()[:2] == b"\x1f\x8b") == name.endswith("gz")


@given(st.data(), st.integers(1, 4))
def test_a_batch_gives_the_bytes_of_its_rows(tmp_path, data, rows):
    shapes = st.lists(st.integers(0, 3), max_size=3).map(lambda shape: (rows, *shape))
    values = [st.integers(-(2**63), 2**63 - 1), st.floats(width=32), st.text(), st.binary()]
    values += [st.lists(st.integers(0, 9)), st.booleans(), st.none() | st.integers(0, 9)]
    column = st.one_of(
        *(st.lists(value, min_size=rows, max_size=rows) for value in values),
        arrays.arrays(st.sampled_from(DTYPES), shapes, elements=st.sampled_from([0, 1])),
    )
    batch = {key: data.draw(column) for key in "abcd"}
    by_row = [{key: batch[key][i] for key in batch} for i in range(rows)]
    write_records(tmp_path / "rows", by_row, overwrite=True)
    with tfreel.Writer(tmp_path / "batch", overwrite=True) as writer:
        writer.write_batch(batch)
    assert (tmp_path / "batch").read_bytes() == (tmp_path / "rows").read_bytes()


@pytest.mark.parametrize(
    "value", [2**63, [1, 2**64], 1e300, [1, "a"], [[1], [2, 3]], {"a": 1}, object(), "\ud800"]
)
def test_what_cannot_be_stored_is_refused_by_name(tmp_path, value):
    with tfreel.Writer(tmp_path / "a") as writer:
        with pytest.raises(UsageError, match="'odd'"):
            writer.write({"odd": value})
        with pytest.raises(UsageError, match="'odd'"):
            writer.write_batch({"odd": [value]})
        writer.write(b"whole")
    assert len(tfreel.open(tmp_path / "a")) == 1


def test_the_file_appears_only_when_it_is_complete(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"n": 1}])
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="already exists"):
        tfreel.Writer(path)
    with pytest.raises(ZeroDivisionError):
        write_records(path, ({"n": 1 / n} for n in (1, 0)), overwrite=True)
    with pytest.raises(DataError, match="No records"):
        write_records(path, [], overwrite=True)
    assert contents(tmp_path) == before


def test_uneven_batches_and_late_writes_are_refused(tmp_path):
    with tfreel.Writer(tmp_path / "a") as writer:
        with pytest.raises(UsageError, match="one length"):
            writer.write_batch({"a": [1, 2], "b": [1]})
        writer.write({"a": 1})
    with pytest.raises(UsageError, match="closed"):
        writer.write({"a": 1})


def is_interrupted(action, point):
    """Raises KeyboardInterrupt where a signal could: at the n-th call, or return from C."""
    points = itertools.count()

    def interrupt(frame, event, _):
        is_ours = frame.f_globals["__name__"].startswith("tfreel")
        if is_ours and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_ctrl_c_within_a_write_costs_at_most_that_record(tmp_path, name):
    before, during, after = (np.random.default_rng(n).bytes(600_000) for n in range(3))
    for point in itertools.count():
        with tfreel.Writer(tmp_path / name, overwrite=True) as writer:
            writer.write(before)
            was_interrupted = is_interrupted(lambda: writer.write(during), point)
            writer.write(after)
        data = tfreel.open(tmp_path / name)
        found = list(map(data.payload, range(len(data))))
        assert found == [before, during, after] or (was_interrupted and found == [before, after])
        if not was_interrupted:
            break
    assert point > 5
