"""Turns a torchvision pipeline into native steps, going by its classes' names and attributes."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._transforms import (
    colour,
    detection,
    geometry,
    mixing,
    policies,
    processors,
    timm,
    warps,
)
from tfreel._transforms.adapters import Torchvision, warn_of_wrapped
from tfreel._transforms.albumentations import from_albumentations
from tfreel._transforms.arguments import mode_name
from tfreel._transforms.base import (
    BuiltinStep,
    NativeStep,
    as_steps,
    can_take,
    changes_colour,
)
from tfreel._transforms.boxes import MaskType
from tfreel._transforms.containers import RandomApply, RandomChoice
from tfreel._transforms.output import Normalize
from tfreel._transforms.photometric import GaussianNoise

# These change how an image is held, and not its values.
_WRAPPINGS = {
    "ToImage",
    "PILToTensor",
    "MaybePILToTensor",
    "ToPureTensor",
    "ToNumpy",
    "Identity",
    "ClampBoundingBoxes",
}
_TO_FLOATS = {"ToTensor", "MaybeToTensor", "ConvertImageDtype", "ToDtype"}
_TO_TENSORS = {"ToTensor", "MaybeToTensor", "PILToTensor", "ToImage"}
_PLAIN: dict[type[BuiltinStep], str] = {
    geometry.CenterCrop: "size",
    geometry.Pad: "padding fill padding_mode",
    geometry.RandomAffine: "degrees translate scale shear interpolation fill center",
    geometry.RandomCrop: "size padding pad_if_needed fill padding_mode",
    geometry.RandomHorizontalFlip: "p",
    geometry.RandomResizedCrop: "size scale ratio interpolation antialias",
    geometry.RandomRotation: "degrees interpolation expand center fill",
    geometry.RandomVerticalFlip: "p",
    geometry.Resize: "size max_size interpolation antialias",
    warps.ElasticTransform: "alpha sigma interpolation fill",
    warps.RandomPerspective: "distortion_scale p interpolation fill",
    colour.ColorJitter: "brightness contrast saturation hue",
    colour.GaussianBlur: "kernel_size sigma",
    colour.Grayscale: "num_output_channels",
    colour.RandomAdjustSharpness: "sharpness_factor p",
    colour.RandomAutocontrast: "p",
    colour.RandomEqualize: "p",
    colour.RandomErasing: "p scale ratio value",
    colour.RandomGrayscale: "p",
    colour.RandomInvert: "p",
    colour.RandomPosterize: "bits p",
    colour.RandomSolarize: "threshold p",
    policies.AutoAugment: "policy interpolation fill",
    policies.RandAugment: "num_ops magnitude num_magnitude_bins interpolation fill",
    policies.TrivialAugmentWide: "num_magnitude_bins interpolation fill",
    detection.RandomIoUCrop: "min_scale max_scale min_aspect_ratio max_aspect_ratio "
    "sampler_options trials",
    detection.RandomPhotometricDistort: "brightness contrast saturation hue p",
    detection.RandomShortestSize: "min_size max_size interpolation antialias",
    detection.RandomZoomOut: "fill side_range p",
    detection.SanitizeBoundingBoxes: "min_size min_area",
    detection.ScaleJitter: "target_size scale_range interpolation antialias",
    mixing.CutMix: "alpha num_classes",
    mixing.MixUp: "alpha num_classes",
}
_BY_NAME: dict[str, tuple[Callable[..., BuiltinStep], list[str]]] = {
    kind.__name__: (kind, names.split()) for kind, names in _PLAIN.items()
}


def _library(part: object) -> str:
    """A user's subclass counts as theirs, since it may do anything."""
    return type(part).__module__.partition(".")[0]


def _is(part: object, *names: str) -> bool:
    return _library(part) in ("torchvision", "timm") and type(part).__name__ in names


def _flattened(transform: Any) -> Iterator[Any]:
    if isinstance(transform, list | tuple) or type(transform).__name__ in (
        "Sequential",
        "ModuleList",
    ):
        parts = transform
    elif _is(transform, "Compose"):
        parts = transform.transforms
    else:
        yield transform
        return
    for part in parts:
        yield from _flattened(part)


def _type_for(part: Any, kind: str, usual: str) -> str:
    """Returns the name of the type that a step gives to images or to masks."""
    dtype = getattr(part, "dtype", None)
    if isinstance(dtype, dict):
        by_name = {getattr(key, "__name__", key): value for key, value in dtype.items()}
        dtype = by_name.get(kind, by_name.get("others")) or ""
    elif dtype is None or kind != "Image":
        dtype = usual
    return str(dtype).removeprefix("torch.")


def _float_type(part: Any) -> str | None:
    """The type that a step scales bytes into, from 0 to 1, if it does that."""
    if not _is(part, *_TO_FLOATS) or (_is(part, "ToTensor") and _library(part) == "timm"):
        return None
    name = _type_for(part, "Image", "float32")
    return name if getattr(part, "scale", True) and name.endswith(("float32", "float16")) else None


def _in_levels(value: Any) -> Any:
    is_number = value is not None and not isinstance(value, str)
    return np.rint(np.multiply(value, 255)).tolist() if is_number else value


class _Conversion:
    """Steps between ToTensor and Normalize see floats there, and bytes here."""

    def __init__(self, parts: list[Any], *, is_pillow: bool) -> None:
        self.steps: list[BuiltinStep] = []
        self.wrapped: list[str] = []
        # The steps before one that makes a tensor were written for Pillow's images.
        self._is_pillow = is_pillow or any(_is(part, *_TO_TENSORS) for part in parts)
        self._floats: str | None = None  # the type that the bytes are still to be scaled into
        self._is_normalized = False
        self._run: list[Any] = []
        self._run_takes_pillow = False
        self._mask_type: MaskType | None = None
        self._last_wrapped: Torchvision | None = None
        for part in parts:
            self._add(part)
        self._scale()
        if self._mask_type:
            self.steps.append(self._mask_type)

    def _scale(self) -> None:
        if self._floats:
            self.steps.append(Normalize(0.0, 1.0, self._floats))
            self._floats, self._is_normalized = None, True

    def _arguments(self, part: Any, names: list[str]) -> dict[str, Any]:
        given = {name: getattr(part, name.removeprefix("sampler_")) for name in names}
        is_v2 = ".v2." in type(part).__module__
        fills: Any = (
            given.get("fill")
            if isinstance(given.get("fill"), dict)
            else {"others": given.get("fill")}
        )
        fills = {getattr(kind, "__name__", kind): fill for kind, fill in fills.items()}
        given |= {"fill": fills.get("Image", fills.get("others"))} if "fill" in given else {}
        if is_v2 and _is(part, "RandomCrop") and given["padding"]:
            left, right, top, bottom = given["padding"]
            given["padding"] = left, top, right, bottom
        if "value" in given and given["value"] is None:
            given["value"] = "random"
        if self._is_pillow and "antialias" in given:
            is_nearest = mode_name(given["interpolation"]) == "nearest"
            given |= {"antialias": True} | (
                {"interpolation": "nearest-exact"} if is_nearest else {}
            )
        for name in {"fill", "value", "threshold"} & given.keys() if self._floats else ():
            given[name] = _in_levels(given[name])
        of_masks = np.unique(fills.get("Mask", fills.get("others")) or 0).tolist()
        if ("fill" in given or _is(part, "CenterCrop")) and len(of_masks) == 1:
            given["fill"] = {"image": given.get("fill"), "mask": of_masks[0]}
        return given

    def _native(self, part: Any) -> BuiltinStep | None:
        name = type(part).__name__
        if isinstance(part, BuiltinStep):
            return part
        if _library(part) == "timm":
            return timm.converted(part)
        if _is(part, "RandomApply", "RandomChoice", "Compose"):
            children = [self._convertible(child) for child in part.transforms]
            found = [child for child in children if child]
            if len(found) < len(children):
                return None
            if name == "RandomChoice":
                return RandomChoice(found, part.p)
            return RandomApply(found, getattr(part, "p", 1.0))
        if _is(part, "GaussianNoise") and part.clip:
            return GaussianNoise(part.mean, part.sigma)
        if _is(part, *_BY_NAME):
            kind, names = _BY_NAME[name]
            return kind(**self._arguments(part, names))
        return None

    def _convertible(self, part: Any) -> BuiltinStep | None:
        try:
            step = self._native(part)
        except UsageError:  # an argument that only torchvision takes
            return None
        lowered = step._lowered() if step else None
        is_late = isinstance(lowered, NativeStep) and changes_colour(lowered._step())
        return None if is_late and self._is_normalized else step

    def _wrap(self, part: Any) -> None:
        self._scale()
        self.wrapped.append(type(part).__name__)
        from torchvision import transforms
        from torchvision.transforms import v2

        # Neighbours stay together, since one may hand the next anything, such as ten crops.
        if self.steps and self.steps[-1] is self._last_wrapped:
            self.steps.pop()
            self._run.append(part)
        else:
            self._run, self._run_takes_pillow = [part], self._is_pillow
        is_v2 = all(".v2." in type(member).__module__ for member in self._run)
        joined = (
            part if len(self._run) == 1 else (v2 if is_v2 else transforms).Compose(self._run[:])
        )
        self._last_wrapped = Torchvision(joined)._with_pillow(self._run_takes_pillow)
        self.steps.append(self._last_wrapped)
        self._is_normalized |= _is(part, *_TO_FLOATS)

    def _add(self, part: Any) -> None:
        if _is(part, *_WRAPPINGS) or type(part).__name__ == "Identity":
            self._is_pillow = False
        elif _is(part, "ToPILImage") and not self._is_normalized:
            self._floats, self._is_pillow = None, True
        elif dtype := _float_type(part):
            self._is_pillow = False
            if mask_type := _type_for(part, "Mask", ""):
                self._mask_type = MaskType(mask_type)
            if not self._is_normalized:
                self._floats = dtype
            elif isinstance(last := self.steps[-1], Normalize):
                self.steps[-1] = replace(last, dtype=dtype)
            elif dtype != "float32":
                self._wrap(part)
        elif _is(part, "Normalize") and (self._floats or self._is_normalized):
            mean, std = (np.asarray(values, float).tolist() for values in (part.mean, part.std))
            self.steps.append(Normalize(mean, std, self._floats or "float32"))
            self._floats, self._is_normalized = None, True
        elif _is(part, "ToDtype") and str(part.dtype) == "torch.uint8" and not self._is_normalized:
            self._floats = None
        else:
            if type(part).__name__ in ("MixUp", "CutMix") or _mixes(part):
                self._scale()
            if step := self._convertible(part):
                self.steps.append(step)
            else:
                self._wrap(part)


def _mixes(part: Any) -> bool:
    return _is(part, "MixUp", "CutMix") or any(map(_mixes, getattr(part, "transforms", ())))


def from_torchvision(transform: Any) -> list[BuiltinStep]:
    """The native steps for a pipeline of torchvision (v1 or v2) or of timm.

    A step that has no native form is wrapped in `Torchvision`, and one warning names all of those.

    Args:
        transform: A `Compose`, a list of transforms, or a single one. It may also be the image
            processor of a Hugging Face classifier, such as ViT's or CLIP's.
    """
    if _library(transform) == "transformers":
        return processors.steps_of(transform)
    return _converted(transform, is_pillow=False)


def _converted(transform: Any, *, is_pillow: bool) -> list[BuiltinStep]:
    conversion = _Conversion(list(_flattened(transform)), is_pillow=is_pillow)
    warn_of_wrapped(conversion.wrapped)
    return conversion.steps


def steps_from_any(transform: Any) -> list[BuiltinStep]:
    """Returns the steps for whatever an `ImageFolder` or a loader takes as its transform."""
    parts = transform if isinstance(transform, list | tuple) else [transform]
    steps: list[BuiltinStep] = []
    for library, run in itertools.groupby(parts, _meant_for):
        if library == "torchvision":
            # A function that is given to ImageFolder expects a Pillow image.
            steps += _converted(list(run), is_pillow=not steps)
        elif library == "albumentations":
            steps += [step for pipeline in run for step in from_albumentations(pipeline)]
        elif library == "transformers":
            steps += [step for processor in run for step in processors.steps_of(processor)]
        else:
            steps += as_steps(list(run))
    if steps and isinstance(last := steps[-1], Torchvision):
        steps[-1] = last._as_last()
    return steps


def _meant_for(part: Any) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(part).__mro__}
    if own := libraries & {"albumentations", "transformers"}:
        return own.pop()
    if isinstance(part, BuiltinStep | type) or not callable(part):
        return "tfreel"
    is_foreign = bool(libraries & {"torch", "torchvision", "timm"})
    return "torchvision" if is_foreign or can_take(part, "image") else "tfreel"
