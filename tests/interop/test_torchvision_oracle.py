"""Each step beside torchvision's own, on real photos, at fixed parameters and in distribution."""

from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import picture
from torchvision import tv_tensors
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

from tfreel import transforms as T
from tfreel._images.geometry import Motion, move_boxes, render
from tfreel._images.steps import StepList, draw_ops
from tfreel._native import Interpolation, OpKind, PictureKind
from tfreel._transforms.policies import Brush


@pytest.fixture(scope="module")
def photos(real_data):
    paths = sorted((real_data / "photos").rglob("*.*"))[5::80]
    colour = [np.array(Image.open(path).convert("RGB"))[:301, :350] for path in paths]
    return [*colour, colour[0][:224, :224], colour[1][:33, :32, :1]]


def theirs(transform, pixels):
    return transform(torch.from_numpy(pixels.copy()).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def compare(found, expected, is_exact):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    errors = np.abs(found.astype(float) - expected).max(axis=2)
    assert not errors.any() if is_exact else (errors <= 2).mean() >= 0.99


def fixed(value):
    return value, value


EXACT = [
    ("RandomVerticalFlip", {"p": 1}),
    ("Resize", {"size": (97, 411), "interpolation": InterpolationMode.NEAREST}),
    ("Resize", {"size": 150, "interpolation": InterpolationMode.NEAREST}),
    ("Resize", {"size": (97, 411), "interpolation": InterpolationMode.NEAREST_EXACT}),
    ("Pad", {"padding": (1, 2, 3, 4), "fill": 9}),
    ("Pad", {"padding": (-3, 2)}),
    *(("Pad", {"padding": (7, 20), "padding_mode": m}) for m in ("edge", "reflect", "symmetric")),
    *(("RandomRotation", {"degrees": fixed(d), "expand": True}) for d in (90, 180, -90, 0)),
    *(("RandomSolarize", {"threshold": t, "p": 1}) for t in (0, 100, 127.5, 255)),
    *(("RandomPosterize", {"bits": bits, "p": 1}) for bits in (0, 1, 5, 8)),
    ("RandomEqualize", {"p": 1}),
    ("RandomAutocontrast", {"p": 1}),
    ("RandomInvert", {"p": 1}),
]
CLOSE = [
    *(
        ("Resize", {"size": size, "interpolation": mode, "antialias": antialias})
        for size in (100, (400, 120))
        for mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
        for antialias in (True, False)
    ),
    ("Resize", {"size": None, "max_size": 90}),
    *(
        ("RandomRotation", {"degrees": fixed(d), "interpolation": mode, **more})
        for d, more in [(17, {}), (-135, {"expand": True}), (30, {"center": (9, 20), "fill": 200})]
        for mode in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR)
    ),
    *(
        (
            "RandomAffine",
            {"degrees": fixed(10), "scale": fixed(s), "shear": (7, 7, -12, -12), **more},
        )
        for s in (0.6, 1.7)
        for more in ({}, {"interpolation": InterpolationMode.BILINEAR, "fill": None})
    ),
    *(
        ("ColorJitter", {name: fixed(factor)})
        for name in ("brightness", "contrast", "saturation")
        for factor in (0, 0.4, 1.8)
    ),
    *(("ColorJitter", {"hue": fixed(turn)}) for turn in (-0.5, -0.13, 0.02, 0.5)),
    *(("Grayscale", {"num_output_channels": count}) for count in (1, 3)),
    ("RandomGrayscale", {"p": 1}),
    *(
        ("GaussianBlur", {"kernel_size": size, "sigma": sigma})
        for size, sigma in [(23, 0.1), (23, 2.0), (3, 1.0), ((5, 21), 6.0), (1, 1.0)]
    ),
    *(("RandomAdjustSharpness", {"sharpness_factor": f, "p": 1}) for f in (0, 1.3, 2, 8)),
]


@pytest.mark.parametrize(("name", "arguments"), EXACT + CLOSE, ids=str)
def test_a_step_gives_torchvisions_pixels(photos, name, arguments):
    for pixels in photos:
        expected = theirs(getattr(v2, name)(**arguments), pixels)
        compare(getattr(T, name)(**arguments)(pixels), expected, (name, arguments) in EXACT)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("name", "amounts"),
    [
        *((shear, np.linspace(-0.3, 0.3, 61)[::7]) for shear in ("ShearX", "ShearY")),
        *((shear, np.linspace(0, 0.99, 31)[::4]) for shear in ("ShearX", "ShearY")),
        *((shift, [-31.9, 0.5, 17]) for shift in ("TranslateX", "TranslateY")),
        ("Rotate", [-135, 4.5, 45, 90]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_policys_warp_gives_torchvisions_pixels(photos, name, amounts, mode):
    policy = v2.RandAugment(interpolation=InterpolationMode(mode))
    brush = Brush(Interpolation[mode.upper()], (), False)
    for pixels in photos[-3:-1]:
        for amount in np.float32(amounts).tolist():

            def apply(image, amount=amount):
                return policy._apply_image_or_video_transform(
                    image, name, amount, policy.interpolation, policy._fill
                )

            found = render(pixels, draw_ops([brush.operation(name, [amount])], *pixels.shape[:2]))
            compare(found, theirs(apply, pixels), name.startswith("Translate"))


def test_a_bicubic_warp_is_pillows(photos):
    for pixels in photos[:3]:
        expected = Image.fromarray(pixels).rotate(23, Image.Resampling.BICUBIC, fillcolor=(1, 2, 3))
        found = T.RandomRotation(fixed(23), "bicubic", fill=(1, 2, 3))(pixels)
        compare(found, np.array(expected), False)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [c for c in EXACT + CLOSE if c[0][-4:] in ("size", "tion", "fine", "Pad")][::3],
    ids=str,
)
def test_deep_pixels_move_as_torchvisions_floats_do(photos, dtype, name, arguments):
    pixels = photos[0].astype(dtype)
    expected = theirs(getattr(v2, name)(**arguments), pixels.astype(np.float32))
    found = getattr(T, name)(**arguments)(pixels)
    assert found.dtype == dtype
    compare(found.astype(np.float32).clip(0), expected.clip(0), False)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomRotation", {"degrees": fixed(33)}),
        ("RandomRotation", {"degrees": fixed(90), "expand": True}),
        ("RandomAffine", {"degrees": fixed(-9), "scale": fixed(1.4), "shear": (7, 7, 3, 3)}),
        ("Pad", {"padding": (3, 9, 0, 1)}),
        ("RandomVerticalFlip", {"p": 1}),
    ],
    ids=str,
)
def test_boxes_and_masks_move_as_torchvisions_do(name, arguments):
    boxes, mask = (
        np.float32([[10, 8, 40, 30], [50, 30, 110, 76]]),
        picture(1, 80, 120)[..., 0] // 64,
    )
    more = {"fill": 255} if name != "RandomVerticalFlip" else {}
    expected_boxes, expected_mask = getattr(v2, name)(**arguments, **more)(
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(80, 120)), tv_tensors.Mask(mask)
    )
    ops = draw_ops([getattr(T, name)(**arguments)._step()], 80, 120)
    np.testing.assert_allclose(move_boxes(boxes, ops)[0], expected_boxes, atol=0.01)
    assert (
        render(mask, ops, Motion(PictureKind.MASK, fill=255)) == expected_mask.numpy()
    ).mean() > 0.999


def our_draws(step, count, size=(100, 150)):
    steps = StepList([step._step()])
    return [steps.draw(*size, seed).list() for seed in range(count)]


def signature(ops):
    """What the ops do, rounded, so that equal draws compare equal."""

    def parts(op):
        shift = (op.y.begin - op.y.start, op.x.begin - op.x.start)
        amount = np.ceil(op.amount) if op.kind == OpKind.SOLARIZE else op.amount
        numbers = np.array([amount, *shift, *np.multiply(op.matrix, 50)])
        return op.kind.name, *np.floor(100 * numbers + 0.37)  # no magnitude lies near that edge

    return tuple(parts(op) for op in ops if not op.is_whole)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("TrivialAugmentWide", {}),
        ("TrivialAugmentWide", {"num_magnitude_bins": 5}),
        ("RandAugment", {"num_ops": 1}),
        ("RandAugment", {"magnitude": 21}),
        *(("AutoAugment", {"policy": policy}) for policy in AutoAugmentPolicy),
    ],
    ids=str,
)
def test_a_policy_has_torchvisions_operations_and_magnitudes(name, arguments):
    count, brush, steps = 20_000, Brush(Interpolation.NEAREST, (), False), []
    policy, image = getattr(v2, name)(**arguments), torch.empty(3, 100, 150, dtype=torch.uint8)

    def note(image, operation, magnitude, **_):
        magnitude = round(magnitude, 5) if "Translate" in operation else magnitude  # 15.999999
        is_factor = operation in ("Brightness", "Color", "Contrast", "Sharpness")
        amount = round(255 * magnitude, 3) if operation == "Solarize" else magnitude + is_factor
        steps.append(brush.operation(operation, [amount]))
        return image

    policy._apply_image_or_video_transform = note
    torch.manual_seed(0)
    expected = Counter()
    for _ in range(count):
        steps.clear()
        policy(image)
        expected[signature(draw_ops(steps, 100, 150).list())] += 1
    found = Counter(map(signature, our_draws(getattr(T, name)(**arguments), count)))
    # Two samples of one distribution give a chi-square near the number of its values.
    values = found.keys() | expected.keys()
    chi_square = sum((found[v] - expected[v]) ** 2 / (found[v] + expected[v]) for v in values)
    assert chi_square < len(values) + 5 * (2 * len(values)) ** 0.5


def assert_same_deciles(found, expected, tolerance):
    deciles = np.arange(10, 100, 10)
    difference = np.percentile(found, deciles, axis=0) - np.percentile(expected, deciles, axis=0)
    assert np.abs(difference).max() <= tolerance


def their_draws(transform, count, size=(100, 150)):
    torch.manual_seed(0)
    return [transform.make_params([torch.empty(3, *size)]) for _ in range(count)]


def test_erased_areas_have_torchvisions_distribution():
    expected = [[p[name] for name in "ijhw"] for p in their_draws(v2.RandomErasing(), 4000)]
    assert_same_deciles([ops[-1].area for ops in our_draws(T.RandomErasing(1), 4000)], expected, 4)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_a_padded_crop_is_one_of_torchvisions(mode):
    arguments = {"padding": (1, 0, 2, 1), "pad_if_needed": True, "fill": 7, "padding_mode": mode}
    pixels, crop = picture(0, 5, 8), T.RandomCrop((7, 9), **arguments)
    found = {crop(pixels, np.random.default_rng(seed)).tobytes() for seed in range(200)}
    torch.manual_seed(0)
    assert found == {
        theirs(v2.RandomCrop((7, 9), **arguments), pixels).tobytes() for _ in range(200)
    }


def test_affine_warps_have_torchvisions_distribution():
    arguments = {"translate": (0.2, 0.1), "scale": (0.7, 1.3), "shear": (-9, 9, 0, 20)}
    expected = [
        F._geometry._get_inverse_affine_matrix([0, 0], *p.values())
        for p in their_draws(v2.RandomAffine(40, **arguments), 4000)
    ]
    found = [ops[-1].matrix for ops in our_draws(T.RandomAffine(40, **arguments), 4000)]
    assert_same_deciles(found, np.divide(expected, [75] * 3 + [50] * 3), 0.03)


def test_colour_jitter_draws_every_order_and_the_whole_range(photos):
    draws = [ops[1:] for ops in our_draws(T.ColorJitter(0.8, 0.4, (0.5, 3), 0.2), 4800)]
    orders = Counter(tuple(op.kind for op in ops) for ops in draws)
    assert (len(orders), min(orders.values()) > 150) == (24, True)
    names = ("brightness", "contrast", "saturation", "hue")
    found = [[{op.kind.name.lower(): op.amount for op in ops}[n] for n in names] for ops in draws]
    theirs_drawn = their_draws(v2.ColorJitter(0.8, 0.4, (0.5, 3), 0.2), 4800)
    assert_same_deciles(found, [[p[f"{n}_factor"] for n in names] for p in theirs_drawn], 0.08)
    for seed in range(24):
        ops = draw_ops([T.ColorJitter(0.4, 0.4, 0.4, 0.1)._step()], 224, 224, seed)
        expected = photos[-2]
        for op in ops.list()[1:]:
            adjust = getattr(F, f"adjust_{op.kind.name.lower()}")
            expected = theirs(lambda image, f=adjust, by=op.amount: f(image, by), expected)
        compare(render(photos[-2], ops), expected, False)
