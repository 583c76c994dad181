"""Layouts and lists as strangers have published them."""

import json
import zlib

import numpy as np
import pytest
from PIL import Image

import tfreel
from tfreel import transforms as T


def scene(seed, width=96, height=64):
    """A smooth picture that differs with the seed and has a photo's many colours."""
    coarse = np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (6, 8, 3))
    return Image.fromarray(coarse.astype(np.uint8)).resize((width, height), Image.BICUBIC)


def patch(value, width=96, height=64):
    pixels = np.zeros((height, width), np.uint8)
    pixels[height // 4 : height // 2, width // 8 : width // 2] = value
    return Image.fromarray(pixels)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or scene("/".join(path.parts[-3:]))).save(path, **options)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def pictures(sample):
    return [value for value in sample.values() if getattr(value, "ndim", 0) >= 2]


def name_of(sample):
    return sample["filename" if "filename" in sample else "image/filename"]


def objects_of(data, sample):
    names = [data.classes[label] for label in sample["box_labels"]]
    return sorted(zip(names, np.round(sample["boxes"]).tolist(), strict=True))


def first_batch(data, steps, **options):
    return next(iter(tfreel.Loader(data, 2, transform=steps, **options)))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFREEL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def pack(tmp_path):
    """Packs in the source's order. Gives the records and the report."""

    def run(source, **options):
        report = tfreel.pack(source, tmp_path / "out", shuffle=False, **options)
        return tfreel.open(tmp_path / "out", split="all"), report

    return run


def sizes(report):
    return {name: split["records"] for name, split in report.splits.items()}


def test_folders_of_large_and_small_versions_are_not_classes(src, pack):
    for name in ("bay", "cliff", "dune", "fjord", "marsh", "reef"):
        save(src / f"HR/{name}.png", scene(name))
        save(src / f"LR/{name}.png", scene(name).resize((24, 16)))
    data, _ = pack(src)
    assert (len(data), len(pictures(data[0]))) == (6, 2)


def test_list_that_pairs_two_folders_wins_over_the_folders(src, pack):
    for n in range(6):
        save(src / f"cam_a/{n:04}.png")
        save(src / f"cam_b/{n:04}.png")
    write(src / "frames.txt", "".join(f"cam_a/{n:04}.png cam_b/{n:04}.png\n" for n in range(6)))
    data, _ = pack(src)
    assert (len(data), len(pictures(data[0]))) == (6, 2)


def test_missing_test_image_is_not_replaced_by_a_training_image(src, pack):
    for n in range(1, 13):
        save(src / f"train/Image_{n}.jpg")
        if n != 3:
            save(src / f"test/Image_{n}.jpg")
    for split in ("train", "test"):
        rows = "".join(f"Image_{n}.jpg,{('fog', 'sun')[n % 2]}\n" for n in range(1, 13))
        write(src / f"{split}.csv", "filename,label\n" + rows)
    _, report = pack(src)
    assert (sizes(report), len(report.skipped)) == ({"train": 12, "test": 11}, 1)


def test_list_of_a_split_looks_in_the_folder_of_that_split(src, pack):
    for split in ("training", "test"):
        for n in range(8):
            save(src / f"{split}/{n}.jpg")
        rows = "".join(f"{n}.jpg,{('fog', 'sun')[n % 2]}\n" for n in range(8))
        write(src / f"{split}_labels.csv", "filename,label\n" + rows)
    _, report = pack(src)
    assert sorted(sizes(report).values()) == [8, 8]


def test_sound_part_does_not_get_the_mask_of_a_faulty_one(src, pack):
    for n in range(5):
        for folder in ("train/good", "test/good", "test/scratch"):
            save(src / f"{folder}/{n:03}.png")
        save(src / f"ground_truth/scratch/{n:03}_mask.png", patch(255))
    data, _ = pack(src, optional="mask")
    assert {name_of(s).split("/")[1] for s in data if s["mask"] is not None} == {"scratch"}
    with pytest.raises(tfreel.DataError, match=r"all of test/good\. --optional"):
        pack(src, overwrite=True)


def test_masks_whose_names_end_differently_are_paired_by_their_number(src, pack):
    for n in range(21, 29):
        save(src / f"images/{n}_fundus.png")
        save(src / f"expert/{n}_expert1.png", patch(n - 20))
    data, _ = pack(src / "images", masks=src / "expert")
    assert {name_of(s)[:2]: s["mask"].max() for s in data} == {
        str(n): n - 20 for n in range(21, 29)
    }


def test_masks_are_found_beside_a_larger_folder_of_other_pictures(src, pack):
    for n in range(4):
        save(src / f"image/{n}.png")
        save(src / f"label/{n}.png", patch(1))
    for n in range(16):
        save(src / f"aug/output_{n}_{n * 7919}.png")
    with pytest.raises(tfreel.UsageError, match=r"16 of them[\s\S]*mask=label/"):
        pack(src)


def test_columns_of_x_and_y_are_keypoints(src, pack):
    header = "image,left_eye_x,left_eye_y,right_eye_x,right_eye_y,nose_x,nose_y\n"
    for n in range(4):
        save(src / f"{n}.jpg")
    write(
        src / "points.csv", header + "".join(f"{n}.jpg,60,20,30,20,46,{36 + n}\n" for n in range(4))
    )
    data, _ = pack(src / "points.csv")
    batch = first_batch(data, [T.Resize((32, 48))], fields=["image", "keypoints"])
    assert np.allclose(batch["keypoints"][0].reshape(3, 3)[:, :2], [[30, 10], [15, 10], [23, 18]])


def test_text_that_is_new_on_every_row_is_not_a_class(src, pack):
    plates = [f"K{n * 37 % 100:02}XR{n * 53 % 1000:03}" for n in range(40)]
    for n in range(40):
        save(src / f"crops/{n}.jpg")
    write(src / "gt.txt", "".join(f"crops/{n}.jpg {plate}\n" for n, plate in enumerate(plates)))
    data, _ = pack(src / "gt.txt")
    assert (data.classes, [s["caption"] for s in data]) == (None, plates)


def test_flags_of_an_image_take_no_numbers_among_the_classes_of_boxes(src, pack):
    for n, (flag, label) in enumerate([("day", "kite"), ("night", "sail")] * 2):
        save(src / f"{n}.jpg")
        shape = {"label": label, "points": [[5, 5], [40, 30]], "shape_type": "rectangle"}
        flags = {name: name == flag for name in ("day", "night")}
        content = {"flags": flags, "shapes": [shape], "imagePath": f"{n}.jpg", "imageData": None}
        write(src / f"{n}.json", content | {"imageHeight": 64, "imageWidth": 96})
    data, _ = pack(src)
    assert {int(sample["box_labels"][0]) for sample in data} == {1, 2}


def test_list_of_bare_names_with_several_numbers_between_spaces(src, pack):
    for n in range(6):
        save(src / f"images/bird_{n}.jpg")
    write(src / "list.txt", "".join(f"bird_{n} {n % 3 + 1} 1 {n}\n" for n in range(6)))
    data, _ = pack(src / "list.txt", images=src / "images", label_column="2")
    assert [name_of(sample) for sample in data] == [f"bird_{n}.jpg" for n in range(6)]


def test_row_with_several_boxes_between_commas(src, pack):
    for n in range(6):
        save(src / f"{n}.jpg")
    rows = (f"{n}.jpg,10,12,40,50,van" + ",50,8,90,30,tram" * (n % 2) + "\n" for n in range(6))
    write(src / "boxes.txt", "".join(rows))
    data, _ = pack(src / "boxes.txt")
    assert objects_of(data, data[1]) == [("tram", [50, 8, 90, 30]), ("van", [10, 12, 40, 50])]


def test_json_with_classes_and_a_map_of_labels(src, pack):
    for n in range(6):
        save(src / f"data/{n:06}.jpg")
    labels = {f"{n:06}": n % 2 for n in range(6)}
    write(src / "labels.json", {"classes": ["wren", "heron"], "labels": labels})
    data, _ = pack(src)
    assert [data.classes[sample["label"]] for sample in data] == ["wren", "heron"] * 3


def test_regions_from_vgg_image_annotator(src, pack):
    content = {}
    for n in range(3):
        save(src / f"{n}.jpg")
        outline = {"name": "polygon", "all_points_x": [10, 50, 30], "all_points_y": [8, 8, 40]}
        regions = [{"shape_attributes": outline, "region_attributes": {"name": "leaf"}}]
        content[f"{n}.jpg900"] = {"filename": f"{n}.jpg", "size": 900, "regions": regions}
    write(src / "via_region_data.json", content)
    data, _ = pack(src)
    assert objects_of(data, data[0]) == [("leaf", [10, 8, 50, 40])]
    assert data[0]["masks"].any()


def test_boxes_from_label_studios_own_json(src, pack):
    tasks = []
    for n in range(3):
        save(src / f"images/9f3c2a1{n}-room.jpg")
        box = {"x": 25, "y": 25, "width": 50, "height": 50, "rotation": 0}
        result = {"from_name": "label", "to_name": "image", "type": "rectanglelabels"}
        result |= {"original_width": 96, "original_height": 64}
        result["value"] = box | {"rectanglelabels": ["lamp"]}
        image = f"/data/upload/4/9f3c2a1{n}-room.jpg"
        tasks.append({"id": n, "annotations": [{"result": [result]}], "data": {"image": image}})
    write(src / "project-4.json", tasks)
    data, _ = pack(src)
    assert objects_of(data, data[0]) == [("lamp", [24, 16, 72, 48])]
