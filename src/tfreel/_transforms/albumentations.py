"""Turns an Albumentations pipeline into native steps, and wraps what has no native form."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tfreel._errors import UsageError
from tfreel._images.steps import Step
from tfreel._schema.spatial import Form
from tfreel._transforms.adapters import Albumentations, warn_of_wrapped
from tfreel._transforms.albumentations_steps import STEPS
from tfreel._transforms.base import BuiltinStep, NativeStep, changes_colour, moves_pixels
from tfreel._transforms.detection import SanitizeBoundingBoxes
from tfreel._transforms.geometry import FusedGeometry
from tfreel._transforms.output import Normalize
from tfreel._transforms.policies import choice, sequence

_IN_ORDER = ("Compose", "ReplayCompose", "Sequential")


@dataclass(frozen=True)
class Converted(FusedGeometry):
    """The core decides which of these fold into each other, as they are drawn."""

    name: str
    step: Step = field(repr=False)
    targets: dict[str, str] = field(repr=False)

    @property
    def __name__(self) -> str:
        return self.name

    def _step(self) -> Step:
        return self.step

    def _check_form(self, form: Form) -> None:
        NativeStep._check_form(self, form)
        stated = next((self.targets[n] for n in form.motion.names if n in self.targets), None)
        if stated and (stated == "image") != form.is_image and changes_colour(self.step):
            kind = "Image" if stated == "image" else "Mask"
            raise UsageError(
                f"additional_targets calls {form.key!r} a {stated!r}, and the data does not. "
                f"Open it with schema={{{form.key!r}: tfreel.{kind}()}}, or leave that target out."
            )


def _name(part: Any) -> str:
    """A user's subclass has none, since it may do anything."""
    return type(part).__name__ if type(part).__module__.startswith("albumentations.") else ""


def _flattened(part: Any) -> Iterator[Any]:
    is_list = isinstance(part, list | tuple)
    if is_list or (_name(part) in _IN_ORDER and part.p == 1):
        for child in part if is_list else part.transforms:
            yield from _flattened(child)
    elif _name(part) != "ToTensorV2":  # the loader decides the layout and the framework
        yield part


class _Conversion:
    def __init__(self, compose: Any) -> None:
        self._targets = dict(getattr(compose, "additional_targets", {}))
        self._boxes = getattr(getattr(compose, "processors", {}).get("bboxes"), "params", None)
        self._is_normalized = False

    def _leaf(self, part: Any) -> Step | None:
        name, boxes = _name(part), self._boxes
        is_about_boxes = name == "CoarseDropout" or getattr(part, "rotate_method", "") == "ellipse"
        if name not in STEPS or (boxes and is_about_boxes) or not (step := STEPS[name](part)):
            return None
        step = step._replace(chance=1.0)
        if not (boxes and moves_pixels(step)):
            return step
        if boxes.min_visibility:
            step = sequence([step])._replace(effect="visible", values=(boxes.min_visibility,))
        return sequence([step, ending[0]._step()]) if (ending := self.ending()) else step

    def _step(self, part: Any, p: float) -> Step | None:
        if _name(part) not in (*_IN_ORDER, "OneOf"):
            step = self._leaf(part)
            return step and step._replace(chance=p)
        # The probabilities within a OneOf are weights.
        is_choice, children = _name(part) == "OneOf", list(part.transforms)
        steps = [self._step(child, 1.0 if is_choice else child.p) for child in children]
        if len(found := [step for step in steps if step]) < len(children):
            return None
        joined = choice(found, part.transforms_ps) if is_choice and found else sequence(found)
        return joined._replace(chance=p)

    def native(self, part: Any) -> BuiltinStep | None:
        name = _name(part)
        if isinstance(part, BuiltinStep):
            return part
        # Another version of Albumentations may have other attributes.
        with contextlib.suppress(UsageError, AttributeError):
            self._is_normalized |= name in ("Normalize", "ToFloat")
            if name == "Normalize" and part.normalization == "standard" and part.p == 1:
                return Normalize(part.mean, part.std, scale=part.max_pixel_value)
            if name == "ToFloat" and part.p == 1:
                return Normalize(0, 1, scale=part.max_value)
            step = self._step(part, part.p)
            if step and not (self._is_normalized and changes_colour(step)):
                return Converted(name, step, self._targets)
        return None

    def wrapped(self, parts: list[Any]) -> BuiltinStep:
        import albumentations

        least = self._boxes.min_visibility if self._boxes else 0
        boxes = albumentations.BboxParams("pascal_voc", min_visibility=least, clip=True)
        points = albumentations.KeypointParams("xy", remove_invisible=False)
        with warnings.catch_warnings(action="ignore"):  # that no step has a use for those
            return Albumentations(albumentations.Compose(parts, boxes, points, self._targets))

    def ending(self) -> list[NativeStep]:
        boxes = self._boxes
        if boxes and (boxes.min_width != boxes.min_height or boxes.max_accept_ratio):
            raise UsageError(
                "The core has one least side for boxes, and no limit of their ratio. Give "
                "BboxParams equal min_width and min_height, and no max_accept_ratio."
            )
        is_picky = boxes and (boxes.min_width or boxes.min_area)
        return (
            [SanitizeBoundingBoxes(boxes.min_width, boxes.min_area)] if boxes and is_picky else []
        )


def from_albumentations(transform: Any) -> list[BuiltinStep]:
    """The native steps for a pipeline of Albumentations 2, with its meaning of each argument.

    A step that has no native form is wrapped in `Albumentations`, and one warning names all of
    those. The data says which fields are boxes and points, so their formats do not matter.

    Args:
        transform: A `Compose`, a list of transforms, or a single one.
    """
    conversion, steps, wrapped = _Conversion(transform), list[BuiltinStep](), []
    pairs = [(part, conversion.native(part)) for part in _flattened(transform)]
    for is_native, run in itertools.groupby(pairs, lambda pair: pair[1] is not None):
        parts, natives = zip(*run, strict=True)
        if odd := [part for part in parts if not is_native and not hasattr(part, "p")]:
            raise UsageError(
                f"from_albumentations takes Albumentations' steps, not {odd[0]!r:.60}."
            )
        steps += natives if is_native else [conversion.wrapped(list(parts))]
        wrapped += [] if is_native else [type(part).__name__ for part in parts]
    warn_of_wrapped(wrapped)
    # Boxes are judged before a Normalize, which ends the core's pass over the pixels.
    end = next((i for i, step in enumerate(steps) if isinstance(step, Normalize)), len(steps))
    return [*steps[:end], *conversion.ending(), *steps[end:]]
