"""Files that name the classes."""

import pytest
from annotated import YOLO_CAT
from support import save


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


@pytest.mark.parametrize("names", [["1 star", "2 stars", "3 stars"], ["1 yuan", "5 jiao", "2 fen"]])
def test_numbers_that_are_part_of_class_names(pack, images, names):
    root = images("images/a.png")
    save(root / "labels/a.txt", "1" + YOLO_CAT[1:])
    save(root / "classes.txt", "\n".join(names))
    packed = pack(root)
    assert (packed.classes[1:], packed.objects["images/a.png"][0][0]) == (names, names[1])


def test_given_classes_whose_names_begin_with_numbers(pack, images, tmp_path_factory):
    classes = save(tmp_path_factory.mktemp("given") / "classes.txt", "2 cm\n1 mm")
    assert pack(images("1 mm/a.png", "2 cm/b.png"), classes=classes).classes == ["2 cm", "1 mm"]


def test_two_classes_with_one_name_keep_their_numbers(pack_list):
    packed = pack_list("a.png 0\nb.png 2\nc.png 1\n", "crane\nboat\ncrane\n")
    assert packed.column("label") == {"a.png": 0, "b.png": 2, "c.png": 1}
    assert packed.classes == ["crane", "boat", "crane (2)"]


@pytest.mark.parametrize(
    "classes",
    ["1 wren\n2 gull\n3 swift", "2,gull\n1,wren", "id,name\n1,wren\n2,gull", "wren 1\ngull 2",
     "{1: 'wren',\n 2: 'gull'}"],
)  # fmt: skip
def test_a_file_of_classes_is_read_by_its_numbers(pack_list, classes):
    packed = pack_list("a.png 1\nb.png 2\n", classes)
    assert packed.labels == {"a.png": "wren", "b.png": "gull"}
    assert packed.column("label") == {"a.png": 1, "b.png": 2}


def test_a_number_may_be_a_part_of_a_name(pack_list):
    assert pack_list("a.png 0\nb.png 1\n", "30 km/h\n50 mph").classes == ["30 km/h", "50 mph"]
