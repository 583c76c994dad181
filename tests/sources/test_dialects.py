"""What particular tools and public datasets write, within the formats that tfreel reads."""

import io
import json
import tarfile

import pytest
from annotated import CAT, YOLO_CAT, coco, index_mask, voc
from support import encoded, picture, save

import tfreel


@pytest.mark.parametrize(
    "text",
    [
        '{\n"0": "owl",\n"1": "bat"\n}',
        '{\n"owl": 0,\n"bat": 1\n}',
        "My classes,\nid,name\n0,owl\n1,bat\n,\n",
        "# by number\n1.0 bat\n0.0 owl",
        "['owl', 'bat']",
    ],
)
def test_files_of_classes(pack, images, text):
    root = images("images/a.png")
    save(root / "labels/a.txt", "1" + YOLO_CAT[1:])
    save(root / "classes.txt", text)
    packed = pack(root)
    assert (packed.classes[1:], packed.objects["images/a.png"][0][0]) == (["owl", "bat"], "bat")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('{"a.png": "cat", "b.png": "dog"}', ["cat", "dog"]),
        ('{"a.png": {"label": "cat"}, "b.png": {"label": "dog"}}', ["cat", "dog"]),
        ("a.png,cat,\nb.png,dog,\n", ["cat", "dog"]),
        ("file,cat,dog\na.png,x,\nb.png,,x\n", ["cat", "dog"]),
        ("file,cat,dog\na.png,Y,N\nb.png,N,Y\n", ["cat", "dog"]),
        ("file,cat,dog\na.png,1.00,0.00\nb.png,0.00,1.00\nTotal,7,9\n", ["cat", "dog"]),
    ],
)
def test_one_label_a_row(pack, images, text, labels):
    path = save(images("a.png", "b.png") / ("list.json" if text[0] == "{" else "list.csv"), text)
    assert pack(path).labels == dict(zip(["a.png", "b.png"], labels, strict=True))


@pytest.mark.parametrize(
    ("column", "both", "one"),
    [
        ("label", "['cat' 'dog']", "['cat']"),
        ("label", "\"('cat', 'dog')\"", "\"('cat',)\""),
        ("Finding Labels", "cat|dog", "cat"),
    ],
)
def test_several_labels_a_row(pack, images, column, both, one):
    path = save(images("a.png", "b.png") / "list.csv", f"id,{column}\na.png,{both}\nb.png,{one}")
    packed = pack(path)
    assert packed.classes == ["cat", "dog"]
    assert [list(own) for _, own in sorted(packed.column("label").items())] == [[0, 1], [0]]


def test_a_column_of_splits_under_any_name(pack, images):
    rows = "id,label,phase\na.png,cat,train\nb.png,dog,test\n"
    packed = pack(save(images("a.png", "b.png") / "list.csv", rows))
    assert packed.splits == {"a.png": "train", "b.png": "test"}


def test_flickr8k_s_numbered_captions(pack, images):
    rows = "a.jpg#0\tA cat sits on the mat .\nb.jpg#0\tA dog runs in the park .\n"
    packed = pack(save(images("a.jpg", "b.jpg") / "tokens.txt", rows))
    assert packed.column("caption")["b.jpg"] == "A dog runs in the park ."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,EncodedPixels\na.png,1 3 30 3\nb.png,5 2 40 2", "coordinates or run lengths"),
        ("id,label,x1,y1,x2,y2,x3,y3,x4,y4\na.png,cat,1,1,9,1,9,9,1,9", "more than two points"),
        ("id,label,cx,cy,w,h,angle\na.png,cat,8,12,8,12,0.3", "call that column rotation"),
        ('id,label,bbox\na.png,cat,"[90,80,70,60]"\nb.png,cat,"[99,80,70,60]"', "--box-format"),
        ("id,label\na.png,0.25 0.75\nb.png,0.5 0.125", "measurements"),
    ],
)
def test_numbers_that_are_no_labels(pack, images, text, message):
    with pytest.raises(tfreel.UsageError, match=message):
        pack(save(images("a.png", "b.png") / "list.csv", text))


@pytest.mark.parametrize(
    "header",
    [
        "startX,startY,endX,endY",
        "Upper left corner X,Upper left corner Y,Lower right corner X,Lower right corner Y",
    ],
)
def test_more_names_of_corners(pack, images, header):
    path = save(images("a.png") / "list.csv", f"file,object_type,{header}\na.png,cat,4,6,12,18")
    assert pack(path).objects == {"a.png": [CAT]}


def test_x_and_y_are_the_centre_if_only_then_the_boxes_fit(pack, images):
    path = save(images("a.png") / "list.csv", "file,label,x,y,w,h" + "\na.png,cat,24,16,16,16" * 12)
    packed = pack(path)
    assert packed.objects["a.png"][0] == ("cat", 16, 8, 32, 24)
    assert "read as centre" in packed.notes


def test_a_source_that_loses_all_of_its_few_boxes_is_refused(images, tmp_path):
    path = save(images("a.png", "b.png") / "instances.json", coco(bbox=[400, 600, 8, 12]))
    with pytest.raises(tfreel.Error, match="boxes dropped"):
        tfreel.pack(path, tmp_path / "out")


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


def test_an_empty_annotation_file_is_no_dataset_without_labels(pack, images):
    save((root := images("a.png", "b.png")) / "instances.json", "")
    with pytest.raises(tfreel.UsageError, match="export it again"):
        pack(root)


@pytest.mark.parametrize(
    ("path", "annotation"), [("{}.txt", lambda _: YOLO_CAT), ("{}.xml", lambda n: voc("cat", n))]
)
def test_lists_of_splits_beside_the_annotations(pack, images, path, annotation):
    root = images("data/a.png", "data/b.png")
    for name, split in (("a", "train"), ("b", "val")):
        save(root / "data" / path.format(name), annotation(name))
        save(root / f"{split}.txt", f"data/{name}.png")
    assert sorted(pack(root).splits.values()) == ["train", "val"]


def test_labelimg_s_folders_each_have_their_own_classes(pack, images):
    root = images("monday/a.png", "tuesday/b.png")
    for folder, name, classes in (("monday", "a", "cat\ndog"), ("tuesday", "b", "dog\ncat")):
        save(root / f"{folder}/{name}.txt", YOLO_CAT)
        save(root / f"{folder}/classes.txt", classes)
    assert [own[0][0] for _, own in sorted(pack(root).objects.items())] == ["cat", "dog"]


def test_yolo_labels_in_a_folder_of_another_name(pack, images):
    root = images("pictures/a.png")
    save(root / "boxes/a.txt", YOLO_CAT)
    save(root / "classes.txt", "cat")
    packed = pack(root)
    assert list(packed.objects.values()) == [[CAT]]
    assert "those in boxes/" in packed.notes


def test_two_yolo_datasets_are_not_read_as_the_first(pack, images):
    root = images("one/images/a.png", "two/images/a.png")
    for name in ("one", "two"):
        save(root / f"{name}/labels/a.txt", YOLO_CAT)
        save(root / f"{name}/data.yaml", f"train: images\nnames: [{name}]")
    with pytest.raises(tfreel.UsageError, match="several datasets"):
        pack(root)


def test_labelme_s_list_of_labels_gives_their_order(pack, images):
    root = images("a.png")
    shape = {"label": "cat", "shape_type": "line", "points": [[12, 6], [4, 18]]}
    save(root / "a.json", json.dumps({"shapes": [shape], "imagePath": "a.png"}))
    save(root / "labels.txt", "__ignore__\n_background_\ndog\ncat")
    packed = pack(root)
    assert (packed.classes, packed.objects) == (["background", "dog", "cat"], {"a.png": [CAT]})
    assert "Lines are stored as the boxes" in packed.notes


def test_a_list_of_photos_and_masks_wins_over_their_folders(pack, images):
    root = images("day/a.png", "night/b.png")
    save(root / "day/a_mask.png", index_mask(1))
    save(root / "night/b_mask.png", index_mask(2))
    save(root / "val.txt", "night/b.png night/b_mask.png")
    save(root / "train.txt", "day/a.png day/a_mask.png")
    packed = pack(root)
    assert packed.splits == {"day/a.png": "train", "night/b.png": "val"}


def tar_of(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            data = encoded(picture(content)) if isinstance(content, int) else content.encode()
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("suffix", ["cls", "txt", "label.txt"])
def test_a_shard_whose_files_are_in_any_order(pack, tmp_path, suffix):
    members = [("a.png", 0), ("b.png", 1), (f"b.{suffix}", "1"), (f"a.{suffix}", "0")]
    packed = pack(tar_of(tmp_path / "000000.tar", members), kind="webdataset")
    assert sorted(packed.labels.items()) == [("a.png", "0"), ("b.png", "1")]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.png", 0), ("a.txt", YOLO_CAT)], "--from yolo"),
        ([("cat/a.png", 0), ("dog/b.png", 1)], "--from folders"),
    ],
)
def test_numbered_tars_that_are_no_shards(pack, tmp_path, members, message):
    for n in range(2):
        tar_of(tmp_path / f"{n:06}.tar", [(name.replace(".", f"{n}."), v) for name, v in members])
    with pytest.raises(tfreel.UsageError, match=message):
        pack(tmp_path)


def test_class_folders_that_a_shell_expanded(pack, images):
    root = images("cat/a.png", "dog/b.png")
    with pytest.raises(tfreel.UsageError, match="are classes, name"):
        pack([root / "cat", root / "dog"])
    assert pack([root / "cat", root / "dog"], no_labels=True).report.written == 2


def test_lists_in_split_folders_as_several_sources(pack, images):
    root = images("train/a.png", "val/b.png")
    lists = [
        save(root / f"{s}/all.csv", f"id,label\n{n}.png,cat")
        for s, n in (("train", "a"), ("val", "b"))
    ]
    assert pack(lists).splits == {"a.png": "train", "b.png": "val"}


def test_classes_that_look_like_something_else(pack, images):
    column, first, second = "age", "(25, 32)", "(0, 2)"
    rows = f'id,{column}\na.png,"{first}"\nb.png,"{second}"'
    packed = pack(save(images("a.png", "b.png") / "list.csv", rows))
    assert packed.labels == {"a.png": first, "b.png": second}


@pytest.mark.parametrize(
    ("column", "cell"),
    [("landmark_ids", "1 2"), ("checkboxes", "1 2"), ("labels", "[1,1,2,2]"), ("tags", "(1, 2)")],
)
def test_numbered_tags_are_no_coordinates(pack, images, column, cell):
    packed = pack(save(images("a.png") / "list.csv", f'id,{column}\na.png,"{cell}"'))
    assert (packed.classes, list(packed.column("label")["a.png"])) == (["1", "2"], [0, 1])


@pytest.mark.parametrize(
    ("header", "cells", "name"),
    [
        ("image_type", "rgb", "object"),
        ("shape_type,defect_type", "rect,cat", "cat"),
        ("pose_type,object_class", "side,cat", "cat"),
    ],
)
def test_the_type_of_an_image_or_a_shape_is_no_class(pack, images, header, cells, name):
    path = save(images("a.png") / "list.csv", f"file,x,y,w,h,{header}\na.png,4,6,8,12,{cells}")
    assert pack(path).objects == {"a.png": [(name, *CAT[1:])]}


def test_a_few_boxes_that_overhang_keep_their_corner(pack, images):
    path = save(images("a.png") / "list.csv", "file,label,x,y,w,h" + "\na.png,cat,20,14,14,12" * 3)
    assert pack(path).objects["a.png"][0] == ("cat", 20, 14, 32, 24)


def test_a_damaged_first_box_does_not_make_objects_text(pack, images):
    row = {"file_name": "a.png", "label": "day", "objects": {"bbox": [[None, 6, 8, 12]]}}
    with pytest.raises(tfreel.DataError, match=r"line 1: .* is not a list of boxes"):
        pack(save(images("a.png") / "metadata.jsonl", json.dumps(row)))


@pytest.mark.parametrize("names", [["1 star", "2 stars", "3 stars"], ["1 yuan", "5 jiao", "2 fen"]])
def test_numbers_that_are_part_of_class_names(pack, images, names):
    root = images("images/a.png")
    save(root / "labels/a.txt", "1" + YOLO_CAT[1:])
    save(root / "classes.txt", "\n".join(names))
    packed = pack(root)
    assert (packed.classes[1:], packed.objects["images/a.png"][0][0]) == (names, names[1])


@pytest.mark.parametrize(
    ("folder", "objects"), [("labels/valid", [CAT]), ("predict/val/labels", []), ("old/val", [])]
)
def test_only_labels_beside_the_others_stand_in(pack, images, folder, objects):
    root = images("images/train/a.png", "images/val/b.png")
    save(root / "labels/train/a.txt", YOLO_CAT)
    save(root / folder / "b.txt", YOLO_CAT)
    save(root / "classes.txt", "cat")
    assert pack(root).objects["images/val/b.png"] == objects


def test_a_trainer_s_own_settings_are_not_the_dataset_s(pack, images):
    root = images("images/a.png")
    save(root / "labels/a.txt", YOLO_CAT)
    save(root / "a_model.yaml", "nc: 80")
    save(root / "data.yaml", "names: [cat]")
    save(root / "yolov5/data/coco.yaml", "train: train2017.txt\nnames: [person]")
    assert pack(root).objects == {"images/a.png": [CAT]}


@pytest.mark.parametrize(
    ("suffix", "annotation"), [("txt", lambda _: YOLO_CAT), ("xml", lambda n: voc("cat", n))]
)
def test_split_folders_win_over_lists_that_leave_one_out(pack, images, suffix, annotation):
    splits = {"a": "train", "b": "val", "c": "test"}
    root = images(*(f"{split}/{name}.png" for name, split in splits.items()))
    for name, split in splits.items():
        save(root / f"{split}/{name}.{suffix}", annotation(name))
    save(root / "train.txt", "train/a.png")
    save(root / "val.txt", "val/b.png")
    assert {name[-5]: split for name, split in pack(root).splits.items()} == splits


def test_a_folder_s_shorter_file_of_classes_loses_none(pack, images):
    root = images("train/a.png", "val/b.png")
    for path, classes in (("train/a", "dog\ncat"), ("val/b", "dog")):
        save(root / f"{path}.txt", "1" + YOLO_CAT[1:])
        save((root / path).with_name("classes.txt"), classes)
    assert pack(root).objects == {"train/a.png": [CAT], "val/b.png": [CAT]}


def test_expanded_class_folders_of_which_one_is_called_train(pack, images):
    root = images("bus/a.png", "car/b.png", "train/c.png")
    with pytest.raises(tfreel.UsageError, match="are classes, name"):
        pack(sorted(root.iterdir()))


def test_given_classes_whose_names_begin_with_numbers(pack, images, tmp_path_factory):
    classes = save(tmp_path_factory.mktemp("given") / "classes.txt", "2 cm\n1 mm")
    assert pack(images("1 mm/a.png", "2 cm/b.png"), classes=classes).classes == ["2 cm", "1 mm"]
