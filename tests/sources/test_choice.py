"""How a format is chosen, and what is refused."""

import json

import pytest
from annotated import CAT, YOLO_CAT, coco, voc
from support import contents, run_cli, save

import tfreel

KITTI = "Car 0.00 0 -1.58 4 6 12 18 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"


CREATEML = [{"image": "a.png", "annotations": [{"label": "cat", "coordinates": {"x": 8}}]}]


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


def test_a_source_that_loses_all_of_its_few_boxes_is_refused(images, tmp_path):
    path = save(images("a.png", "b.png") / "instances.json", coco(bbox=[400, 600, 8, 12]))
    with pytest.raises(tfreel.Error, match="boxes dropped"):
        tfreel.pack(path, tmp_path / "out")


def test_an_empty_annotation_file_is_no_dataset_without_labels(pack, images):
    save((root := images("a.png", "b.png")) / "instances.json", "")
    with pytest.raises(tfreel.UsageError, match="export it again"):
        pack(root)


def test_two_yolo_datasets_are_not_read_as_the_first(pack, images):
    root = images("one/images/a.png", "two/images/a.png")
    for name in ("one", "two"):
        save(root / f"{name}/labels/a.txt", YOLO_CAT)
        save(root / f"{name}/data.yaml", f"train: images\nnames: [{name}]")
    with pytest.raises(tfreel.UsageError, match="several datasets"):
        pack(root)


def test_classes_that_look_like_something_else(pack, images):
    column, first, second = "age", "(25, 32)", "(0, 2)"
    rows = f'id,{column}\na.png,"{first}"\nb.png,"{second}"'
    packed = pack(save(images("a.png", "b.png") / "list.csv", rows))
    assert packed.labels == {"a.png": first, "b.png": second}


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
