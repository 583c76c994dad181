"""Small annotations of one cat."""

import json

import numpy as np

CAT = ("cat", 4, 6, 12, 18)  # in a picture of 24x32
YOLO_CAT = "0 0.25 0.5 0.25 0.5"


def voc(name="cat", filename="a"):
    box = "<xmax>12</xmax><xmin>4.0</xmin><ymin>6</ymin><ymax>18</ymax>"
    objects = f"<object><name>{name}</name><bndbox>{box}</bndbox></object>" if name else ""
    return f"<annotation><filename>{filename}</filename>{objects}</annotation>"


def coco(**changes):
    annotation = {"id": 9, "image_id": 7, "category_id": 5, "bbox": [4, 6, 8, 12], "iscrowd": 1}
    return json.dumps({
        "images": [{"id": 7, "file_name": "a.png"}, {"id": 8, "file_name": "b.png"}],
        "annotations": [annotation | changes],
        "categories": [{"id": 5, "name": "cat"}, {"id": 0, "name": "dog"}],
    })  # fmt: skip


def index_mask(value):
    mask = np.zeros((24, 32, 1), np.uint8)
    mask[:12] = value
    return mask
