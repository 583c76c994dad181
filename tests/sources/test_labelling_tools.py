"""Label Studio's JSON and VGG Image Annotator's."""

import json

import pytest
from support import picture, save

import tfreel


def task(image, *results, **annotation):
    size = {"original_width": 40, "original_height": 20, "from_name": "label", "to_name": "image"}
    done = {"result": [size | result for result in results]} | annotation
    return {"annotations": [done], "data": {"image": image}}


def studio(pack, root, *tasks):
    for name in "abc":
        save(root / f"photos/{name} 1.png", picture(ord(name), 20, 40))
    save(root / "project.json", json.dumps(tasks))
    return pack(root)


def test_label_studio_turns_a_box_about_its_corner(pack, tmp_path):
    box = {"x": 50, "y": 25, "width": 25, "height": 20, "rotation": 90}
    results = (
        {"id": "x", "type": "rectangle", "value": box},
        {"id": "x", "type": "labels", "value": box | {"labels": ["van"]}},
    )
    packed = studio(
        pack,
        tmp_path,
        task("/data/local-files/?d=photos/a%201.png", *results),
        task("/data/local-files/?d=photos/b%201.png", *results, was_cancelled=True),
    )
    assert packed.objects == {"photos/a 1.png": [("van", 16, 5, 20, 15)]}
    assert packed.report.passed_over == {"tasks that nobody has annotated": 1}


def test_label_studios_choices_are_labels(pack, tmp_path):
    tasks = (
        task(f"s3://bucket/{name} 1.png", {"type": "choices", "value": {"choices": [choice]}})
        for name, choice in (("a", "fog"), ("b", "sun"))
    )
    assert list(studio(pack, tmp_path, *tasks).labels.values()) in (["fog", "sun"], ["sun", "fog"])


@pytest.mark.parametrize("version", [1, 2])
def test_via_asks_which_attribute_is_the_class(pack, images, version):
    shape = {"name": "rect", "x": 2, "y": 3, "width": 8, "height": 9}
    region = {
        "shape_attributes": shape,
        "region_attributes": {"animal": {"owl": True}, "light": "dim"},
    }
    image = {"filename": "a.png", "regions": {"0": region} if version == 1 else [region]}
    content = {"a.png9": image}
    content = content if version == 1 else {"_via_settings": {}, "_via_img_metadata": content}
    save((root := images("a.png")) / "via.json", json.dumps(content))
    with pytest.raises(
        tfreel.UsageError, match=r"--label-column animal[\s\S]*--label-column light"
    ):
        pack(root)
    assert pack(root, label_column="animal").objects == {"a.png": [("owl", 2, 3, 10, 12)]}
