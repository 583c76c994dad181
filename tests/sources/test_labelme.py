"""LabelMe's JSON."""

import base64
import json

import numpy as np
from annotated import CAT
from support import encoded, picture, save


def labelme(*shapes, **more):
    drawn = [
        {"label": label, "shape_type": kind, "points": points, **(rest[0] if rest else {})}
        for label, kind, points, *rest in shapes
    ]
    return json.dumps({"shapes": drawn, "imageHeight": 24, "imageWidth": 32, **more})


def test_labelme_s_list_of_labels_gives_their_order(pack, images):
    root = images("a.png")
    shape = {"label": "cat", "shape_type": "line", "points": [[12, 6], [4, 18]]}
    save(root / "a.json", json.dumps({"shapes": [shape], "imagePath": "a.png"}))
    save(root / "labels.txt", "__ignore__\n_background_\ndog\ncat")
    packed = pack(root)
    assert (packed.classes, packed.objects) == (["background", "dog", "cat"], {"a.png": [CAT]})
    assert "Lines are stored as the boxes" in packed.notes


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
