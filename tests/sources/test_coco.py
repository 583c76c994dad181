"""COCO's JSON."""

import json

import numpy as np
import pytest
from annotated import CAT, coco
from support import picture, save

import tfreel


@pytest.mark.parametrize("changes", [{}, {"image_id": "7", "category_id": 5.0, "iscrowd": True}])
def test_coco(pack, images, changes):
    root = images("val2017/a.png", "val2017/b.png", "train2017/a.png")
    path = save(root / "annotations/instances_val2017.json", coco(**changes))
    for packed in (pack(root), pack(path), pack(path.parent)):
        record = packed.records["a.png"]
        assert packed.objects == {"a.png": [CAT], "b.png": []}
        assert packed.classes == ["background", "dog", "cat"]
        assert np.array_equal(record["image"], picture(0))
        assert record["image/object/category_id"].tolist() == [5]
        assert (record["image/source_id"], record["image/object/is_crowd"][0]) == ("7", 1)


def test_coco_names_the_entry_at_fault(pack, images):
    path = save(images("a.png", "b.png") / "c.json", coco(bbox=[1, 2]))
    with pytest.raises(tfreel.DataError, match=r'c\.json, at \{"id": 9.*bbox should be'):
        pack(path)
    with pytest.raises(tfreel.DataError, match="line 1, column 1: this is not JSON"):
        pack(save(path, "// exported\n" + coco()))


def test_coco_keeps_what_voc_says_of_an_object(pack, images):
    root = images("a.png", "b.png")
    records = pack(save(root / "a.json", coco(difficult=1, truncated=0, view="Left"))).records
    keys = [f"image/object/{name}" for name in ("difficult", "truncated", "view")]
    assert [list(records["a.png"][key]) for key in keys] == [[1], [0], ["Left"]]
    assert [list(records["b.png"][key]) for key in keys] == [[], [], []]
    assert not set(keys) & set(pack(save(root / "a.json", coco())).records["a.png"])


def test_fractions_in_coco_and_voc(pack, images):
    root = images("a.png", "b.png")
    packed = pack(save(root / "a.json", coco(bbox=[0.125, 0.25, 0.25, 0.5], area=0.125)))
    assert packed.objects["a.png"] == [CAT]
    assert packed.records["a.png"]["image/object/area"].tolist() == [96]
    box = "<xmin>.125</xmin><ymin>.25</ymin><xmax>.375</xmax><ymax>.75</ymax>"
    xml = f"<annotation><object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"
    assert pack(save(root / "a.xml", xml)).objects == {"a.png": [CAT]}


@pytest.mark.parametrize(("outline", "area"), [([], 96), ([[4, 6, 12, 6, 12, 10, 4, 10]], 32)])
def test_a_missing_area_is_measured(pack, images, outline, area):
    path = save(images("a.png", "b.png") / "a.json", coco(segmentation=outline))
    assert pack(path).records["a.png"]["image/object/area"].tolist() == [area]


def test_coco_with_nan_and_further_keys(pack, images):
    packed = pack(save(images("a.png", "b.png") / "a.json", coco(area=float("nan"), score=0.5)))
    assert packed.objects["a.png"] == [CAT]
    assert "not stored: score" in packed.notes


def test_coco_categories_with_one_name(pack, images):
    root, text = images("a.png", "b.png"), coco().replace("dog", "cat")
    assert pack(save(root / "a.json", text)).classes == ["background", "cat", "cat (2)"]
    of_roboflow = text.replace('"id": 5,', '"id": 5, "supercategory": "cat",')
    assert pack(save(root / "a.json", of_roboflow)).classes == ["background", "cat"]


def test_coco_with_only_a_run_length_mask(pack, images):
    counts = [4 * 24 + 6, *[12, 12] * 7, 12, 6 + 20 * 24]
    content = coco(bbox=None, segmentation={"size": [24, 32], "counts": counts})
    assert pack(save(images("a.png", "b.png") / "all.json", content)).objects["a.png"] == [CAT]


def test_coco_with_boxes_in_fractions_and_outlines_in_pixels(pack, images):
    content = coco(bbox=[0.125, 0.25, 0.25, 0.5], segmentation=[[4, 6, 12, 6, 12, 18, 4, 18]])
    packed = pack(save(images("a.png", "b.png") / "all.json", content))
    assert packed.objects["a.png"] == [CAT]
    assert packed.column("image/object/mask")["a.png"][0].sum() == 96


def test_lvis_names_its_images_by_url(pack, images):
    content = json.loads(coco())
    content["images"] = [{"id": 7, "coco_url": "http://images.example/val2017/a.png"}]
    path = save(images("val2017/a.png") / "lvis.json", json.dumps(content))
    assert list(pack(path).objects.values()) == [[CAT]]


def test_the_file_that_the_splits_were_made_from_is_left_out(pack, images):
    root, whole = images("a.png", "b.png"), json.loads(coco())
    save(root / "all.json", coco())
    save(root / "train.json", json.dumps(whole | {"images": whole["images"][:1]}))
    save(root / "val.json", json.dumps(whole | {"images": whole["images"][1:], "annotations": []}))
    packed = pack(root)
    assert (packed.report.written, packed.splits) == (2, {"a.png": "train", "b.png": "val"})
    assert "all.json is left out" in packed.notes


def test_coco_captions(pack, images):
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"id": n, "image_id": 1, "caption": text} for n, text in enumerate("xy")],
    }
    root = images("a.png")
    save(root / "captions.json", json.dumps(content))
    assert pack(root).column("caption") == {"a.png": ["x", "y"]}
