"""Pascal VOC."""

import hashlib

import pytest
from annotated import CAT, coco, voc
from support import save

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


def test_the_raccoons_have_the_same_boxes_in_xml_and_csv(pack, real_data):
    root = real_data / "annotations"
    listed = pack(root / "lists/raccoon-boxes.csv", images=root / "voc-raccoon/images").objects
    assert listed["raccoon-5.jpg"] == [("raccoon", 3, 3, 260, 179)]
    assert listed.items() <= pack(root / "voc-raccoon").objects.items()


def test_boxes_that_cvat_turned(pack, images):
    root, turned = images("a.png", "b.png"), [("cat", 2, 8, 14, 16)]
    assert pack(save(root / "a.json", coco(attributes={"rotation": 90}))).objects["a.png"] == turned
    angle = (
        "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes>"
    )
    xml = voc().replace("</object>", angle + "</object>")
    assert pack(save(root / "a.xml", xml)).objects["a.png"] == turned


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
