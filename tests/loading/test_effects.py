"""The steps that are effects of the core: everything in a sample follows them."""

from dataclasses import replace

import numpy as np
import pytest
from painted import CLASSES, colour_of, painted_scenes
from PIL import Image
from support import encoded, picture, save

import tfreel
from tfreel import _native
from tfreel import transforms as T

LINEAR = [
    T.RandomTranspose(1),
    T.RandomRotate90(),
    T.D4(),
    T.Affine((0.8, 1.2), (-0.1, 0.1), rotate=(-180, 180), shear=(-10, 10), p=1),
    T.Affine(0.6, rotate=30, fit_output=True, p=1),
]
BENDING = [T.RandomPerspective(0.4, 1), T.ElasticTransform(200, 8)]
FRAMING = [T.LongestMaxSize([90, 200]), T.PadIfNeeded(150, 32, "random")]
PAINTING = [
    T.RandomBrightnessContrast(p=1),
    T.RandomGamma((0.4, 0.6), p=1),
    T.BoxBlur(p=1),
    T.MotionBlur(p=1),
    T.GaussianNoise(),
    T.CoarseDropout(p=1),
    T.HueSaturationValue(p=1),
    T.CLAHE(p=1),
]


def name_of(step):
    return type(step).__name__


def samples(data, steps, epochs=2):
    loader = tfreel.Loader(data, 1, transform=steps)
    return [{k: v[0] for k, v in batch.items()} for _ in range(epochs) for batch in loader]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    path = tmp_path_factory.mktemp("painted") / "set"
    tfreel.pack(painted_scenes(6), path, box_format="xyxy", classes=CLASSES)
    stored = tfreel.open(path).schema
    key = stored.roles["keypoints"]
    return tfreel.open(path, schema={key: replace(stored[key], pairs=((0, 1),))})


@pytest.mark.parametrize("step", LINEAR + BENDING + FRAMING, ids=name_of)
def test_objects_stay_on_their_pixels(scenes, step):
    fields = ["image", "boxes", "box_labels", "masks", "keypoints"]
    for batch in tfreel.Loader(scenes, 1, transform=[step], fields=fields):
        image, *objects = (batch[name][0] for name in fields)
        for box, label, mask, points in zip(*objects, strict=True):
            is_painted = (image == colour_of(label)).all(2)
            assert mask[is_painted].all()
            assert is_painted[mask > 0].mean() > 0.7
            rows, columns = np.nonzero(mask)
            extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(box, extent, atol=1.5)
            assert all(mask[int(y), int(x)] for x, y, visibility in points if visibility)


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    """The flow points along the ramp in `depth`, and `large` is the image at twice the size."""
    y, x = np.mgrid[:48, :64].astype(np.float32)
    image = np.dstack([4 * x, 5 * y, 2 * (x + y)]).astype(np.uint8)
    row = {"image": image, "large": image.repeat(2, 0).repeat(2, 1), "depth": 4 * x + 1}
    row |= {"flow": np.dstack([np.full_like(x, 3), np.zeros_like(x)])}
    tfreel.pack([row] * 4, path := tmp_path_factory.mktemp("maps") / "set")
    return tfreel.open(path)


@pytest.mark.parametrize("step", LINEAR + BENDING, ids=name_of)
def test_every_picture_shows_the_same_view(maps, step):
    for batch in tfreel.Loader(maps, 1, transform=[step], fields=["image", "large", "depth"]):
        red, depth = batch["image"][0, ..., 0].astype(int), np.squeeze(batch["depth"][0])
        assert (np.abs(red - depth)[depth > 0] < 5).mean() > 0.9
        assert np.median(np.abs(batch["large"][0, ::2, ::2, 0] - red)) < 4


@pytest.mark.parametrize("step", LINEAR, ids=name_of)
def test_vectors_turn_with_the_picture(maps, step):
    for sample in samples(maps, [step]):
        depth, (y, x) = np.squeeze(sample["depth"]), np.array(sample["flow"].shape[:2]) // 2
        across, down = np.rint(3 * sample["flow"][y, x]).astype(int)
        assert depth[y + down, x + across] - depth[y, x] == pytest.approx(36, abs=8)


@pytest.mark.parametrize("step", BENDING, ids=name_of)
def test_a_step_that_bends_refuses_vectors_by_name(maps, step):
    with pytest.raises(tfreel.UsageError, match="'flow'"):
        samples(maps, [T.RandomApply([step])])


@pytest.mark.parametrize("step", PAINTING, ids=name_of)
def test_painting_changes_images_alone_and_alike_on_every_path(maps, step):
    plain, found = samples(maps, None, 1)[0], []
    for most in range(3):  # which ends with all instructions allowed
        _native.limit_instructions(most)
        found.append(samples(maps, [step], 1)[0])
    np.testing.assert_equal(found[0], found[-1])
    assert not np.array_equal(found[0]["image"], plain["image"])
    assert np.array_equal(found[0]["depth"], plain["depth"])


@pytest.mark.parametrize("step", PAINTING[:6], ids=name_of)
def test_sixteen_bits_are_painted_as_eight_are(step):
    image = picture(0, 40, 40)
    narrow, wide = (step(own, np.random.default_rng(1)) for own in (image, image * np.uint16(257)))
    assert wide.dtype == np.uint16
    assert np.abs(wide / 257 - narrow).max() < 1.5


@pytest.mark.parametrize("step", PAINTING[6:], ids=name_of)
def test_steps_that_count_levels_refuse_other_types(step):
    with pytest.raises(tfreel.UsageError, match="uint8"):
        step(np.zeros((8, 8, 3), np.uint16))


@pytest.mark.parametrize("step", [*LINEAR, *BENDING, *FRAMING, *PAINTING], ids=name_of)
def test_the_smallest_pictures_pass(step):
    for shape in [(1, 1, 3), (1, 7, 1), (5, 2, 4)]:
        assert step(np.ones(shape, np.uint8), np.random.default_rng(0)).shape[2] == shape[2]


@pytest.mark.parametrize("options", [{"quality": 80}, {"lossless": True}])
def test_webp_in_place_has_pillows_pixels(tmp_path, options):
    for name in ("a/0", "b/1"):
        save(tmp_path / f"set/{name}.webp", encoded(picture(1, 61, 83), "WEBP", **options))
    whole = np.array(Image.open(tmp_path / "set/a/0.webp"))
    data, step = tfreel.open(tmp_path / "set"), T.Pad((-17, -23, -9, -5))
    loader = tfreel.Loader(data, 2, transform=[step], fields=["image"])
    for batch in (*loader, *loader):
        assert np.array_equal(batch["image"][1], whole[23:-5, 17:-9])
    assert np.array_equal(data[0]["image"], whole)
    assert loader.stats()["decoded_in_python"] < 2 or not _native.WEBP_DECODER
