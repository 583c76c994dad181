"""What LabelMe and CVAT mean by their shapes."""

import io
import json

import numpy as np
from PIL import Image

import tfreel


def jpeg(seed):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def packed(source, folder, **options):
    tfreel.pack(source, folder / "packed", **options)
    return tfreel.open(folder / "packed")


def first_batch(data, *fields, transform=None):
    return tfreel.Loader(data, 1, fields=["image", *fields], transform=transform).batch(0, 0)


def corners(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def labelme(folder, *shapes):
    (folder := folder / "drawn").mkdir()
    (folder / "a.jpg").write_bytes(jpeg(0))
    drawn = [
        dict(zip(("label", "shape_type", "points", "group_id"), s, strict=False)) for s in shapes
    ]
    content = {"shapes": drawn, "imagePath": "a.jpg", "imageHeight": 48, "imageWidth": 64}
    (folder / "a.json").write_text(json.dumps(content))
    return folder


def test_labelmes_reserved_labels_mean_ignore_and_background(tmp_path):
    source = labelme(
        tmp_path,
        ("cat", "polygon", corners(4, 4, 30, 30)),
        ("_background_", "polygon", corners(10, 10, 14, 14)),
        ("__ignore__", "polygon", corners(40, 4, 60, 30)),
    )
    (source / "labels.txt").write_text("__ignore__\n_background_\ncat\n")
    mask = first_batch(packed(source, tmp_path, layout="deeplab"), "mask")["mask"][0]
    assert [mask[20, 20], mask[12, 12], mask[20, 50]] == [1, 0, 255]


def test_a_line_does_not_fill_its_box_in_a_class_mask(tmp_path):
    lane, car = (
        ("lane", "linestrip", [[2, 2], [60, 44]]),
        ("car", "polygon", corners(40, 2, 50, 12)),
    )
    data = packed(labelme(tmp_path, lane, car), tmp_path, layout="deeplab")
    assert first_batch(data, "mask")["mask"][0][40, 5] in (0, 255)


def test_a_rectangle_counts_in_the_mask_of_its_group(tmp_path):
    parts = (
        ("dog", "polygon", corners(20, 20, 30, 30), 1),
        ("dog", "rectangle", [[32, 20], [40, 30]], 1),
    )
    assert first_batch(packed(labelme(tmp_path, *parts), tmp_path), "masks")["masks"][0][0, 25, 36]


def test_the_shape_in_front_shows_in_a_class_mask(tmp_path):
    (tmp_path / "task/images").mkdir(parents=True)
    (tmp_path / "task/images/a.jpg").write_bytes(jpeg(0))
    (tmp_path / "task/annotations.xml").write_text(
        '<annotations><image id="0" name="a.jpg" width="64" height="48">'
        '<polygon label="door" points="10,10;30,10;30,30;10,30" z_order="0"/>'
        '<polygon label="bus" points="12,4;60,4;60,40;12,40" z_order="1"/>'
        "</image></annotations>"
    )
    data = packed(tmp_path / "task", tmp_path, layout="deeplab")
    assert data.classes[first_batch(data, "mask")["mask"][0][20, 20]] == "bus"
