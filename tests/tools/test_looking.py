"""inspect, show, cat and index."""

import json

import numpy as np
import pytest
from support import class_folders, encoded, flip_bit, picture, write_records

import tfreel
from tfreel import _native
from tfreel._images import fonts
from tfreel._images.sheet import class_colour
from tfreel._tools.batch_tiles import batch_tiles
from tfreel._tools.index import cache_report

RED, BLUE = (np.full((20, 20, 3), colour, np.uint8) for colour in ((200, 0, 0), (0, 0, 200)))


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    root = tmp_path_factory.mktemp("pets")
    tfreel.pack(class_folders(root / "photos", each=4), root / "pets", split="train=0.75,val=0.25")
    return root / "pets"


@pytest.fixture
def raw(tmp_path):
    records = [{"img_raw": picture(i, 24, 40).tobytes(), "label": i // 10} for i in range(20)]
    return write_records(tmp_path / "raw.tfrecord", records)


def area_of(sheet, colour):
    return int((np.array(sheet.image) == colour).all(axis=2).sum())


def test_inspect_counts_splits_classes_and_images(pets):
    for source in (pets, tfreel.open(pets, "all")):
        report = json.loads(json.dumps(tfreel.inspect(source).to_dict()))
        counts = {name: split["class_counts"] for name, split in report["splits"].items()}
        assert counts == {"train": {"cat": 3, "dog": 3}, "val": {"cat": 1, "dog": 1}}
        assert report["images"]["formats"] == {"png": 8}
        assert report["images"]["common_sizes"] == {"24x32": 8}
        assert report["warnings"] == []
    assert tfreel.inspect(pets, "val").records == 2
    assert tfreel.inspect(tfreel.open(pets, "train")[[4, 1]]).records == 2


def test_inspect_ranks_shapes_and_warns_of_class_order(raw):
    report = tfreel.inspect(raw)
    assert report.shape_candidates[0]["option"] == "--shape 24,40,3"
    assert "ordered by class" in report.warnings[0]
    assert tfreel.inspect(raw, shape=(24, 40, 3)).shape_candidates == []


def test_names_stay_text_in_a_terminal_a_notebook_and_code(tmp_path):
    name = "<b>'\x1b[2J\n"
    path = write_records(tmp_path / "a.tfrecord", [{"image": encoded(RED), name: 1}])
    report = tfreel.inspect(path)
    assert "\x1b" not in str(report)
    assert "<b>'" not in report._repr_html_() + tfreel.open(path)._repr_html_()
    assert repr(name) in report.tensorflow_code


def test_show_names_the_records_that_it_draws(pets, tmp_path):
    sheet, data = tfreel.show(pets, tmp_path / "a.png", 5), tfreel.open(pets, "all")
    assert len(set(sheet.records)) == 5
    assert sheet.captions == [data[i]["class_name"] for i in sheet.records]
    assert sheet._repr_png_()[:4] == (tmp_path / "a.png").read_bytes()[:4] == b"\x89PNG"
    with pytest.raises(tfreel.UsageError, match="overwrite"):
        tfreel.show(pets, tmp_path / "a.png")


def test_show_says_that_it_guessed(raw):
    sheet = tfreel.show(raw, n=2)
    assert sheet.guessed_shape == "24,40,3"
    assert "guessed" in sheet.warnings[0]
    assert tfreel.show(raw, n=2, shape=(24, 40, 3)).warnings == []


def test_show_says_when_no_font_has_a_name(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "_font_files", list)
    path = write_records(tmp_path / "a.tfrecord", [{"image": RED, "label": "猫"}])
    assert "No installed font has the letters of 猫" in tfreel.show(path).warnings[0]


def test_show_draws_both_of_a_pair(tmp_path):
    sheet = tfreel.show(write_records(tmp_path / "a.tfrecord", [{"left": RED, "right": BLUE}]))
    assert area_of(sheet, RED[0, 0]) == area_of(sheet, BLUE[0, 0]) > 200**2


def test_show_tints_a_mask(tmp_path):
    mask = np.zeros((20, 20), np.uint8)
    mask[:5] = 1
    sheet = tfreel.show(write_records(tmp_path / "a.tfrecord", [{"image": RED, "mask": mask}]))
    tint = RED[0, 0] // 2 + np.array(class_colour(1)) // 2
    assert area_of(sheet, RED[0, 0]) / area_of(sheet, tint) == pytest.approx(3, 0.05)


@pytest.mark.parametrize("image", [encoded(RED), b""], ids=["with image", "without"])
def test_show_draws_boxes(tmp_path, image):
    sides = {"xmin": 0.25, "ymin": 0.25, "xmax": 0.75, "ymax": 0.75}
    record = {f"image/object/bbox/{k}": np.array([v], np.float32) for k, v in sides.items()}
    record |= {key: np.array([20]) for key in ("image/height", "image/width")}
    record |= {"image/encoded": [image], "image/object/class/label": np.array([2])}
    (tmp_path / "a.tfrecord").write_bytes(_native.encode_record(record))
    rows, columns = (np.array(tfreel.show(tmp_path).image) == class_colour(2)).all(axis=2).nonzero()
    assert np.ptp(columns) + 1 == 112  # half of a tile
    assert np.ptp(rows) > 112  # the name stands above


def test_show_marks_a_damaged_record_and_draws_the_rest(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"image": RED, "label": n} for n in range(3)])
    flip_bit(path, path.stat().st_size // 3)
    assert tfreel.show(path).captions == ["0", "damaged", "2"]


BATCHES = {
    "tuple": (np.stack([RED, BLUE]), np.array([1, 0])),
    "planar and one-hot": (np.stack([RED, BLUE]).transpose(0, 3, 1, 2), np.eye(2)[::-1]),
    "dict": {"_index": np.arange(2), "image": np.stack([RED, BLUE]), "label": np.array([1, 0])},
    "listed images": {"image": [RED, BLUE], "label": np.array([1, 0])},
    "samples": [{"image": RED, "label": 1}, {"image": BLUE, "label": 0}],
}


@pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)
def test_a_batch_is_drawn_in_any_form(batch):
    tiles = batch_tiles(batch, 16, ["cat", "dog"])
    assert [tile.caption for tile in tiles] == ["dog", "cat"]
    np.testing.assert_array_equal([tile.pictures for tile in tiles], [[RED], [BLUE]])


def test_a_sample_or_a_loader_is_drawn(pets):
    data = tfreel.open(pets, "train")
    names = list(data.column("class_name"))
    assert tfreel.show(data[0]).captions == names[:1]
    loader = tfreel.Loader(data, 4, as_tuple=True, channels_first=True)
    assert tfreel.show(loader).captions == names[:4]


def test_cat_summarises_long_bytes_and_keeps_numbers_exact(tmp_path):
    image = encoded(picture())
    records = [{"image": image, "id": 2**60 + n, "x": [0.1, np.nan], "s": "é"} for n in range(4)]
    summary = {"bytes": len(image), "format": "png", "height": 24, "width": 32}
    assert list(tfreel.cat(write_records(tmp_path / "a.tfrecord", records), 1, skip=2)) == [
        {"id": 2**60 + 2, "image": summary, "s": "é", "x": [0.1, "nan"]}
    ]


def test_dali_index_lists_offsets_and_framed_sizes(tmp_path):
    (tmp_path / "a.tfrecord").write_bytes(_native.frame(b"hello") + _native.frame(b""))
    assert tfreel.index(tmp_path, dali=True).records == 2
    assert (tmp_path / "a.tfrecord.idx").read_text() == "0 21\n21 16\n"


def test_the_cache_is_listed_and_cleared(tmp_path, cache):
    path = write_records(tmp_path / "a.tfrecord.gz", [{"n": 1}])
    with pytest.raises(tfreel.UsageError, match="DALI reads only plain files"):
        tfreel.index(path, dali=True)
    assert cache_report(clear=True).kinds["inflated"]["files"] == 1
    assert not any(kind["files"] for kind in cache_report(clear=False).kinds.values())
    assert tfreel.open(path)[0]["n"] == 1


def test_inspect_does_not_pass_over_damage(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"image": RED}] * 3)
    flip_bit(path, -10)
    report = tfreel.inspect(path)
    assert report.images["formats"] == {"raw": 2, "damaged": 1}
    assert "record 2" in report.warnings[0]


@pytest.mark.parametrize(
    "records",
    [
        [{"image": np.array([7])}],
        [
            {"image": [], "height": np.array([1]), "width": np.array([1])},
            {"image": np.ones(2, int)},
        ],
        [{"image": np.array([7]), "label": np.array([1]), "": np.array([1, 2])}],
    ],
    ids=["one number", "mixed kinds", "empty key"],
)
def test_odd_features_under_well_known_keys_are_no_pictures(tmp_path, records):
    (tmp_path / "a.tfrecord").write_bytes(b"".join(map(_native.encode_record, records)))
    assert tfreel.inspect(tmp_path).images is None
    with pytest.raises(tfreel.UsageError, match="no images of known shape"):
        tfreel.show(tmp_path)
