"""The steps for objects beside torchvision's, and objects through other libraries' steps."""

import json

import numpy as np
import pytest
from loading.test_objects import FIELDS, PAIRS, check_painted, rows_of
from painted import CLASSES, painted_scenes
from support import picture, save

import tfreel
from tfreel import transforms as T

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "packed"
    tfreel.pack(painted_scenes(4), folder, encode="png", classes=CLASSES, shuffle=False)
    return tfreel.open(folder, schema=PAIRS)


def theirs(sample):
    size = sample["image"].shape[:2]
    return {
        "image": tv_tensors.Image(sample["image"].transpose(2, 0, 1)),
        "boxes": tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size),
        "labels": torch.from_numpy(sample["box_labels"]),
        "masks": tv_tensors.Mask(sample["masks"]),
        "keypoints": tv_tensors.KeyPoints(sample["keypoints"][..., :2], canvas_size=size),
    }


@pytest.mark.parametrize(
    "step",
    [
        v2.ScaleJitter((150, 90), (1.3, 1.3)),
        v2.RandomShortestSize(70),
        v2.RandomShortestSize([200], 150),
        v2.SanitizeBoundingBoxes(36),
        v2.Compose([v2.CenterCrop(64), v2.SanitizeBoundingBoxes(12)]),
        v2.RandomAffine(0, scale=(0.8, 0.8), interpolation=v2.InterpolationMode.BILINEAR),
    ],
    ids=lambda step: type(step).__name__,
)
def test_fixed_parameters_give_torchvisions_results(scenes, step):
    expected = step(theirs(scenes[1]))
    row = rows_of(
        tfreel.Loader(scenes[1:], 1, fields=FIELDS, transform=T.from_torchvision(step)).batch(0, 0)
    )[0]
    assert np.abs(row["image"].astype(int) - expected["image"].permute(1, 2, 0).numpy()).max() <= 1
    np.testing.assert_allclose(row["boxes"], expected["boxes"], atol=1e-3)
    assert row["box_labels"].tolist() == expected["labels"].tolist()
    assert (row["masks"] != expected["masks"].numpy()).mean() < 0.01
    points, is_visible = expected["keypoints"][expected["labels"] - 1], row["keypoints"][..., 2] > 0
    np.testing.assert_allclose(row["keypoints"][..., :2][is_visible], points[is_visible], atol=1e-3)


@pytest.mark.parametrize(
    "step", [v2.RandomIoUCrop(), v2.RandomZoomOut(), v2.RandomPhotometricDistort()], ids=repr
)
def test_random_draws_are_spread_as_torchvisions(scenes, step):
    def measures(image, boxes):
        return [
            *image.shape[:2],
            len(boxes),
            boxes[:, :2].mean(),
            image[..., 0].mean(),
            image.std(),
        ]

    torch.manual_seed(0)
    steps, sample, count = v2.Compose([step, v2.SanitizeBoundingBoxes()]), scenes[0], 500
    drawn = (steps(theirs(sample)) for _ in range(count))
    expected = np.array(
        [measures(s["image"].permute(1, 2, 0).numpy(), s["boxes"].numpy()) for s in drawn]
    )
    loader = tfreel.Loader(
        scenes[[0] * count], 1, fields=FIELDS[:2], transform=T.from_torchvision(steps)
    )
    found = np.array([measures(batch["image"][0], batch["boxes"][0]) for batch in loader])
    spread = expected.std(axis=0)
    assert (np.abs(found.mean(axis=0) - expected.mean(axis=0)) <= 0.25 * spread + 1e-3).all()
    assert (np.abs(found.std(axis=0) - spread) <= 0.25 * spread + 1e-3).all()


def albumentations_step(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    A = pytest.importorskip("albumentations")
    params = {
        "bbox_params": A.BboxParams("pascal_voc"),
        "keypoint_params": A.KeypointParams("xy", remove_invisible=False),
    }
    return T.Albumentations(A.Compose([A.HorizontalFlip(p=1), A.CenterCrop(90, 36)], **params))


@pytest.mark.usefixtures("only_loopback")
@pytest.mark.parametrize("library", ["torchvision", "albumentations"])
def test_other_libraries_carry_masks_and_points(scenes, library, monkeypatch):
    steps = v2.Compose(
        [v2.RandomHorizontalFlip(1), v2.CenterCrop((90, 36)), v2.SanitizeBoundingBoxes()]
    )
    step = T.Torchvision(steps) if library == "torchvision" else albumentations_step(monkeypatch)
    for row in rows_of(tfreel.Loader(scenes, 4, fields=FIELDS, transform=[step]).batch(0, 0)):
        check_painted(row)
        assert row["box_labels"].tolist() == [2]
        assert row["keypoints"][0, :2, 2].tolist() == [1, 2]


def test_targets_leave_out_spare_rows(scenes):
    import tfreel.torch

    for fields, last in ((FIELDS, []), (None, [T.PadBoxes(5)])):
        options = {"as_tuple": False, "fields": fields, "transform": [T.Resize((32, 32)), *last]}
        first, _ = tfreel.torch.targets(tfreel.torch.Loader(scenes, 2, **options).batch(0, 0))
        shapes = {name: tuple(value.shape) for name, value in first.items()}
        assert shapes == {
            "boxes": (2, 4),
            "labels": (2,),
            "masks": (2, 32, 32),
            "keypoints": (2, 3, 3),
        }


def test_masks_are_pycocotools_apart_from_the_edge(tmp_path):
    coco_masks, ndimage = (
        pytest.importorskip("pycocotools.mask"),
        pytest.importorskip("scipy.ndimage"),
    )
    outlines = np.random.default_rng(0).uniform(0, 60, (8, 1, 10)).tolist()
    annotations = [{"image_id": 1, "category_id": 1, "segmentation": own} for own in outlines]
    content = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "a"}]}
    save(tmp_path / "a.png", picture(0, 60, 64))
    tfreel.pack(
        save(tmp_path / "a.json", json.dumps(content | {"annotations": annotations})),
        tmp_path / "out",
    )
    for ours, outline in zip(tfreel.open(tmp_path / "out")[0]["masks"], outlines, strict=True):
        expected = coco_masks.decode(coco_masks.frPyObjects(outline, 60, 64))[..., 0]
        is_edge = ndimage.maximum_filter(expected | ours, 3) != ndimage.minimum_filter(
            expected & ours, 3
        )
        assert np.array_equal(ours[~is_edge], expected[~is_edge])
        assert (ours != expected).sum() < 0.2 * expected.sum()


def turning_steps():
    A = pytest.importorskip("albumentations")
    params = {
        "bbox_params": A.BboxParams("pascal_voc"),
        "keypoint_params": A.KeypointParams("xy", remove_invisible=False),
    }

    def wrapped(step):
        return T.Albumentations(A.Compose([step], **params))

    return {
        "flip": (wrapped(A.HorizontalFlip(p=1)), T.RandomHorizontalFlip(1)),
        "upside down": (wrapped(A.VerticalFlip(p=1)), T.RandomVerticalFlip(1)),
        "reflected turn": (
            wrapped(A.Rotate((20, 20), border_mode=4, p=1)),
            T.RandomRotation((20, 20)),
        ),
        "reflected padding": (wrapped(A.Pad(30, border_mode=4)), T.Pad(30)),
        "resize": (wrapped(A.Resize(200, 300)), T.Resize((200, 300))),
        "torchvision's flip": (
            T.Torchvision(v2.RandomHorizontalFlip(1)),
            T.RandomHorizontalFlip(1),
        ),
        "torchvision's other": (T.Torchvision(v2.RandomVerticalFlip(1)), T.RandomVerticalFlip(1)),
    }


@pytest.mark.usefixtures("only_loopback")
def test_wrapped_steps_put_points_where_native_ones_do(scenes):
    for name, steps in turning_steps().items():
        found, expected = (
            tfreel.Loader(scenes, 1, fields=FIELDS, transform=[step]).batch(0, 0)["keypoints"]
            for step in steps
        )
        np.testing.assert_allclose(found, expected, atol=0.01, err_msg=name)
