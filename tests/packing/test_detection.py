"""Boxes and masks, as they are written."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import encoded, picture, save

import tfreel
from tfreel._errors import DataError, UsageError
from tfreel._images.patches import Patch, from_outline

BOX = (8, 4, 24, 16)
SIDES = ("xmin", "ymin", "xmax", "ymax")
# What a camera stores for each EXIF orientation, from the upright picture.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def drawn():
    inside = np.zeros((40, 60), np.uint8)
    inside[4:16, 8:24] = 1
    return inside


def extent(inside):
    rows, columns = np.nonzero(inside)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def photo(orientation=1):
    exif = Image.Exif()
    exif[274] = orientation
    pixels = np.ascontiguousarray(STORED[orientation](drawn() * 255))
    return encoded(pixels, "JPEG", quality=98, exif=exif)


def voc(root, objects=(("cat", BOX),), size=(40, 60), stem="a", image=None, named=None):
    save(root / f"JPEGImages/{stem}.jpg", image or photo())
    xml = f"<annotation><filename>{named or stem + '.jpg'}</filename>"
    xml += f"<size><height>{size[0]}</height><width>{size[1]}</width></size>"
    for name, box in objects:
        corners = [f"<{side}>{v}</{side}>" for side, v in zip(SIDES, box, strict=True)]
        xml += f"<object><name>{name}</name><bndbox>{''.join(corners[::-1])}</bndbox></object>"
    save(root / f"Annotations/{stem}.xml", xml + "</annotation>")
    return root


def coco(root, annotations, categories=((1, "cat"),)):
    save(root / "images/a.jpg", photo())
    content = {
        "images": [{"id": 42, "file_name": "a.jpg", "height": 40, "width": 60}],
        "annotations": [
            {"id": i, "image_id": 42, "category_id": 1} | own for i, own in enumerate(annotations)
        ],
        "categories": [{"id": number, "name": name} for number, name in categories],
    }
    return save(root / "instances.json", json.dumps(content))


@pytest.fixture
def packed(tmp_path):
    def pack(source, **options):
        report = tfreel.pack(source, tmp_path / "set", overwrite=True, shuffle=False, **options)
        return tfreel.open(tmp_path / "set", split="all"), report

    return pack


@pytest.fixture
def root(tmp_path):
    return tmp_path / "source"


def test_classes_are_derived_and_an_unknown_one_is_never_background(root, packed):
    voc(root, [("cat", BOX), ("Cat", BOX)])
    data, report = packed(root)
    assert data.classes == ["background", "Cat", "cat"]
    assert data[0]["box_labels"].tolist() == [2, 1]
    assert "Cat" in " ".join(report.notes)
    with pytest.raises(DataError, match=r"a\.jpg has the class 'Cat'.*mean 'cat'"):
        packed(root, classes=["cat", "dog"])
    data, _ = packed(root, classes=["__background__", "cat", "Cat"])
    assert data[0]["box_labels"].tolist() == [1, 2]


def test_bad_boxes_follow_the_policy(root, packed):
    voc(root, [("a", BOX), ("b", (40, 4, 70, 16)), ("c", (24, 16, 8, 4)), ("d", (5, 5, 5, 9))])
    data, report = packed(root)
    assert np.allclose(data[0]["boxes"], [BOX, (40, 4, 60, 16), BOX])
    assert data[0]["image/object/class/text"] == ["a", "b", "c"]
    assert report.conversions == dict.fromkeys(
        ["boxes clipped to the image", "reversed boxes mended", "boxes dropped: with no area"], 1
    )
    data, report = packed(root, bad_boxes="drop")
    assert (data[0]["box_labels"].tolist(), sum(report.conversions.values())) == ([1], 3)
    with pytest.raises(DataError, match=r"a\.jpg: box 2.*past the edge"):
        packed(root, bad_boxes="fail")


@pytest.mark.parametrize(("size", "said"), [((80, 120), "differed"), ((-1, -1), "was missing")])
def test_the_size_is_measured(root, packed, size, said):
    data, report = packed(voc(root, size=size))
    assert (data[0]["image/height"], data[0]["image/width"]) == (40, 60)
    assert np.allclose(data.features(0)["image/object/bbox/xmax"], 24 / 60)
    assert [said in change for change in report.conversions] == [True]


def test_decimals_tags_in_any_order_and_a_name_without_extension(root, packed):
    data, _ = packed(voc(root, [("cat", (8, 4, 23.9, 16))], named="a"))
    assert np.allclose(data[0]["boxes"], [(8, 4, 23.9, 16)])


def test_an_image_without_objects_is_kept_and_ids_are_numbers(root, packed):
    data, _ = packed(voc(voc(root), [], stem="b"))
    batch = next(iter(tfreel.Loader(data, 2, fields=["boxes", "image/source_id"])))
    assert [boxes.shape for boxes in batch["boxes"]] == [(1, 4), (0, 4)]
    assert list(batch["image/source_id"]) == ["1", "2"]
    assert data[1]["image/filename"].endswith("b.jpg")


def test_appending_keeps_ids_unique_and_extends_the_label_map(root, packed, tmp_path):
    packed(voc(voc(root, stem="b"), stem="c"))
    tfreel.pack(voc(root, stem="d"), tmp_path / "set", append=True)
    tfreel.pack(voc(root, [("ant", BOX)], stem="bb"), tmp_path / "set", append=True)
    tfreel.pack(voc(root, stem="a"), tmp_path / "set", append=True)
    assert len(set(tfreel.open(tmp_path / "set").column("image/source_id"))) == 5
    assert tfreel.open(tmp_path / "set").classes == ["background", "cat", "ant"]
    assert "ant" in (tmp_path / "set/label_map.pbtxt").read_text()


def test_coco_category_zero_is_a_real_class(root, packed, tmp_path):
    objects = [{"bbox": [8, 4, 16, 12], "category_id": n, "iscrowd": n // 5} for n in (5, 0)]
    data, _ = packed(coco(root, objects, [(0, "cat"), (5, "dog")]))
    stored = data.features(0)
    assert stored["image/object/class/label"].tolist() == [2, 1]
    assert stored["image/object/is_crowd"].tolist() == [1, 0]
    assert [5, 0] in [list(value) for key, value in stored.items() if "/object/" in key]
    assert stored["image/source_id"] == [b"42"]
    words = (tmp_path / "set/label_map.pbtxt").read_text().replace('"', "'").split()
    assert " ".join(words) == "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' }"


def test_corners_given_as_sizes_stop_the_run(root, packed):
    with pytest.raises(DataError, match=r"8 of 8 boxes(.|\n)*a\.jpg"):
        packed(coco(root, [{"bbox": [40, 25, 55, 38]}] * 8))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_boxes_and_masks_follow_a_turned_photo(root, packed, orientation, frame):
    inside = STORED[orientation if frame == "stored" else 1](drawn())
    voc(root, [("cat", extent(inside))], inside.shape, image=photo(orientation))
    save(root.parent / "masks/a.png", np.ascontiguousarray(inside))
    data, report = packed(root, masks=root.parent / "masks")
    assert extent(data[0]["image"][..., 0] > 127) == list(BOX)
    cannot_tell = 2 <= orientation <= 4
    assert [n for change, n in report.conversions.items() if "check them" in change] == (
        [1] if cannot_tell else []
    )
    if frame == "upright" or not cannot_tell:
        assert np.allclose(data[0]["boxes"], [BOX])
        assert np.array_equal(data[0]["mask"], drawn())


@pytest.mark.parametrize(
    "options",
    [
        {"size": (20, 120)},
        {"size": 80, "fit": "crop"},
        {"size": 30, "fit": "pad"},
        {"max_side": 30},
    ],
)
@pytest.mark.parametrize("via_records", [False, True])
def test_boxes_and_outlines_follow_a_resize(root, packed, options, via_records):
    outline = [[8, 4, 24, 4, 24, 16, 8, 16]]
    source = coco(root, [{"bbox": [8, 4, 16, 12], "segmentation": outline, "area": 192}])
    if via_records:
        tfreel.pack(source, source := root / "records")
    sample = packed(source, **options)[0][0]
    found = extent(sample["image"][..., 0] > 127)
    assert np.allclose(sample["boxes"], [found], atol=0.6)
    assert extent(sample["image/object/mask"][0]) == found
    if options.get("fit") != "crop":
        assert np.allclose(sample["image/object/area"], sample["image/object/mask"][0].sum())


def test_run_lengths():
    assert np.array_equal(from_outline(Patch.of(drawn()).run_lengths(), 1, 1).whole(), drawn())
    compressed = {"size": [2, 3], "counts": "1210"}  # 1, 2, 1, and 0 more than the second
    assert from_outline(compressed, 2, 3).whole().tolist() == [[0, 1, 1], [1, 0, 1]]
    with pytest.raises(DataError, match="do not add up"):
        from_outline({"size": [2, 3], "counts": [1, 2]}, 2, 3)


def test_outlines_become_a_class_mask_with_small_objects_on_top(root, packed):
    small = {
        "bbox": [8, 4, 16, 12],
        "segmentation": Patch.of(drawn()).run_lengths(),
        "category_id": 2,
    }
    large = {"bbox": [0, 0, 30, 40], "segmentation": [[0, 0, 30, 0, 30, 40, 0, 40]]}
    data, _ = packed(coco(root, [small, large], [(1, "cat"), (2, "dog")]), layout="deeplab")
    assert np.array_equal(data[0]["mask"], drawn() + (np.arange(60) < 30))
    assert data.classes == ["background", "cat", "dog"]


@pytest.mark.parametrize("mode", ["P", "RGB", "L"])
def test_masks_keep_their_classes(root, packed, mode):
    indices = drawn()
    indices[30:] = 255
    mask, file = Image.fromarray(indices), io.BytesIO()
    if mode != "L":
        mask.putpalette([0, 0, 0, 128, 0, 0] + [9] * 759 + [224, 224, 192])
    mask.convert(mode).save(file, "PNG")
    save(root / "images/a.jpg", photo())
    save(root / "masks/a.png", file.getvalue())
    data, _ = packed(root / "images", masks=root / "masks", size=(20, 30))
    assert np.array_equal(data[0]["mask"], indices[::2, ::2])
    assert data.features(0)["image/segmentation/class/format"] == [b"png"]


def test_masks_with_different_class_orders_are_not_mixed(root):
    for name, other in (("cat", "dog"), ("dog", "cat")):
        save(root / f"{name}/images/{name}.jpg", photo())
        save(root / f"{name}/masks/{name}.png", drawn())
        lines = f"background:0,0,0::\n{name}:128,0,0::\n{other}:0,128,0::\n"
        save(root / f"{name}/masks/labelmap.txt", lines)
        tfreel.pack(root / name / "images", root / name / "set", masks=root / name / "masks")
    with pytest.raises(UsageError, match="one order"):
        tfreel.pack([root / "cat/set", root / "dog/set"], root / "both")
    with pytest.raises(UsageError, match="one order"):
        tfreel.pack(root / "dog/images", root / "cat/set", masks=root / "dog/masks", append=True)


def test_a_mask_of_another_shape_is_skipped(root, packed):
    for stem, mask in (("a", drawn()), ("b", drawn()[:, :30])):
        save(root / f"images/{stem}.jpg", photo())
        save(root / f"masks/{stem}.png", mask)
    _, report = packed(root / "images", masks=root / "masks")
    reason = f"mask of another shape: it is 40x30, and the image 40x60 (in {root / 'masks/b.png'})"
    assert report.skipped == [("b.jpg", reason)]


def test_both_images_of_a_pair_are_converted_and_counted(root, packed):
    save(root / "l.png", picture(1))
    save(root / "r.bmp", picture(2))
    source = save(root / "pairs.csv", "left,right\nl.png,r.bmp\n")
    data, report = packed(source, columns="left:image,right:image")
    assert np.array_equal([data[0]["left"], data[0]["right"]], [picture(1), picture(2)])
    assert report.conversions == {"BMP stored as PNG": 1}


def test_raccoons_have_the_boxes_that_their_author_made(real_data, packed):
    def by_name(data):
        return {data[i]["image/filename"].split("/")[-1]: data[i] for i in range(len(data))}

    ours = by_name(packed(real_data / "annotations/voc-raccoon")[0])
    record = by_name(tfreel.open(real_data / "tfrecords/objdet-raccoon.record"))
    theirs = {name: sample["boxes"] for name, sample in record.items()}
    with open(real_data / "annotations/lists/raccoon-boxes.csv") as file:
        for row in csv.DictReader(file):
            if row["filename"] not in record:
                theirs.setdefault(row["filename"], []).append([int(row[s]) for s in SIDES])
    shared = ours.keys() & theirs.keys()
    assert len(ours) == 7
    assert shared
    for name in shared:
        assert np.allclose(ours[name]["boxes"], theirs[name], atol=1e-3)
