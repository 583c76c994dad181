"""Photos with masks."""

import numpy as np
import pytest
from annotated import index_mask
from support import save

import tfreel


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


def test_a_list_of_photos_and_masks_wins_over_their_folders(pack, images):
    root = images("day/a.png", "night/b.png")
    save(root / "day/a_mask.png", index_mask(1))
    save(root / "night/b_mask.png", index_mask(2))
    save(root / "val.txt", "night/b.png night/b_mask.png")
    save(root / "train.txt", "day/a.png day/a_mask.png")
    packed = pack(root)
    assert packed.splits == {"day/a.png": "train", "night/b.png": "val"}


@pytest.mark.parametrize("text", ["a.png m.png", "image,target\na.png,m.png", "x,y\nm.png,a.png"])
def test_a_second_image_that_is_a_mask(pack_list, tmp_path, text):
    save(tmp_path / "m.png", index_mask(2))
    assert pack_list(text).records["a.png"]["mask"].max() == 2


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


def test_masks_that_pair_with_nothing_are_not_packed_as_photos(pack, images):
    root = images("A/a.jpg")
    save(root / "gt/7f.png", index_mask(255))
    with pytest.raises(tfreel.UsageError, match=r"look like masks.*--files.*--from folders"):
        pack(root)
    assert pack(root, kind="folders").report.written == 2


def test_a_folder_of_masks_needs_no_telling_name(pack, images):
    root = images("A/a.jpg")
    save(root / "B/a.png", index_mask(1))
    assert pack(root).records["A/a.jpg"]["mask"].max() == 1


def test_photos_of_people_in_masks_are_a_class(pack, images):
    assert pack(images("mask/1.png", "face/1.png")).classes == ["face", "mask"]
