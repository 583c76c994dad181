"""What each of Albumentations' steps is in the core, going by its class's name and attributes.

Each function raises UsageError, or gives None, for arguments that only Albumentations takes.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.steps import Step
from tfreel._native import OpKind, StepKind
from tfreel._transforms import colour, geometry, photometric, warps
from tfreel._transforms.colour import colour_step
from tfreel._transforms.policies import choice, sequence
from tfreel._transforms.warps import moving_step

# By OpenCV's numbers.
_INTERPOLATIONS = {0: "nearest", 1: "bilinear", 2: "bicubic", 5: "bilinear", 6: "nearest-exact"}
_BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 4: "reflect"}
_NEAREST, _NEAREST_EXACT = 0, 6


def _interpolation(part: Any) -> str:
    is_picked = part.mask_interpolation in (_NEAREST, _NEAREST_EXACT)
    if not is_picked or getattr(part, "area_for_downscale", None):
        raise UsageError("The core picks a mask's pixels, and has no filter by area.")
    return _INTERPOLATIONS.get(part.interpolation, "")


def _fill(part: Any) -> dict[str, Any]:
    return {"image": part.fill} | ({} if part.fill_mask is None else {"mask": part.fill_mask})


def _warped(step: Step, part: Any) -> Step:
    border = _BORDERS.get(part.border_mode, "")
    return warps.bordered(step, _fill(part), border, _interpolation(part))


def _resized(step: Step, part: Any) -> Step:
    step = geometry.filtered(step, _interpolation(part), antialias=False)
    return step._replace(picks_corners=part.mask_interpolation == _NEAREST)


def _padding(part: Any, position: str, size: Any, multiple: Any = 1) -> Step:
    border = _BORDERS.get(part.border_mode, "")
    return warps.PadIfNeeded(size, multiple, position, _fill(part), border)._step()


def _pad_if_needed(part: Any) -> Step:
    size = part.min_height or 1, part.min_width or 1
    multiple = part.pad_height_divisor or 1, part.pad_width_divisor or 1
    return _padding(part, part.position, size, multiple)


def _crop(part: Any) -> Step:
    size, is_random = (part.height, part.width), type(part).__name__ == "RandomCrop"
    middle = moving_step("crop")._replace(height=part.height, width=part.width)
    crop = geometry.RandomCrop(size)._step() if is_random else middle
    return sequence([_padding(part, part.pad_position, size), crop]) if part.pad_if_needed else crop


def _fixed_crop(part: Any) -> Step | None:
    step = moving_step("crop", part.y_min, part.x_min)
    step = step._replace(height=part.y_max - part.y_min, width=part.x_max - part.x_min)
    return None if part.pad_if_needed else step


def _sized_crop(part: Any) -> Step:
    crop = moving_step("sized_crop", *part.min_max_height, part.w2h_ratio)
    return sequence([crop, _resized(Step(StepKind.RESIZE, *part.size), part)])


def _fit(part: Any) -> Step:
    sides = part.max_size_hw if part.max_size is None else np.repeat(part.max_size, 2).tolist()
    step = moving_step("fit", *(side or 0 for side in sides))
    return _resized(step._replace(expand=type(part).__name__ == "SmallestMaxSize"), part)


def _affine(part: Any) -> Step:
    shifts = part.translate_percent or 0, part.translate_px
    choices = part.keep_ratio, part.balanced_scale, part.fit_output
    return _warped(
        warps.Affine(part.scale, *shifts, part.rotate, part.shear, *choices)._step(), part
    )


def _rotate(part: Any) -> Step | None:
    return None if part.crop_border else _warped(warps.Affine(rotate=part.limit)._step(), part)


def _perspective(part: Any) -> Step | None:
    step = moving_step("perspective_in", *part.scale, part.keep_size)
    return None if part.fit_output else _warped(step, part)


def _elastic(part: Any) -> Step:
    kernel = 17 if part.approximate else warps.kernel_for(part.sigma)
    noise = part.same_dxdy, part.noise_distribution == "gaussian"
    return _warped(moving_step("elastic", part.alpha, part.sigma, kernel, *noise, 0), part)


def _brightness_contrast(part: Any) -> Step | None:
    limits = part.brightness_limit, part.contrast_limit, part.brightness_by_max
    return None if part.ensure_safe_range else photometric.RandomBrightnessContrast(*limits)._step()


def _colour_jitter(part: Any) -> Step:
    step = colour.ColorJitter(part.brightness, part.contrast, part.saturation)._step()
    hue = photometric.HueSaturationValue([180 * end for end in part.hue], 0, 0, p=1)._step()
    return step._replace(children=(*step.children, *[hue] * any(part.hue)))


def _grey(part: Any) -> Step | None:
    is_known = part.method == "weighted_average" and part.num_output_channels in (1, 3)
    return colour_step(OpKind.GREY, int(part.num_output_channels == 1)) if is_known else None


def _odd(limits: Any) -> list[int]:
    return [max(3, side | 1) for side in limits]


def _gaussian_blur(part: Any) -> Step:
    """A size of 0 stands for one that holds the whole bell."""
    low, high = part.blur_limit
    sides = Counter(
        (side or 2 * int(3.5 * part.sigma_limit[1])) | 1 for side in range(low, high + 1)
    )
    sigma = [max(end, 0.01) for end in part.sigma_limit]
    return choice([colour.GaussianBlur(n, sigma)._step() for n in sides], list(sides.values()))


def _motion_blur(part: Any) -> Step:
    line = part.angle_range, part.direction_range, part.allow_shifted
    return photometric.MotionBlur(_odd(part.blur_limit), *line)._step()


def _noise(part: Any) -> Step | None:
    step = photometric.GaussianNoise(part.mean_range, part.std_range, part.per_channel)._step()
    return step if part.noise_scale_factor == 1 else None


def _dropout(part: Any) -> Step:
    sizes = part.num_holes_range, part.hole_height_range, part.hole_width_range
    return photometric.CoarseDropout(*sizes, _fill(part))._step()


STEPS: dict[str, Callable[[Any], Step | None]] = {
    "NoOp": lambda _: sequence([]),
    "HorizontalFlip": lambda _: geometry.RandomHorizontalFlip(1)._step(),
    "VerticalFlip": lambda _: geometry.RandomVerticalFlip(1)._step(),
    "Transpose": lambda _: warps.RandomTranspose()._step(),
    "RandomRotate90": lambda _: warps.RandomRotate90()._step(),
    "D4": lambda _: warps.D4()._step(),
    "SquareSymmetry": lambda _: warps.D4()._step(),
    "Crop": _fixed_crop,
    "CenterCrop": _crop,
    "RandomCrop": _crop,
    "RandomSizedCrop": _sized_crop,
    "RandomResizedCrop": lambda part: _resized(
        geometry.RandomResizedCrop(part.size, part.scale, part.ratio)._step(), part
    ),
    "Resize": lambda part: _resized(geometry.Resize((part.height, part.width))._step(), part),
    "RandomScale": lambda part: _resized(
        moving_step("scale", *(1 + end for end in part.scale_limit)), part
    ),
    "LongestMaxSize": _fit,
    "SmallestMaxSize": _fit,
    "PadIfNeeded": _pad_if_needed,
    "Affine": _affine,
    "ShiftScaleRotate": _affine,
    "Rotate": _rotate,
    "Perspective": _perspective,
    "ElasticTransform": _elastic,
    "RandomBrightnessContrast": _brightness_contrast,
    "RandomGamma": lambda part: photometric.RandomGamma(
        [end / 100 for end in part.gamma_limit]
    )._step(),
    "HueSaturationValue": lambda part: photometric.HueSaturationValue(
        part.hue_shift_limit, part.sat_shift_limit, part.val_shift_limit
    )._step(),
    "ColorJitter": _colour_jitter,
    "ToGray": _grey,
    "InvertImg": lambda _: colour_step(OpKind.INVERT),
    "CLAHE": lambda part: photometric.CLAHE(part.clip_limit, part.tile_grid_size[::-1])._step(),
    "Blur": lambda part: photometric.BoxBlur(_odd(part.blur_limit))._step(),
    "GaussianBlur": _gaussian_blur,
    "MotionBlur": _motion_blur,
    "GaussNoise": _noise,
    "CoarseDropout": _dropout,
}
