"""Every way to pack agrees, and every field survives every edit and export or is named."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import encoded, picture

import tfreel

# Names that a layout, an export or a convention also has a use for.
NAMES = st.sampled_from(
    [
        "depth", "height", "width", "channels", "class_name", "path", "fold", "id", "objects",
        "file_name", "source_id", "source_height", "status", "key", "image/height", "note", "名字",
    ]
)  # fmt: skip
VALUES = {
    "int": lambda n: 120 + n,
    "large": lambda n: 2**63 + n,
    "short decimal": lambda n: n + 0.25,
    "time": lambda n: 1700000001.25 + n,
    "text": lambda n: f"=a\t{n}\n",
    "gaps": lambda n: None if n % 2 else 7 + n,
    "bytes": lambda n: bytes([0, 255, n]),
    "words": lambda n: ["x"] * n,
    "numbers": lambda n: list(range(n)),
    "matrix": lambda n: np.full((2, 3), n, np.int16),
    "doubles": lambda n: np.array([np.inf, np.nan, 0.1 + n]),
    "nested": lambda n: [{"role": "user", "turn": n}, {"content": None}],
}
FIELDS = st.dictionaries(NAMES, st.sampled_from(sorted(VALUES)), min_size=1, max_size=4)
TASKS = {
    "labels": ("plain", "inception"),
    "objects": ("detection", "plain"),
    "masks": ("deeplab", "plain"),
}
COUNT = 3


def rows_for(task, fields):
    for n in range(COUNT):
        row = {"image": encoded(picture(n, 16, 24), "JPEG" if n else "PNG"), "filename": f"{n}.png"}
        mask = np.zeros((16, 24), np.uint8)
        mask[2:10, 4 : 12 + 2 * n] = 1
        row |= {
            "labels": {"label": "ab"[n % 2]},
            "masks": {"mask": mask * 3},
            "objects": {
                "boxes": [[4, 2, 12 + 2 * n, 10]] * n,
                "box_labels": ["a", "b"][:n],
                "masks": np.array([mask] * n).reshape(n, 16, 24),
                "keypoints": np.array([[[6, 4, 2], [0, 0, 0]]] * n).reshape(n, 2, 3),
            },
        }[task]
        yield row | {name: VALUES[kind](n) for name, kind in fields.items()}


def same(first, second):
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f")
    return first == second


def lost(data, fields):
    """Returns the fields whose values are under neither their name nor a prefixed one."""
    samples = sorted(data, key=lambda sample: sample[data.schema.name_key])
    assert len(samples) == COUNT

    def has(key, kind):
        return key in data.schema and all(
            same(s[key], VALUES[kind](n)) for n, s in enumerate(samples)
        )

    return [
        name
        for name, kind in fields.items()
        if not any(has("source_" * n + name, kind) for n in range(4))
    ]


def annotations(data):
    roles = sorted(data.schema.roles.keys() - {"caption"})
    samples = sorted(data, key=lambda sample: sample[data.schema.name_key])
    return json.dumps([[np.round(s[role], 2).tolist() for role in roles] for s in samples])


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("agreement"), itertools.count()

    def pack(source, **options):
        place = folder / str(next(numbers))
        tfreel.pack(source, place, shuffle=False, threads=1, **options)
        return tfreel.open(place)

    pack.place = lambda: folder / str(next(numbers))
    return pack


def payloads(data):
    return [data.payload(index) for index in range(len(data))]


@settings(max_examples=30)
@given(
    st.sampled_from(sorted(TASKS)),
    FIELDS,
    st.integers(0, 1),
    st.sampled_from(
        [{}, {"max_side": 12}, {"channels": 1}, {"size": 8, "fit": "pad", "encode": "raw"}]
    ),
)
def test_every_way_to_pack_agrees(packed, task, fields, layout, options):
    rows, layout = list(rows_for(task, fields)), TASKS[task][layout]
    plain, direct = packed(rows, layout=layout), packed(rows, layout=layout, **options)
    assert not lost(direct, fields)
    assert payloads(tfreel.open(rows, layout=layout)) == payloads(plain)
    for source in (plain, plain[:1] + plain[1:], plain.map(dict)):
        again = packed(source, **options)
        assert (payloads(again), dict(again.schema)) == (payloads(direct), dict(direct.schema))
    other = packed(packed(rows), layout=layout, **options)
    assert (annotations(other), lost(other, fields)) == (annotations(direct), [])


EDITS = {
    "resize": lambda data: {"source": data, "size": (8, 8), "fit": "crop"},
    "layout": lambda data: {"source": data, "layout": "inception"},
    "folds": lambda data: {"source": data, "folds": 2, "image_key": "pixels"},
    "map": lambda data: {
        "source": data.map(lambda s: s | {data.schema.roles["image"]: s["image"][::2]})
    },
    "merge": lambda data: {"source": [data[:1], data[1:]], "compression": "gzip"},
}


@settings(max_examples=40)
@given(st.sampled_from(sorted(TASKS)), FIELDS, st.sampled_from(sorted(EDITS)))
def test_every_field_survives_every_edit(packed, task, fields, edit):
    assert not lost(packed(**EDITS[edit](packed(rows_for(task, fields)))), fields)


@settings(max_examples=60)
@given(
    st.sampled_from(sorted(TASKS)),
    FIELDS,
    st.sampled_from([None, "parquet", "webdataset", "folders", "yolo"]),
)
def test_every_field_survives_every_export_or_is_named(packed, task, fields, to):
    data, place = packed(rows_for(task, fields)), packed.place()
    if to in ("folders", "yolo") and task != {"folders": "labels", "yolo": "objects"}[to]:
        with pytest.raises(tfreel.UsageError, match=r"cannot hold|holds boxes"):
            tfreel.unpack(data, place, to=to)
        assert not place.exists()
        return
    result = tfreel.unpack(data, place, to=to, threads=1)
    again = packed(place, **result.pack_options)
    if to in ("folders", "yolo"):
        assert all(
            any(key.endswith(name) for key in result.left_out) for name in lost(again, fields)
        )
    else:
        assert (result.left_out, lost(again, fields)) == ([], [])
        assert (annotations(again), dict(again.schema)) == (annotations(data), dict(data.schema))
