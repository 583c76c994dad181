"""Boxes, masks and pairs are found again in the output pixels."""

import numpy as np
import pytest
from support import encoded, picture, write_records

import tfreel
from tfreel import Loader
from tfreel.transforms import (
    CenterCrop,
    Letterbox,
    PadBoxes,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
)

BOXES = np.array([[10, 8, 40, 30], [70, 50, 110, 76]])
SIDES = ("xmin", "ymin", "xmax", "ymax")


def scene(count=2, **more):
    """Object n fills channel n of its box, and has class n + 1."""
    pixels, mask, instances = np.zeros((80, 120, 3), np.uint8), np.zeros((80, 120), np.uint8), []
    for n, (x0, y0, x1, y1) in enumerate(BOXES[:count]):
        pixels[y0:y1, x0:x1, n], mask[y0:y1, x0:x1] = 255, n + 1
        instances.append(encoded((mask == n + 1).astype(np.uint8)))
    fractions = (BOXES[:count] / [120, 80, 120, 80]).T.tolist()
    objects = {f"bbox/{side}": values for side, values in zip(SIDES, fractions, strict=True)}
    objects |= {"class/label": [1, 2], "class/text": ["red", "green"], "mask": instances} | more
    record = {"image/encoded": encoded(pixels), "image/segmentation/class/encoded": encoded(mask)}
    return record | {f"image/object/{key}": value for key, value in objects.items() if count}


@pytest.fixture
def scenes(tmp_path):
    return tfreel.open(write_records(tmp_path / "a.tfrecord", [scene()] * 11 + [scene(0)]))


def extent(inside):
    ys, xs = np.nonzero(inside)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@pytest.mark.parametrize(
    "steps",
    [
        [RandomResizedCrop(64), RandomHorizontalFlip()],
        [RandomHorizontalFlip(), Letterbox((70, 64), fill=0)],
        [Resize(60), RandomCrop(50, padding=8), RandomHorizontalFlip()],
        [CenterCrop((70, 140)), lambda sample, rng: sample, RandomResizedCrop((40, 90))],
    ],
)
def test_everything_moves_together(scenes, steps):
    fields = [
        "image",
        "mask",
        "boxes",
        "box_labels",
        "image/object/class/text",
        "image/object/mask",
    ]
    (batch,) = Loader(scenes, 12, fields=fields, as_tuple=True, transform=steps)
    checked = 0
    for image, mask, boxes, labels, names, instances in zip(*batch, strict=True):
        assert boxes.shape == (len(labels), 4)
        assert names == [["red", "green"][label - 1] for label in labels]
        assert {c + 1 for c in range(2) if (image[..., c] > 200).any()} <= set(labels.tolist())
        assert set(np.unique(mask)) <= {0, 1, 2, 255}
        for box, label, instance in zip(boxes, labels, instances, strict=True):
            if min(box[2:] - box[:2]) > 4:
                for inside in (image[..., label - 1] > 127, mask == label, instance):
                    assert np.abs(extent(inside) - box).max() <= 1
                checked += 1
    assert checked > 8
    assert batch[2][-1].shape == (0, 4)


def test_padded_boxes_are_one_array(scenes):
    images, boxes, labels = Loader(
        scenes, 12, as_tuple=True, transform=[Resize((40, 60)), PadBoxes(3)]
    ).batch(0, 0)
    assert (images.shape, boxes.shape) == ((12, 40, 60, 3), (12, 3, 4))
    assert np.allclose(boxes[0], [*BOXES / 2, [0] * 4], atol=1e-4)
    assert labels[[0, -1]].tolist() == [[1, 2, -1], [-1, -1, -1]]
    with pytest.raises(tfreel.Error, match=r"record 0.*PadBoxes\(2\)"):
        list(Loader(scenes, 2, transform=[PadBoxes(1)]))


def test_what_cannot_move_is_refused(tmp_path):
    data = tfreel.open(
        write_records(tmp_path / "a.tfrecord", [scene(**{"keypoint/x": [0.1, 0.7]})])
    )
    for fields in (None, ["image", "image/object/bbox/xmin"]):
        with pytest.raises(tfreel.UsageError, match="cannot move"):
            Loader(data, 1, fields=fields, transform=[RandomHorizontalFlip()])
    assert len(Loader(data, 1, as_tuple=True, transform=[RandomHorizontalFlip()]).batch(0, 0)) == 3


def test_a_pair_shares_one_draw_and_a_stereo_flip_swaps_it(tmp_path):
    left = picture(0)
    records = [{"left": encoded(left), "right": encoded(255 - left)}] * 8
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", records))
    first, second = Loader(data, 8, as_tuple=True, transform=[RandomResizedCrop(9)]).batch(0, 0)
    assert np.abs(first.astype(int) + second - 255).max() <= 2
    assert len({image.tobytes() for image in first}) == 8
    batch = Loader(data, 8, transform=[RandomHorizontalFlip(swap=("left", "right"))]).batch(0, 0)
    pairs = {(a.tobytes(), b.tobytes()) for a, b in zip(batch["left"], batch["right"], strict=True)}
    mirrored = left[:, ::-1]
    assert pairs == {
        (left.tobytes(), (255 - left).tobytes()),
        ((255 - mirrored).tobytes(), mirrored.tobytes()),
    }
