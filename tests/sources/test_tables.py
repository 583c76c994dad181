"""Flags, boxes, masks and captions in lists."""

import json

import pytest
from annotated import CAT, index_mask
from support import python_calls, save

import tfreel


@pytest.fixture
def pack_list(pack, images):
    root = images("a.png", "b.png", "c.png")

    def run(content, classes=None, **options):
        if classes:
            save(root / "classes.txt", classes)
        return pack(save(root / "list.txt", content), **options)

    return run


def tags(packed):
    return [[packed.classes[n] for n in own] for _, own in sorted(packed.column("label").items())]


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


@pytest.mark.parametrize(
    "text",
    [
        "a.png 0 1 0\nb.png 1 0 1\nc.png 0 0 0\n",
        "a.png,0,1,0\nb.png,1,0,1\nc.png,0,0,0\n",
        "3\nowl bat squid\na.png -1  1 -1\nb.png  1 -1  1\nc.png -1 -1 -1\n",
        "owl,bat,squid\na.png,0,1,0\nb.png,1,0,1\nc.png,0,0,0\n",
        "id,owl,bat,squid\na,False,True,False\nb,True,False,True\nc,False,False,False\n",
        'id,label\na,"[0, 1, 0]"\nb,"[1, 0, 1]"\nc,"[0, 0, 0]"\n',
        "id,labels\na,['bat']\nb,\"['owl', 'squid']\"\nc,[]\n",
        "\n".join(
            json.dumps({"image": name, "label": vector})
            for name, vector in zip("abc", [[0, 1, 0], [1, 0, 1], [0, 0, 0]], strict=True)
        ),
    ],
)
def test_vectors_of_flags_are_tags(pack_list, text):
    assert tags(pack_list(text, "owl\nbat\nsquid")) == [["bat"], ["owl", "squid"], []]


def test_flags_with_one_set_in_each_row_are_classes(pack_list):
    packed = pack_list("image,MEL,NV,DF\na,0.0,1.0,0.0\nb,1.0,0.0,0.0\n")
    assert (packed.classes, packed.labels) == (["MEL", "NV", "DF"], {"a.png": "NV", "b.png": "MEL"})


def test_flags_among_other_columns_are_asked_about(pack_list):
    text = "id,age,owl,bat\na,30,0,1\nb,41,1,1\n"
    with pytest.raises(tfreel.UsageError, match="with commas between"):
        pack_list(text)
    assert tags(pack_list(text, label_column="owl,bat")) == [["bat"], ["owl", "bat"]]


def test_a_column_called_classid_is_the_label(pack_list):
    assert pack_list("ImageId,ClassId,Pixels\na,3,21 4\nb,1,7 2\n").classes == ["1", "3"]


@pytest.mark.parametrize(
    "text",
    [
        "image,label,x1,y1,w,h\na,cat,4,6,8,12",
        "image,label,left,top,right,bottom\na,cat,4,6,12,18",
        "image,class,width,height,bbox_x,bbox_y,bbox_width,bbox_height\na,cat,32,24,4,6,8,12",
        "image,class,x_center,y_center,width,height\na,cat,0.25,0.5,0.25,0.5",
        "image,class,cx,cy,w,h,rotation\na,cat,8,12,12,8,90",
        'image_id,bbox,label\na,"[4.0, 6.0, 8.0, 12.0]",cat',
        "image_id,label,boxes\na,cat,\"[{'x': 4, 'y': 6, 'width': 8, 'height': 12}]\"",
        "a.png 4,6,12,18,0",
        "a.png,4,6,12,18,cat",
        "a.png 4 6 12 18 0",
        "a.png 0 0.25 0.5 0.25 0.5",
        "image x_1 y_1 width height class\na.png 4 6 8 12 cat",
        '{"file_name": "a.png", "objects": {"bbox": [[4, 6, 8, 12]], "categories": [0]}}',
        '{"image": "a.png", "boxes": [[4, 6, 12, 18]], "labels": ["cat"]}',
        '{"image": "a.png", "things": [{"bbox": [4, 6, 8, 12], "category": "cat"}]}',
    ],
)
def test_boxes_in_a_table(pack_list, text):
    assert pack_list(text, "cat").objects == {"a.png": [CAT]}


def test_the_images_tell_the_order_of_a_box(pack_list):
    text = 'image,bbox,label\na,"[4, 6, 12, 18]",cat\n'
    assert pack_list(text + 'b,"[20, 9, 30, 22]",cat').objects["a.png"] == [CAT]
    assert "others fit too. --box-format" in pack_list(text).notes
    assert pack_list(text, box_format="xyxy").objects["a.png"] == [CAT]


@pytest.mark.parametrize("text", ["a.png m.png", "image,target\na.png,m.png", "x,y\nm.png,a.png"])
def test_a_second_image_that_is_a_mask(pack_list, tmp_path, text):
    save(tmp_path / "m.png", index_mask(2))
    assert pack_list(text).records["a.png"]["mask"].max() == 2


@pytest.mark.parametrize("header", ["", "image\tprompt\n", "file_name\ttext\n"])
def test_sentences_are_captions(pack_list, header):
    packed = pack_list(header + "a.png\tA cat sits on a mat.\nb.png\tTwo dogs, and a ball.\n")
    assert (packed.classes, packed.records["b.png"]["caption"]) == (None, "Two dogs, and a ball.")


def test_a_list_in_each_split_folder(pack, images):
    root = images("train/a.png", "valid/b.png")
    save(root / "README.txt", "Exported.")
    save(root / "train/_classes.csv", "filename, ripe, unripe\na.png, 1, 0\n")
    save(root / "valid/_classes.csv", "filename, ripe, unripe\nb.png, 0, 1\n")
    packed = pack(root)
    assert packed.labels == {"a.png": "ripe", "b.png": "unripe"}
    assert packed.splits == {"a.png": "train", "b.png": "valid"}


def test_a_list_in_a_folder_of_its_own(pack, images):
    root = images("images_part_1/a.png", "images_part_2/b.png")
    save(root / "annotations/all.csv", "id,dx\na,nv\nb,mel\n")
    assert pack(root).classes == ["mel", "nv"]


@pytest.mark.parametrize(
    "row", ["case{}/images/image.png", "C:/old/case{}/images/image.png", "x/case_{}/images/image"]
)
def test_namesakes_are_found_in_linear_time(tmp_path, row):
    def work(count):
        root = tmp_path / str(count)
        for number in range(count):
            save(root / f"case{number}/images/image.png", b"")
        rows = "".join(f"{row.format(number)},c{number % 2}\n" for number in range(count))
        save(root / "list.csv", "image,label\n" + rows)

        def pack():
            with pytest.raises(tfreel.Error):
                tfreel.pack(root / "list.csv", tmp_path / "out", threads=1)

        return python_calls(pack)

    work(10)  # imports are not counted
    assert work(400) < 6 * work(100)
