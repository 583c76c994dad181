"""CVAT's XML."""

import pytest
from annotated import CAT
from support import save

import tfreel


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
