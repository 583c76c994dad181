"""Steps for some of a sample's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfreel._errors import UsageError
from tfreel._images.steps import Step
from tfreel._schema.spatial import Spatial
from tfreel._transforms.adapters import Adapter
from tfreel._transforms.base import (
    BuiltinStep,
    NativeStep,
    Sample,
    SampleStep,
    Transform,
    as_steps,
    moves_pixels,
    name_of,
)
from tfreel._transforms.output import Normalize
from tfreel._transforms.policies import sequence


def _limited(step: Step, fields: tuple[str, ...]) -> Step:
    children = tuple(_limited(child, fields) for child in step.children)
    return step._replace(children=children, only=step.only or fields)


class _NativeOnly(NativeStep):
    def __init__(self, fields: tuple[str, ...], steps: Sequence[NativeStep]) -> None:
        self._fields, self._steps, self.__name__ = fields, steps, ", ".join(map(name_of, steps))

    def _step(self) -> Step:
        steps = [step._step() for step in self._steps]
        return _limited(sequence(steps) if steps[1:] else steps[0], self._fields)


class _PythonOnly(SampleStep):
    def __init__(self, fields: tuple[str, ...], step: SampleStep) -> None:
        self.fields, self._inner, self.__name__ = fields, step, name_of(step)

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        return self._inner._apply(sample, seed, spatial.of_images(self.fields))


@dataclass(frozen=True)
class NormalizeOnly(BuiltinStep):
    fields: tuple[str, ...]
    normalize: Normalize


@dataclass(frozen=True)
class Only(BuiltinStep):
    """Applies steps that move nothing to some images alone, as when only the input is blurred.

    Args:
        fields: The name of an image, or several.
        steps: Colour steps, blur, erasing, `Normalize`, or a wrapped transform.
    """

    fields: str | Sequence[str]
    steps: Transform | Sequence[Transform]

    def __post_init__(self) -> None:
        self._parts()

    def _identity(self) -> str:
        return f"Only {self.fields} {[step._identity() for step in as_steps(self.steps)]}"

    def _parts(self) -> list[BuiltinStep]:
        fields: Any = (self.fields,) if isinstance(self.fields, str) else self.fields
        if not (
            isinstance(fields, list | tuple) and fields and all(isinstance(n, str) for n in fields)
        ):
            raise UsageError(f"Only takes the names of images first, not {self.fields!r}.")
        parts: list[BuiltinStep] = []
        for step in lowered(as_steps(self.steps)):
            if isinstance(step, Normalize):
                parts.append(NormalizeOnly(tuple(fields), step))
            elif isinstance(step, NativeStep) and not moves_pixels(step._step()):
                parts.append(_NativeOnly(tuple(fields), [step]))
            elif isinstance(step, Adapter):
                parts.append(_PythonOnly(tuple(fields), step))
            else:
                raise UsageError(
                    f"Only cannot hold {name_of(step)}, which may move pixels: the other pictures "
                    "would no longer match. Put it outside."
                )
        if not parts:
            raise UsageError("Only takes a list of steps after the names.")
        return parts

    def _lowered(self) -> BuiltinStep:
        """Within a container it has to be one step."""
        parts = self._parts()
        natives = [part for part in parts if isinstance(part, NativeStep)]
        if parts[1:] and len(natives) < len(parts):
            raise UsageError("Within a container, give each step that is not native its own Only.")
        return _NativeOnly((), natives) if parts[1:] else parts[0]


def lowered(steps: Sequence[BuiltinStep]) -> list[BuiltinStep]:
    """Returns what runs in the place of these steps."""
    return [
        part
        for step in steps
        for part in (step._parts() if isinstance(step, Only) else [step._lowered()])
    ]
