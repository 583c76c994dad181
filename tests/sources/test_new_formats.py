"""Captions, LabelMe, CVAT, tar shards and Parquet."""

import base64
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from annotated import CAT, index_mask
from support import encoded, picture, save

import tfreel


def test_captions_beside_images_keep_their_classes(pack, images):
    root = images("cat/1.png", "dog/1.png", "dog/2.png")
    save(root / "cat/1.txt", "\ufeff一只猫\r\n")
    save(root / "dog/1.txt", "1girl, dog")
    packed = pack(root)
    assert packed.column("caption") == {
        "cat/1.png": "一只猫",
        "dog/1.png": "1girl, dog",
        "dog/2.png": "",
    }
    assert packed.labels["dog/2.png"] == "dog"
    assert "such as dog/2.png" in packed.notes


def test_coco_captions(pack, images):
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"id": n, "image_id": 1, "caption": text} for n, text in enumerate("xy")],
    }
    root = images("a.png")
    save(root / "captions.json", json.dumps(content))
    assert pack(root).column("caption") == {"a.png": ["x", "y"]}


def labelme(*shapes, **more):
    drawn = [
        {"label": label, "shape_type": kind, "points": points, **(rest[0] if rest else {})}
        for label, kind, points, *rest in shapes
    ]
    return json.dumps({"shapes": drawn, "imageHeight": 24, "imageWidth": 32, **more})


def test_labelme(pack, images):
    root = images("a.png", "b.png", "bare.png")
    left, right = ([[x, 6], [x + 2, 6], [x + 2, 18], [x, 18]] for x in (4, 10))
    parts = (("cat", "polygon", points, {"group_id": 1}) for points in (left, right))
    patch = base64.b64encode(encoded(np.ones((12, 8, 1), np.uint8))).decode()
    inside = base64.b64encode(encoded(picture(7))).decode()
    save(root / "a.json", labelme(*parts))
    save(root / "b.json", labelme(("cat", "mask", [[4, 6], [11, 17]], {"mask": patch})))
    save(root / "c.json", labelme(("cat", "rectangle", [[12, 18], [4, 6]]), imageData=inside))
    save(root / "d.json", labelme(("cat", "blob", [[1, 1]])))
    packed = pack(root)
    assert packed.objects == {"a.png": [CAT], "b.png": [CAT], "c": [CAT]}
    areas = {name: masks[0].sum() for name, masks in packed.column("image/object/mask").items()}
    assert areas == {"a.png": 48, "b.png": 96, "c": 96}
    assert "'blob' is not known" in packed.skipped["d.json"]
    assert packed.report.passed_over == {"images with no annotation file": 1}


def cvat(*images):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("dog", "cat"))
    body = "".join(
        f'<image name="{name}.png" subset="{subset}" width="32" height="24">{shapes}</image>'
        for name, subset, shapes in images
    )
    return f"<annotations><meta><task><labels>{labels}</labels></task></meta>{body}</annotations>"


def test_cvat(pack, images):
    root = images("images/Train/a.png", "images/Train/b.png", "images/Validation/c.png")
    xml = cvat(
        ("a", "Train", '<box label="cat" xtl="2" ytl="8" xbr="14" ybr="16" rotation="90"/>'),
        (
            "b",
            "Train",
            '<mask label="cat" rle="0, 9, 86, 1" left="4" top="6" width="8" height="12"/>',
        ),
        ("c", "Validation", '<ellipse label="cat" cx="8" cy="12" rx="4" ry="6"/>'),
    )
    save(root / "annotations.xml", xml)
    packed = pack(root)
    assert packed.objects == {"a.png": [CAT], "b.png": [CAT], "c.png": [CAT]}
    assert (packed.classes[1:], packed.splits["c.png"]) == (["dog", "cat"], "validation")
    mask = packed.records["b.png"]["image/object/mask"][0]
    assert (mask[6].sum(), mask[7, 4], mask[17, 11], mask.sum()) == (8, 1, 1, 10)


def test_cvat_tags_and_video(pack, images):
    path = save(images("a.png") / "a.xml", cvat(("a", "default", '<tag label="cat"/>')))
    assert pack(path).labels == {"a.png": "cat"}
    with pytest.raises(tfreel.UsageError, match="CVAT for video"):
        pack(save(path, "<annotations><track/></annotations>"))


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def samples(numbers):
    return {
        f"{n}.{kind}": content
        for n in numbers
        for kind, content in (("cls", b"%d" % (2 * n)), ("png", encoded(picture(n))))
    }


@pytest.mark.parametrize("source", ["", "*.tar", "train-{000..001}.tar"])
def test_shards_are_read_together(pack, tmp_path, source):
    write_tar(tmp_path / "train-000.tar", samples([0, 1]))
    write_tar(tmp_path / "train-001.tar", samples([2]) | {"3.cls": b"1"})
    packed = pack(tmp_path / source)
    assert packed.column("label") == {"0.png": 0, "1.png": 2, "2.png": 4}
    assert np.array_equal(packed.records["2.png"]["image"], picture(2))
    assert list(packed.skipped) == ["3.cls"]


def test_a_shard_with_masks_captions_and_fields(pack, tmp_path):
    members = {
        "a.jpg": encoded(picture(), "jpeg"),
        "a.json": b'{"score": 0.5, "url": "u"}',
        "a.seg.png": encoded(index_mask(3)),
        "a.txt": b"a cat",
    }
    record = pack(write_tar(tmp_path / "a.tgz", members, "w:gz")).records["a.jpg"]
    assert (record["mask"].max(), record["caption"], record["score"]) == (3, "a cat", 0.5)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_in_every_form_of_tar(pack, tmp_path, form):
    members = {f"{'長/' * 30}{name}": content for name, content in samples([1]).items()}
    assert pack(write_tar(tmp_path / "a.tar", members, format=form)).column("label") == {
        f"{'長/' * 30}1.png": 2
    }


@pytest.mark.parametrize("kept", [1024, 1100, 2048])
def test_a_shard_that_was_cut_short_is_refused(pack, tmp_path, kept):
    whole = write_tar(tmp_path / "whole.tar", samples(range(9))).read_bytes()
    at = whole.index(b"5.cls")
    with pytest.raises(tfreel.DataError, match="cut short"):
        pack(save(tmp_path / "cut.tar", whole[: at + kept]))


def test_parquet(pack, tmp_path):
    rows = {"picture": [encoded(picture()), None, b"?"], "kind": ["cat"] * 3, "raw": [b"\xff"] * 3}
    pq.write_table(pa.table(rows), tmp_path / "val.parquet")
    packed = pack(tmp_path, label_column="kind")
    assert (packed.labels, len(packed.skipped)) == ({"val_00000.png": "cat"}, 2)
    assert packed.records["val_00000.png"]["raw"] == b"\xff"
    with pytest.raises(tfreel.DataError, match="not whole Parquet"):
        pack(save(tmp_path / "cut.parquet", (tmp_path / "val.parquet").read_bytes()[:-9]))


def test_parquet_that_names_its_images(pack, images):
    root = images("a.png", "b.png")
    pq.write_table(pa.table({"file_name": ["b.png"], "label": ["x"]}), root / "metadata.parquet")
    assert pack(root).labels == {"b.png": "x"}
