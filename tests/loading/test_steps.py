"""The native steps in a loader: whatever runs them, and whatever kind of image they meet."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loading.test_spatial import extent, scene
from support import encoded, picture, write_records

import tfreel
from tfreel import Loader, UsageError, _native
from tfreel import transforms as T
from tfreel._images.geometry import render
from tfreel._images.steps import draw_ops

CROPS = [T.RandomResizedCrop((20, 36)), T.RandomHorizontalFlip()]
GEOMETRY = [
    T.RandomVerticalFlip(),
    T.Pad((3, 1), fill=9),
    T.RandomCrop((18, 30), 4, True, padding_mode="reflect"),
    T.Resize((25, 33), interpolation="bicubic"),
    T.RandomResizedCrop(16, interpolation="nearest"),
    T.RandomRotation(40, "bilinear", fill=50),
    T.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10, "bicubic"),
]
COLOUR = [
    T.ColorJitter(0.5, 0.5, 0.5, 0.2),
    T.RandomGrayscale(0.7),
    T.GaussianBlur(9),
    T.RandomSolarize(128),
    T.RandomPosterize(3),
    T.RandomEqualize(),
    T.RandomAutocontrast(),
    T.RandomAdjustSharpness(2),
    T.RandomInvert(),
    T.RandomErasing(0.8, value="random"),
]
POLICIES = [
    T.TrivialAugmentWide(interpolation="bilinear"),
    T.RandAugment(),
    T.AutoAugment("cifar10"),
    T.RandomApply([T.RandomChoice([T.RandomInvert(1), T.RandomVerticalFlip(1)], [1, 3])], 0.9),
]
STEPS = GEOMETRY + COLOUR + POLICIES


def name(step):
    return type(step).__name__


def images(data, steps, **options):
    return Loader(data, len(data), as_tuple=True, transform=steps, **options).batch(0, 0)[0]


def unchanged(sample, rng):
    return sample


@pytest.mark.parametrize("step", STEPS, ids=name)
def test_the_same_bytes_whoever_runs_a_step(pictures_path, step):
    data = tfreel.open(pictures_path)
    optional = tfreel.open(pictures_path, schema={"image": tfreel.Image(optional=True)})
    after = [T.Normalize(), T.RandomErasing(value=(1, 2, 3))]
    head = [*CROPS, T.RandomInvert(0)]  # which ends the run of geometry in every list alike
    expected = images(data, [*head, step, *after])
    assert not np.array_equal(expected, images(data, [*head, T.RandomInvert(0), *after]))
    for source, steps in [
        (optional, [*head, step, *after]),
        (data, [*head, unchanged, step, *after]),
        (data, [*head, step, unchanged, after[0], unchanged, after[1]]),
    ]:
        assert np.array_equal(images(source, steps), expected)
    planar = images(data, [*head, step, *after], channels_first=True, threads=3)
    assert np.array_equal(planar.transpose(0, 2, 3, 1), expected)


@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=5), st.integers(1, 4), st.data())
def test_vector_and_portable_code_agree_and_passes_fuse_exactly(steps, channels, data):
    size = data.draw(st.tuples(st.integers(1, 90), st.integers(1, 90)))
    pixels = np.random.default_rng(size).integers(0, 256, (*size, channels), np.uint8)
    placed = [
        s._lowered()._step()._replace(salt=i, resamples_anew=True) for i, s in enumerate(steps, 1)
    ]
    fused = render(pixels, _native.Steps([s.native() for s in placed]).draw(*size, 9, ()))
    _native.limit_instructions(data.draw(st.integers(0, 1)))
    try:
        for step in placed:
            pixels = render(pixels, draw_ops([step], *pixels.shape[:2], 9))
    finally:
        _native.limit_instructions(2)
    assert np.array_equal(fused, pixels)


@pytest.mark.parametrize(
    "step", [s for s in COLOUR if name(s) not in ("GaussianBlur", "RandomErasing")], ids=name
)
def test_colour_leaves_alpha_alone(step):
    pixels = picture(0, channels=4)
    for seed in range(5):
        found, colours = (step(p, np.random.default_rng(seed)) for p in (pixels, pixels[..., :3]))
        assert np.array_equal(found, np.dstack([colours, pixels[..., 3]]))


@pytest.mark.parametrize("dtype", ["uint16", "float32", "int32"])
@pytest.mark.parametrize("step", GEOMETRY, ids=name)
def test_deep_images_move_as_bytes_do(step, dtype):
    pixels = picture(0) // 2 + 60  # so that nothing overshoots
    deep, plain = (step(p, np.random.default_rng(1)) for p in (pixels.astype(dtype), pixels))
    assert deep.dtype == dtype
    assert np.abs(deep - plain.astype(float)).max() <= 1.5


def test_what_a_step_cannot_take_is_refused_by_name(tmp_path, pictures):
    deep = tfreel.open(write_records(tmp_path / "a.tfrecord", [{"image": picture().astype("u2")}]))
    with pytest.raises(UsageError, match=r"RandomEqualize needs uint8.*3 of uint16"):
        Loader(deep, 1, transform=[*CROPS, T.RandomEqualize()])
    with pytest.raises(UsageError, match=r"RandAugment needs uint8.*float32"):
        T.RandAugment()(picture().astype("f4"))
    with pytest.raises(UsageError, match=r"GaussianBlur.*before Normalize"):
        Loader(pictures, 1, transform=[T.Normalize(), T.GaussianBlur(3)])
    with pytest.raises(tfreel.Error, match="alpha channel, which Grayscale"):
        T.Grayscale()(picture(channels=4))
    with pytest.raises(tfreel.DataError, match=r"record 0.*3 channels. Give fill"):
        images(pictures, [*CROPS, T.Pad(1, fill=(1, 2))])


def test_grayscale_changes_the_channels(pictures):
    grey = images(pictures, [*CROPS, T.Grayscale(), T.Normalize(0.5, 0.5)], channels_first=True)
    again = images(pictures, [*CROPS, T.Grayscale(), T.Grayscale(3), T.Normalize(0.5, 0.5)])
    assert grey.shape == (23, 1, 20, 36)
    assert np.array_equal(again, grey[:, 0, :, :, None].repeat(3, axis=3))


@pytest.fixture
def scenes(tmp_path):
    return tfreel.open(write_records(tmp_path / "scenes.tfrecord", [scene()] * 16))


FIELDS = ["image", "mask", "boxes", "box_labels", "image/object/mask"]


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomRotation(60, fill=0)],
        [T.RandomResizedCrop(64, (0.5, 1)), T.RandomAffine(0, (0.3, 0.3)), T.RandomVerticalFlip()],
        [T.Pad((30, 2, 0, 9)), T.Resize((90, 90), interpolation="bicubic")],
        [T.RandomCrop(100, pad_if_needed=True, padding_mode="edge"), unchanged, T.RandomAffine(9)],
        [T.RandomChoice([unchanged, T.RandomAffine(0, shear=30, interpolation="bilinear")])],
    ],
)
def test_geometry_moves_masks_and_boxes_with_the_image(scenes, steps):
    (batch,) = Loader(scenes, 16, fields=FIELDS, as_tuple=True, transform=steps)
    checked = 0
    for image, mask, boxes, labels, instances in zip(*batch, strict=True):
        assert set(np.unique(mask)) - {0, 255} <= set(labels.tolist())
        for box, label, instance in zip(boxes, labels, instances, strict=True):
            assert np.array_equal(instance == 1, mask == label)
            assert ((image[..., label - 1] > 127) != (mask == label)).mean() < 0.02
            if instance.any():
                beyond = (extent(instance) - box) * [-1, -1, 1, 1]
                is_cut = min(box[:2]) == 0 or (box[2:] == mask.shape[::-1]).any()
                assert beyond.max() <= 1
                assert is_cut or beyond.min() >= -2
                checked += 1
    assert checked > 16


def test_colour_leaves_annotations_alone_and_a_pair_shares_its_draws(scenes, tmp_path):
    plain, coloured = (
        Loader(scenes, 16, fields=FIELDS, transform=[*CROPS, *more]).batch(0, 0)
        for more in ([], COLOUR)
    )
    assert not np.array_equal(plain.pop("image"), coloured.pop("image"))
    np.testing.assert_equal(coloured, plain)
    records = [{"left": encoded(picture(0)), "right": encoded(picture(0))}] * 8
    pairs = tfreel.open(write_records(tmp_path / "pairs.tfrecord", records))
    left, right = Loader(pairs, 8, as_tuple=True, transform=CROPS + COLOUR[:3] + POLICIES).batch(
        0, 0
    )
    assert np.array_equal(left, right)
    assert len({image.tobytes() for image in left}) == 8


def test_padding_keeps_the_fill_that_it_was_given(tmp_path):
    data = tfreel.open(
        write_records(tmp_path / "a.tfrecord", [{"image": np.full((2, 4, 3), 9, "u1")}])
    )
    found = images(data, [T.CenterCrop((4, 4)), T.Letterbox((6, 4), fill=5)])
    assert found[0, :, 0, 0].tolist() == [5, 0, 9, 9, 0, 5]


def test_erasing_after_normalize_writes_normal_noise(pictures):
    steps = [T.Resize((200, 200)), T.Normalize(-9, 1), T.RandomErasing(1, value="random")]
    found = images(pictures, steps)
    noise = found[found < 8]
    assert 0.1 < len(noise) / found.size < 0.25
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.01)
    assert (np.abs(noise) > 2).mean() == pytest.approx(0.0455, abs=0.005)


def test_half_precision(pictures):
    def batch(dtype, *more):
        return images(
            pictures, [*CROPS, T.Normalize(dtype=dtype), T.RandomErasing(value="random"), *more]
        )

    assert np.array_equal(batch("float16"), batch("float32").astype(np.float16))
    mixed = batch(np.float16, T.MixUp())
    assert mixed.dtype == np.float16
    np.testing.assert_allclose(mixed, batch("float32", T.MixUp()), atol=4e-3)
    with pytest.raises(UsageError, match="cannot work on bfloat16"):
        batch("bfloat16", unchanged)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("mixer", [T.MixUp(0.8), T.CutMix()], ids=name)
def test_mixing_weighs_labels_as_it_weighs_pixels(pictures, mixer, channels_first):
    options = {"as_tuple": True, "shuffle": True, "channels_first": channels_first}
    steps, shares = [*CROPS, T.Normalize()], set()
    plain = Loader(pictures[:21], 7, transform=steps, **options)
    mixed = Loader(pictures[:21], 7, transform=[*steps, mixer], **options)
    for (own, numbers), (found, labels) in zip(plain, mixed, strict=True):
        other, hot = np.roll(own, 1, axis=0), np.eye(3, dtype=np.float32)[numbers]
        row = np.flatnonzero(numbers != np.roll(numbers, 1))[0]
        share = labels[row, numbers[row]]
        assert labels.dtype == np.float32
        np.testing.assert_allclose(
            labels, share * hot + (1 - share) * np.roll(hot, 1, 0), atol=1e-6
        )
        if name(mixer) == "MixUp":
            np.testing.assert_allclose(found, share * own + (1 - share) * other, atol=1e-5)
        else:
            pasted = (found != own).any(axis=(0, 1 if channels_first else 3))
            assert ((found == own) | (found == other)).all()
            assert pasted.mean() == pytest.approx(1 - share)
        shares.add(share)
    assert len(shares) == 3


def test_a_choice_between_mixers_is_made_for_each_batch(pictures):
    steps = [T.Resize((16, 16)), T.Normalize()]
    mixers = T.RandomApply([T.RandomChoice([T.MixUp(9), T.CutMix(9)])], 0.7)
    own, loader = images(pictures, steps), Loader(pictures, 23, transform=[*steps, mixers])
    kept = np.array([(loader.batch(epoch, 0)["image"] == own).mean() for epoch in range(200)])
    kinds = [(kept == 1).mean(), (kept < 0.1).mean()]
    assert kinds == pytest.approx([0.3, 0.35], abs=0.1)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: [T.MixUp(), T.Normalize()], "MixUp works across a batch. It goes last"),
        (lambda: [T.RandomChoice([T.MixUp(), T.RandomInvert()])], "beside MixUp or CutMix"),
        (lambda: [T.Views([CROPS]), T.CutMix()], "not beside Views"),
        (lambda: [T.Views([[T.Views([CROPS])]])], "one Views at most"),
        (lambda: [T.Views(CROPS)], "a list of steps for each view"),
        (lambda: [T.RandomApply([T.Normalize()])], "cannot hold Normalize"),
        (lambda: [T.RandomApply([])], "takes a list of steps"),
        (lambda: [T.RandomChoice(CROPS, [1])], "p takes one number|p takes 2 numbers"),
        (lambda: [CROPS, T.Normalize()], "holds another list"),
        (lambda: [T.Resize(8, interpolation="lanczos")], "one of bilinear, bicubic"),
        (lambda: [T.ColorJitter(hue=0.6)], "hue takes one number from 0 to 0.5"),
        (lambda: [T.GaussianBlur(4)], "kernel_size is odd"),
        (lambda: [T.RandomSolarize(0.5)], "pass 128"),
        (lambda: [T.RandAugment(magnitude=31)], "from 0 to 30"),
        (lambda: [T.RandomRotation((9, 3))], r"\(least, most\)"),
        (lambda: [T.Normalize(dtype="int8")], "one of float32"),
    ],
)
def test_slips_in_a_list_are_explained(pictures, slip, message):
    with pytest.raises(UsageError, match=message):
        Loader(pictures, 4, transform=slip())


def test_mixing_takes_a_functions_vectors_and_misses_no_renamed_label(pictures):
    def smoothed(sample, rng):
        return sample | {"label": np.eye(3)[sample["label"]] * 0.7 + 0.1}

    labels = Loader(pictures, 9, transform=[*CROPS, smoothed, T.MixUp()]).batch(0, 0)["label"]
    assert (labels.shape, labels.min()) == ((9, 3), pytest.approx(0.1))
    steps = [*CROPS, lambda s, rng: {"image": s["image"], "y": s["label"]}, T.MixUp()]
    with pytest.raises(UsageError, match="mixes the field 'label', and not 'y'"):
        Loader(pictures, 9, transform=steps).batch(0, 0)


def test_mixing_refuses_boxes(scenes):
    with pytest.raises(UsageError, match="not boxes, masks"):
        Loader(scenes, 4, transform=[T.CutMix()])


def test_resize_takes_its_arguments_in_torchvisions_order():
    assert T.Resize(8, "nearest", 20) == T.Resize(8, interpolation="nearest", max_size=20)
    with pytest.raises(UsageError, match="max_size=1333"):
        T.Resize(800, 1333)
