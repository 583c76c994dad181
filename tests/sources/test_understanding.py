"""A reading explains all that it saw, or says what it does not."""

import json

import numpy as np
import pytest
from annotated import CAT, YOLO_CAT, coco, index_mask, voc
from support import contents, picture, run_cli, save

import tfreel

KITTI = "Car 0.00 0 -1.58 4 6 12 18 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"
CREATEML = [{"image": "a.png", "annotations": [{"label": "cat", "coordinates": {"x": 8}}]}]


def test_a_stray_file_does_not_choose_the_format(pack, images):
    root = images("images/a.png")
    save(root / "labels/a.txt", YOLO_CAT)
    save(root / "classes.txt", "cat")
    save(root / "notes.json", json.dumps({"categories": [{"id": 0, "name": "cat"}]}))
    assert pack(root).objects == {"images/a.png": [CAT]}


def test_one_annotation_does_not_outweigh_class_folders(pack, images):
    root = images(*(f"{name}/{n}.png" for name in ("cat", "dog") for n in range(4)))
    save(root / "cat/0.xml", voc(filename="0"))
    packed = pack(root)
    assert (packed.report.written, packed.classes) == (8, ["cat", "dog"])
    assert "cat/0.xml; --from voc" in packed.notes


def test_the_runner_up_is_named(pack, images):
    root = images("a.png", "b.png")
    save(root / "instances.json", coco())
    save(root / "a.xml", voc())
    assert "a.xml; --from voc" in pack(root).notes
    assert pack(root, kind="voc").objects == {"a.png": [CAT]}


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("labels.xlsx", b"PK\x03\x04", "Save it as CSV"),
        ("imagelabels.mat", b"MATLAB 5.0", "Save it as .npz"),
        ("first.txt", "3", "name it as the source"),
        ("map.json", '{"cat": ["first.png"]}', "name it as the source"),
        ("deep/er/still/all.csv", "id,label\nfirst,cat\n", "name it as the source"),
    ],
)
def test_labels_that_were_not_used_stop_a_pack_without_any(pack, images, name, content, advice):
    root = images("first.png", "second.png")
    save(root / name, content)
    with pytest.raises(tfreel.UsageError, match=f"{name}; .*{advice}.*--no-labels"):
        pack(root)
    assert pack(root, no_labels=True).report.written == 2


def test_notes_are_no_labels(pack, images):
    root = images("a.png", "b.png")
    for name in ("README.txt", "notes.txt", "settings.json"):
        save(root / name, '"taken in May"')
    assert pack(root).notes == ""


@pytest.mark.parametrize(
    ("name", "content", "called"),
    [
        ("label_2/a.txt", KITTI, "KITTI"),
        ("_annotations.createml.json", json.dumps(CREATEML), "CreateML"),
        ("labelTxt/a.txt", "gsd:0.1\n4 6 12 6 12 18 4 18 plane 0\n", "oriented boxes"),
        ("gt_a.txt", "0,6,12,6,12,18,0,18,###\n", "ICDAR"),
        ("gt/gt.txt", "1,1,4,6,8,12,1,7,0.8\n", "MOT"),
        ("a.xml", voc().replace("bndbox", "robndbox"), "oriented boxes"),
        ("a.txt", "cat 4 6 12 18\n", "a class name and a box"),
    ],
)
def test_a_format_that_is_not_read_is_called_by_its_name(pack, images, name, content, called):
    root = images("a.png")
    save(root / name, content)
    with pytest.raises(tfreel.UsageError, match=called):
        pack(root)
    assert pack(root, no_labels=True).report.roles == {"image": "image"}


@pytest.mark.parametrize(
    ("cells", "sign"),
    [
        (["1.5 2.5 3.5", "4.5 5.5 6.5"], "coordinates"),
        (['{"a": 1}', '{"a": 2}'], "JSON"),
        (["a cat sits on a mat", "two dogs run in a park"], "sentences"),
        (["train", "test"], "splits"),
        (["x.gif", "y.gif"], "file names"),
    ],
)
def test_odd_class_names_are_refused_unless_they_were_asked_for(pack, images, cells, sign):
    path = images("a.png", "b.png") / "list.tsv"
    save(path, "image\tlabel\na.png\t{}\nb.png\t{}\n".format(*cells))
    with pytest.raises(tfreel.UsageError, match=f"look like {sign}"):
        pack(path)
    assert sorted(pack(path, label_column="label").classes) == sorted(cells)


def test_boxes_that_are_all_specks_are_refused(pack, images):
    path = save(images("a.png", "b.png") / "a.json", coco(bbox=[4, 6, 0.25, 0.5]))
    with pytest.raises(tfreel.DataError, match="smaller than a pixel"):
        pack(path)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{s}/{n}_jpg.rf.0a.jpg", "{s}/{n}_jpg.rf.0a_mask.png"),
        ("{s}/images/{n}.png", "{s}/masks/{n}.png"),
        ("images/{s}/{n}.jpg", "annotations/{s}/{n}.png"),
        ("{s}/{n}.jpg", "{s}/{n}.png"),
        ("{s}/{n}.png", "{s}_labels/{n}_L.png"),
        ("{s}/case{n}/images/a.png", "{s}/case{n}/masks/a.png"),
        ("leftImg8bit/{s}/ulm/{n}_leftImg8bit.png", "gtFine/{s}/ulm/{n}_gtFine_labelIds.png"),
    ],
)
def test_masks_are_found_without_being_named(pack, images, photo, mask):
    places = [{"s": split, "n": n} for split in ("train", "val") for n in range(2)]
    root = images(*(photo.format(**place) for place in places))
    for value, place in enumerate(places, 1):
        save(root / mask.format(**place), index_mask(value))
    packed = pack(root)
    found = {name: (packed.splits[name], m.max()) for name, m in packed.column("mask").items()}
    assert found == {photo.format(**p): (p["s"], value) for value, p in enumerate(places, 1)}


def test_a_mask_of_another_split_never_stands_in(pack, images):
    root = images("train/images/a.jpg", "train/images/b.jpg", "val/images/a.jpg")
    for name in ("train/masks/b.png", "val/masks/a.png"):
        save(root / name, index_mask(1))
    assert list(pack(root).skipped) == ["train/images/a.jpg"]


def test_voc_folders_of_masks_without_xml(pack, images):
    root = images(*(f"{f}/{n}.jpg" for f in ("JPEGImages", "ClassVisualization") for n in "ab"))
    for value, (name, split) in enumerate([("a", "train"), ("b", "val")], 1):
        save(root / f"SegmentationClass/{name}.png", index_mask(value))
        save(root / f"SegmentationObject/{name}.png", index_mask(9))
        save(root / f"ImageSets/Segmentation/{split}.txt", name)
    save(root / "class_names.txt", "_background_\ncat\ndog\n")
    packed = pack(root)
    assert packed.splits == {"JPEGImages/a.jpg": "train", "JPEGImages/b.jpg": "val"}
    assert packed.classes[packed.records["JPEGImages/b.jpg"]["mask"].max()] == "dog"


@pytest.mark.parametrize(
    ("mask", "cause"),
    [("B/a.png", "look like masks"), ("masks/a.jpg", "as JPEG"), ("masks/7f.png", "same name")],
)
def test_masks_that_cannot_be_read_are_not_packed_as_photos(pack, images, mask, cause):
    root = images("A/a.jpg")
    save(root / mask, index_mask(255))
    with pytest.raises(tfreel.UsageError, match=f"{cause}.*--from folders"):
        pack(root)
    assert pack(root, kind="folders").report.written == 2


def test_photos_of_people_in_masks_are_a_class(pack, images):
    assert pack(images("mask/1.png", "face/1.png")).classes == ["face", "mask"]


@pytest.mark.parametrize(
    "pattern",
    ["pets_{s}/{c}", "{S}Set/{c}", "{S}ing Data/{c}", "{zh}/{c}", "{c}_{s}", "{c}/{s}"],
)
def test_split_folders_under_other_names(pack, images, pattern):
    wanted = {
        pattern.format(s=s, S=s.title(), zh=zh, c=c) + "/1.png": (s, c)
        for s, zh in (("train", "训练集"), ("test", "測試集"))
        for c in ("cat", "dog")
    }
    packed = pack(images(*wanted))
    assert {name: (packed.splits[name], packed.labels[name]) for name in wanted} == wanted


def test_a_dry_run_says_the_same_and_writes_nothing(images, tmp_path_factory):
    root, out = images("cat/1.png", "dog/1.png"), tmp_path_factory.mktemp("out")
    save(root / "dog/2.png", b"broken")
    before = contents(root)
    dry = tfreel.pack(root, out / "pets", dry_run=True).to_dict()
    said = run_cli("pack", root, out / "pets", "--dry-run").stdout
    assert (list(out.iterdir()), contents(root)) == ([], before)
    assert "Would pack 2 records" in said
    assert "dog/2.png" in said
    real = tfreel.pack(root, out / "pets").to_dict()
    assert dry | {"dry_run": False, "skipped_file": real["skipped_file"]} == real


def test_several_sources_merge_their_classes_by_name(pack, tmp_path):
    for seed, (name, classes) in enumerate([("train", "cat\ndog"), ("val", "dog\nfox")]):
        save(tmp_path / name / f"{name}.png", picture(seed))
        save(tmp_path / name / f"{name}.txt", YOLO_CAT)
        save(tmp_path / name / "classes.txt", classes)
    for source in ([tmp_path / "train", tmp_path / "val"], tmp_path / "*"):
        packed = pack(source)
        assert packed.objects == {"train.png": [CAT], "val.png": [("dog", *CAT[1:])]}
        assert packed.splits == {"train.png": "train", "val.png": "val"}
        assert np.array_equal(packed.records["val.png"]["image"], picture(1))
    save(tmp_path / "plain/a.png", picture())
    with pytest.raises(tfreel.UsageError, match="differ in their boxes"):
        pack([tmp_path / "train", tmp_path / "plain"])
