"""Tables that hold boxes."""

import json

import pytest
from annotated import CAT
from support import save

import tfreel


@pytest.mark.parametrize(
    "text",
    [
        "filename,class,xmin,ymin,xmax,ymax\n-,-,px,px,px,px\na.png,cat,4,6,12,18\nb.png,,,,,",
        "image;label;x;y;w;h\r\na;cat;4,0;6;8;12\r\nb;;;;;",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.125,0.375,0.25,0.75\nb",
    ],
)
def test_a_table_of_boxes(pack, images, text):
    path = save(images("a.png", "b.png") / "boxes.csv", text)
    assert pack(path).objects == {"a.png": [CAT], "b.png": []}


@pytest.mark.parametrize(
    "header",
    [
        "startX,startY,endX,endY",
        "Upper left corner X,Upper left corner Y,Lower right corner X,Lower right corner Y",
    ],
)
def test_more_names_of_corners(pack, images, header):
    path = save(images("a.png") / "list.csv", f"file,object_type,{header}\na.png,cat,4,6,12,18")
    assert pack(path).objects == {"a.png": [CAT]}


def test_x_and_y_are_the_centre_if_only_then_the_boxes_fit(pack, images):
    path = save(images("a.png") / "list.csv", "file,label,x,y,w,h" + "\na.png,cat,24,16,16,16" * 12)
    packed = pack(path)
    assert packed.objects["a.png"][0] == ("cat", 16, 8, 32, 24)
    assert "read as centre" in packed.notes


@pytest.mark.parametrize(
    ("header", "cells", "name"),
    [
        ("image_type", "rgb", "object"),
        ("shape_type,defect_type", "rect,cat", "cat"),
        ("pose_type,object_class", "side,cat", "cat"),
    ],
)
def test_the_type_of_an_image_or_a_shape_is_no_class(pack, images, header, cells, name):
    path = save(images("a.png") / "list.csv", f"file,x,y,w,h,{header}\na.png,4,6,8,12,{cells}")
    assert pack(path).objects == {"a.png": [(name, *CAT[1:])]}


def test_a_few_boxes_that_overhang_keep_their_corner(pack, images):
    path = save(images("a.png") / "list.csv", "file,label,x,y,w,h" + "\na.png,cat,20,14,14,12" * 3)
    assert pack(path).objects["a.png"][0] == ("cat", 20, 14, 32, 24)


def test_a_damaged_first_box_does_not_make_objects_text(pack, images):
    row = {"file_name": "a.png", "label": "day", "objects": {"bbox": [[None, 6, 8, 12]]}}
    with pytest.raises(tfreel.DataError, match=r"line 1: .* is not a list of boxes"):
        pack(save(images("a.png") / "metadata.jsonl", json.dumps(row)))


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
