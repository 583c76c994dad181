import hashlib

import numpy as np
import pytest
from annotated import CAT, YOLO_CAT, coco, index_mask, voc
from support import picture, save

import tfreel


def test_voc_accounts_for_every_file(pack, images):
    root = images(*(f"JPEGImages/{n}.jpg" for n in "abce"), "SegmentationClass/d.png")
    for name, content in {
        "a": voc(),
        "b": voc(None),
        "c": voc()[:-5],
        "d": voc(filename="d"),
    }.items():
        save(root / f"Annotations/{name}.xml", content)
    packed = pack(root)
    assert packed.objects == {"a.jpg": [CAT], "b.jpg": []}
    assert packed.skipped["Annotations/c.xml"].startswith("unreadable annotation")
    assert packed.skipped["Annotations/d.xml"] == "image not found"  # its mask is no picture
    assert packed.report.passed_over == {"images with no annotation file": 1}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_voc_encodings(pack, images, encoding):
    root, declaration = images("a.jpg"), f'<?xml version="1.0" encoding="{encoding}"?>\r\n'
    save(root / "a.xml", (declaration + voc("猫 & co")).encode(encoding))
    assert pack(root).classes == ["background", "猫 & co"]


def test_each_year_of_a_devkit_has_its_own_image_sets(pack, images):
    root = images("VOC2007/JPEGImages/a.jpg", "VOC2012/JPEGImages/b.jpg")
    for year, name, split in [("VOC2007", "a", "test"), ("VOC2012", "b", "trainval")]:
        save(root / year / f"Annotations/{name}.xml", voc())
        save(root / year / f"ImageSets/Main/{split}.txt", f"{name}\r\n")
    assert pack(root).splits == {"a.jpg": "test", "b.jpg": "train"}


def test_voc_takes_no_image_from_another_split(pack, images):
    root = images("train/a.jpg", "test/b.jpg")
    for name in ("train/a", "train/b", "test/b"):
        save(root / f"{name}.xml", voc(filename="b.jpg"))
    assert pack(root).skipped == {"train/b.xml": "image not found"}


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


@pytest.mark.parametrize(
    ("settings", "name", "line"),
    [
        ("", "a.txt", YOLO_CAT),
        ("", "a.TXT", "\ufeff" + YOLO_CAT.replace(".", ",") + "\r\n"),
        ("", "a.txt", "0 0.125 0.25 0.375 0.25 0.375 0.75"),
        ("kpt_shape: [1, 2]", "a.txt", YOLO_CAT + " 0.9 0.9"),
    ],
)
def test_yolo(pack, images, settings, name, line):
    root = images("images/train/a.png", "images/val/b.png")
    config = 'path: "C:\\sets\\new"\ntrain: images/train\nval: images/val\nnames: [cat, no]\n'
    save(root / "data.yaml", config + settings)
    save(root / "labels/train" / name, line)
    save(root / "labels/train/gone.txt", line)
    packed = pack(root)
    assert packed.objects == {"images/train/a.png": [CAT], "images/val/b.png": []}
    assert packed.classes == ["background", "cat", "no"]
    assert packed.splits["images/val/b.png"] == "val"
    assert packed.report.passed_over == {"label files with no image": 1}


def test_yolo_without_a_config(pack, images):
    root = images("a.png", "b.png")
    for name, text in {"a": YOLO_CAT, "b": "3" + YOLO_CAT[1:], "classes": "cat"}.items():
        save(root / f"{name}.txt", text)
    packed = pack(root)
    assert packed.objects == {"a.png": [CAT]}
    assert "line 1 has class 3" in packed.skipped["b.txt"]


def test_yolo_without_any_label_file_is_refused(pack, images):
    with pytest.raises(tfreel.DataError, match="has a label file"):
        pack(save(images("images/a.png") / "data.yaml", "train: images\nnames: [cat]"))


@pytest.mark.parametrize(
    "text",
    [
        "filename,class,xmin,ymin,xmax,ymax\n-,-,px,px,px,px\na.png,cat,4,6,12,18\nb.png,,,,,",
        "image;label;x;y;w;h\r\na;cat;4,0;6;8;12\r\nb;;;;;",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.125,0.375,0.25,0.75\nb",
    ],
)
def test_a_table_of_boxes(pack, images, text):
    path = save(images("a.png", "b.png") / "boxes.csv", text)
    assert pack(path).objects == {"a.png": [CAT], "b.png": []}


@pytest.mark.parametrize(
    ("image", "mask"),
    [("images/{}.jpg", "masks/{}.png"), ("{}.png", "{}_mask.png"), ("{}.jpg", "{}.png"),
     ("images/{}/0.jpg", "masks/{}/0.png")],
)  # fmt: skip
def test_masks_are_paired_by_name(pack, images, image, mask):
    root = images(*map(image.format, "abc"))
    for value, name in enumerate("ab", 1):
        save(root / mask.format(name), index_mask(value))
    packed = pack(root, masks=root / "masks" if "/" in mask else root)
    found = {name: np.unique(mask).tolist() for name, mask in packed.column("mask").items()}
    assert found == {image.format("a"): [0, 1], image.format("b"): [0, 2]}
    assert list(packed.skipped) == [image.format("c")]


def test_a_table_of_colours_names_the_mask_classes(pack, images):
    root = images("images/a.jpg")
    save(root / "masks/a.png", index_mask(1) * np.uint8([9, 8, 7]))
    save(root / "class_dict.csv", "name,r,g,b\nsky,9,8,7\nroad,0,0,0\n")
    packed = pack(root / "images", masks=root / "masks")
    assert packed.classes == ["sky", "road"]
    assert np.array_equal(packed.records["a.jpg"]["mask"], 1 - index_mask(1)[..., 0])


@pytest.mark.parametrize(
    ("name", "kind", "written"),
    [
        ("coco-dali-pixelwise", "coco", 6),
        ("coco-dali-pixelwise/file_list.txt", "list", 6),
        ("coco-datumaro", "coco", 2),
        ("lists/imagenet-txt-datumaro", "list", 2),
        ("voc-datumaro", "voc", 2),
        ("voc-raccoon", "voc", 7),
        ("voc-raccoon/annotations", "voc", 7),
        ("yolo-datumaro-darknet", "yolo", 1),
        ("yolo-datumaro-roboflow", "yolo", 3),
    ],
)
def test_annotations_that_others_wrote(pack, real_data, name, kind, written):
    report = pack(real_data / "annotations" / name).report
    assert (report.kind, report.written) == (kind, written)


def test_the_raccoons_have_the_same_boxes_in_xml_and_csv(pack, real_data):
    root = real_data / "annotations"
    listed = pack(root / "lists/raccoon-boxes.csv", images=root / "voc-raccoon/images").objects
    assert listed["raccoon-5.jpg"] == [("raccoon", 3, 3, 260, 179)]
    assert listed.items() <= pack(root / "voc-raccoon").objects.items()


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


def test_boxes_that_cvat_turned(pack, images):
    root, turned = images("a.png", "b.png"), [("cat", 2, 8, 14, 16)]
    assert pack(save(root / "a.json", coco(attributes={"rotation": 90}))).objects["a.png"] == turned
    angle = (
        "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes>"
    )
    xml = voc().replace("</object>", angle + "</object>")
    assert pack(save(root / "a.xml", xml)).objects["a.png"] == turned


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


def test_voc_names_may_end_in_a_digit_beside_previews(pack, images):
    names = ["frame 0", "frame 1"]
    root = images(
        *(f"{f}/{n}.jpg" for f in ("JPEGImages", "AnnotationsVisualization") for n in names)
    )
    for name in names:
        save(root / f"Annotations/{name}.xml", voc())
    save(root / "ImageSets/Main/val.txt", "\n".join(names))
    packed = pack(root)
    assert packed.splits == {"frame 0.jpg": "val", "frame 1.jpg": "val"}
    stored = tfreel.open(packed.report.destination).column("image/key/sha256")
    photos = (root / f"JPEGImages/{name}.jpg" for name in names)
    assert set(stored) == {hashlib.sha256(path.read_bytes()).hexdigest() for path in photos}


@pytest.mark.parametrize(
    "stated",
    ["val: ../other/images/val", "Validation: {root}/other/images/val", "val: ../other/val.txt",
     'val: "..\\other\\images\\val"'],
)  # fmt: skip
def test_yolo_paths_resolve_as_in_ultralytics(pack, images, stated):
    root = images("own/images/train/a.png", "own/images/val/a.png", "other/images/val/a.png")
    for number, folder in enumerate(["own/labels/train", "own/labels/val", "other/labels/val"]):
        save(root / folder / "a.txt", f"{number}{YOLO_CAT[1:]}")
    save(root / "other/val.txt", "./images/val/a.png\n")
    settings = f"train: images/train\n{stated.format(root=root)}\nNames: [crane, dog, crane]"
    packed = pack(save(root / "own/data.yaml", settings))
    found = {packed.splits[name]: own[0][0] for name, own in packed.objects.items()}
    assert found == {"train": "crane", "val": "crane (2)"}


def test_yolo_poses_without_a_shape(pack, images):
    root = images("a.png")
    save(root / "a.txt", YOLO_CAT + " 0.2 0.4 2 0.3 0.6 1")
    assert pack(root).objects == {"a.png": [("0", *CAT[1:])]}
    save(root / "a.txt", (YOLO_CAT + " 0.2 0.4 0.3 0.6\n") * 10)
    with pytest.raises(tfreel.UsageError, match=r"kpt_shape: \[2, 2\]"):
        pack(root)


POLYGONS = {
    "no leading zeros": "0 .1 .1 .5 .1 .6 .6 .2 .7",
    "just outside": "0 0.1 0.1 0.5 0.1 0.6 0.6 0.2 -0.001",
    "Java's exponent": "0 0.1 0.1 0.5 0.1 0.6 0.6 0.2 7.0E-4",
    "np.savetxt": " ".join(f"{v:.18e}" for v in (0, 0.1, 0.1, 0.5, 0.1, 0.6, 0.6, 0.2, 0.7)),
}


@pytest.mark.parametrize(
    ("row", "has_config"),
    [
        *(pytest.param(row, has, id=name) for name, row in POLYGONS.items() for has in (0, 1)),
        ("0, 0.1, 0.1, 0.5, 0.1, 0.6, 0.6, 0.2, 0.7", True),
        ("0,0.1,0.1,0.5,0.1,0.6,0.6,0.2,0.7", True),
    ],
)
def test_yolo_polygons_however_their_numbers_are_written(pack, images, row, has_config):
    def packed(text):
        save(root / "labels/a.txt", text)
        return pack(root)

    root = images("images/a.png")
    if has_config:
        save(root / "data.yaml", "train: images\nnames: [cat]\n")
    plain = packed("0" + "".join(f" {float(v):f}" for v in row.replace(",", " ").split()[1:]))
    found = packed(row)
    assert found.objects == plain.objects
    assert "masks" in found.report.roles


def test_yolo_oriented_boxes_are_called_so(pack, images):
    root = images("a.png")
    save(root / "a.txt", "0 0.5 0.1 0.9 0.5 0.5 0.9 0.1 0.5")
    assert "oriented boxes" in pack(root).notes
