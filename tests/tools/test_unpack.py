import json

import numpy as np
import pytest
from support import class_folders, contents, encoded, picture, save, write_records

import tfreel
from tfreel._errors import UsageError


def stored(path, split="all"):
    data = tfreel.open(path, split=split)
    return data.classes, sorted(data.payload(i) for i in range(len(data)))


def again(tmp_path, source, **options):
    """Packs, unpacks and packs again."""
    tfreel.pack(source, tmp_path / "first", **options)
    report = tfreel.unpack(tmp_path / "first", tmp_path / "files")
    assert report.skipped == []
    tfreel.pack(tmp_path / "files", tmp_path / "second", **report.pack_options)
    return [tfreel.open(tmp_path / name, split="all") for name in ("first", "second")]


def test_photos_pack_again_to_the_same_records(tmp_path):
    source = class_folders(tmp_path / "photos", extension="jpg", each=4)
    options = {"split": "train=0.5,val=0.5", "folds": 2, "classes": ["dog", "emu", "cat"]}
    again(tmp_path, source, **options)
    for split in ("train", "val"):
        assert stored(tmp_path / "second", split) == stored(tmp_path / "first", split)
    images = contents(tmp_path / "files/images")
    assert {name.partition("/")[2]: data for name, data in images.items()} == contents(source)


@pytest.mark.parametrize("labels", [["a", "007"], [0.5, 1.5], [["a", "b"], ["b"]], [3, 0]])
def test_arrays_labels_and_fields_come_back(tmp_path, labels):
    rows = [
        {"image": picture(i, channels=1), "label": label, "note": f"00{i}", "point": [i, 2]}
        for i, label in enumerate(labels)
    ]
    first, second = again(tmp_path, rows)
    assert second.classes == first.classes
    for key in ("image", "label", "point", "note"):
        old, new = ({d[i]["note"]: d[i][key] for i in range(2)} for d in (first, second))
        assert all(np.array_equal(old[note], new[note]) for note in ("000", "001")), key


def test_masks_come_back(tmp_path):
    mask = np.arange(24 * 32).reshape(24, 32).astype(np.uint8)
    save(tmp_path / "images/a.jpg", picture())
    save(tmp_path / "masks/a.png", mask)
    _, second = again(tmp_path, tmp_path / "images", masks=tmp_path / "masks")
    assert np.array_equal(second[0]["mask"], mask)
    assert stored(tmp_path / "second") == stored(tmp_path / "first")


def test_boxes_become_coco(tmp_path):
    save(tmp_path / "source/a.jpg", picture())
    save(tmp_path / "source/b.jpg", picture(1))
    box = {"image_id": 7, "bbox": [2, 3, 10, 8], "area": 40, "iscrowd": 1, "id": 1}
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 9, "file_name": "b.jpg"}],
        "annotations": [box | {"category_id": 2, "segmentation": [[2, 3, 12, 3, 12, 11]]}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    source = save(tmp_path / "source/instances.json", json.dumps(content))
    first, second = again(tmp_path, source)
    written = json.loads((tmp_path / "files/annotations/instances_train.json").read_text())
    assert written["categories"] == content["categories"]
    assert (box | {"category_id": 2}).items() <= written["annotations"][0].items()
    assert sorted((i["id"], i["height"]) for i in written["images"]) == [(7, 24), (9, 24)]
    old, new = ({d[i]["image/source_id"]: d[i] for i in range(2)} for d in (first, second))
    for key in ("image", "boxes", "box_labels", "image/object/mask"):
        assert all(np.array_equal(old[n][key], new[n][key]) for n in "79"), key


def test_all_that_is_known_of_a_box_is_written(tmp_path):
    row = {f"image/object/bbox/{side}": [0.5] for side in ("xmax", "ymax")}
    row |= {f"image/object/bbox/{side}": [0.25] for side in ("xmin", "ymin")}
    row |= {"image/encoded": encoded(picture()), "image/object/class/label": [1]}
    row |= {"image/object/view": ["Left"], "image/object/category_id": [18]}
    tfreel.unpack(write_records(tmp_path / "a.tfrecord", [row]), tmp_path / "out")
    [box] = json.loads((tmp_path / "out/annotations/instances_train.json").read_text())[
        "annotations"
    ]
    assert (box["bbox"], box["category_id"]) == ([8, 6, 8, 6], 1)
    assert (box["view"], box["source_category_id"]) == ("Left", 18)


def test_a_class_zero_that_is_in_use_stays_a_class(tmp_path):
    rows = [{"image/encoded": encoded(picture(n)), "image/class/label": n} for n in (0, 1)]
    _, second = again(tmp_path, write_records(tmp_path / "a.tfrecord", rows))
    assert (second.classes, sorted(second.column("label"))) == (["0", "1"], [0, 1])


def test_any_name_stays_inside_the_folder_and_gets_its_own_file(tmp_path):
    names = ["../../up.png", str(tmp_path / "root.png"), "C:\\x\\..\\y.png", "", ".", "con.png"]
    names += ["a.png", "A.PNG", "a.png", "a~2.png", "a.png/b.png", "x" * 999, "n\tl\n", "d/" * 999]
    names += [".hidden.png", "wrong.jpg", "é" * 300]
    rows = [{"image": encoded(picture(i)), "filename": name} for i, name in enumerate(names)]
    source, dest = write_records(tmp_path / "a.tfrecord", rows), tmp_path / "deep/er/out"
    assert tfreel.unpack(source, dest).written == len(names)
    assert len(contents(tmp_path)) == len(contents(dest)) + 1
    listed = [json.loads(line) for line in (dest / "list.jsonl").read_bytes().splitlines()]
    assert [(dest / row["image"]).read_bytes() for row in listed] == [r["image"] for r in rows]
    assert tfreel.pack(dest, tmp_path / "again").written == len(names)


def test_a_field_named_like_a_column_of_the_list_is_kept(tmp_path):
    rows = [{"img": encoded(picture()), "split": "mine", "mask": 3, "filename": b"\0"}]
    tfreel.unpack(write_records(tmp_path / "a.tfrecord", rows), tmp_path / "out")
    row = json.loads((tmp_path / "out/list.jsonl").read_text())
    assert (row["split"], row["source_split"], row["source_mask"]) == ("train", "mine", 3)


def test_a_folder_with_files_is_refused(tmp_path):
    source = write_records(tmp_path / "a.tfrecord", [{"image": encoded(picture())}])
    save(tmp_path / "out/mine.txt", "mine")
    with pytest.raises(UsageError, match="not empty"):
        tfreel.unpack(source, tmp_path / "out")
    assert contents(tmp_path / "out") == {"mine.txt": b"mine"}
