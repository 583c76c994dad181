"""Native steps for the image processors of Hugging Face's classifiers."""

from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._transforms.base import BuiltinStep
from tfreel._transforms.geometry import CenterCrop, Resize
from tfreel._transforms.output import Normalize

# Each of these only resizes, crops the middle, rescales and normalises.
_PLAIN = ("ViT", "DeiT", "Beit", "Bit", "CLIP", "Siglip", "MobileNetV1", "MobileNetV2", "ConvNext")
_CONVNEXT_WARPS_FROM = 384


def _sides(size: Any) -> Any:
    return size.get("shortest_edge") or (size.get("height"), size.get("width"))


def steps_of(processor: Any) -> list[BuiltinStep]:
    processor = getattr(processor, "image_processor", processor)
    name = type(processor).__name__
    model = name.partition("ImageProcessor")[0]
    if model not in _PLAIN:
        raise UsageError(
            f"{name} has no native form. Call it in a function of (sample, rng), or write its "
            "steps with tfreel.transforms."
        )
    steps: list[BuiltinStep] = []
    size, mode = _sides(processor.size), processor.resample
    if processor.do_resize and model == "ConvNext" and size < _CONVNEXT_WARPS_FROM:
        steps += [Resize(int(size / processor.crop_pct), mode), CenterCrop(size)]
    elif processor.do_resize:
        steps.append(Resize((size, size) if model == "ConvNext" else size, mode))
    if getattr(processor, "do_center_crop", False):
        steps.append(CenterCrop(_sides(processor.crop_size)))
    # Normalize divides by 255 itself, so another factor goes into its numbers.
    factor = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    numbers = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    return [*steps, Normalize(*(np.divide(own, factor).tolist() for own in numbers))]
