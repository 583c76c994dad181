"""Steps as the core knows them. Drawing their parameters for one image gives its ops."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._native import Drawn, Interpolation, OpKind, Ops, PadMode, StepKind

MAX_SIDE = 1 << 16


class Step(NamedTuple):
    """`native/ops/steps.h` says what each field means."""

    kind: StepKind
    height: int = 0
    width: int = 0
    values: tuple[float, ...] = ()
    op: OpKind = OpKind.RESAMPLE
    chance: float = 1.0
    is_range: bool = False
    is_relative: bool = False
    expand: bool = False
    antialias: bool = True
    interpolation: Interpolation = Interpolation.BILINEAR
    pad_mode: PadMode = PadMode.CONSTANT
    fill: tuple[Any, ...] = ()  # its values; or pairs of a field's name and its values
    center: tuple[float, float] | None = None
    children: tuple["Step", ...] = ()
    resamples_anew: bool = False
    salt: int = 0
    only: tuple[str, ...] = ()
    effect: str = ""
    picks_corners: bool = False

    @property
    def fills(self) -> tuple[tuple[str, tuple[float, ...]], ...]:
        return self.fill if self.fill and isinstance(self.fill[0], tuple) else ()

    def leaves(self) -> Iterator["Step"]:
        if self.kind not in (StepKind.SEQUENCE, StepKind.SHUFFLE, StepKind.CHOICE):
            yield self
        for child in self.children:
            yield from child.leaves()

    def effects(self) -> Iterator[_native.Effect]:
        return (_native.effect(leaf.effect) for leaf in self.leaves() if leaf.effect)

    def identity(self) -> str:
        """The same on every machine, and after a release has added fields."""
        defaults = self._field_defaults
        given = ((k, v) for k, v in self._asdict().items() if k == "kind" or v != defaults[k])
        return " ".join(f"{name}={_text(value)}" for name, value in given)

    def native(self) -> _native.Step:
        children = [child.native() for child in self.children]
        fills = {"fill": () if self.fills else self.fill, "fills": self.fills}
        return _native.Step(**self._asdict() | fills | {"children": children})


def _text(value: object) -> str:
    if isinstance(value, Step):
        return f"({value.identity()})"
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    if isinstance(value, str):
        return value
    return value.name if isinstance(value, Enum) else f"{value:.9g}"


class StepList:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = tuple(steps)
        self.native = _native.Steps([step.native() for step in steps])

    def __reduce__(self) -> tuple[type["StepList"], tuple[tuple[Step, ...]]]:
        return StepList, (self.steps,)

    def draw(
        self,
        height: int,
        width: int,
        seed: int = 0,
        boxes: Sequence[Sequence[float]] = (),
    ) -> Ops:
        return self.checked(self.native.draw(height, width, seed, boxes), height, width)

    def checked(self, ops: Ops | Drawn, height: int, width: int) -> Ops:
        if isinstance(ops, Ops):
            return ops
        if ops == Drawn.TOO_LARGE:
            raise ImageError(f"too large: resizing {height}x{width} passes the limit of pixels")
        leaves = [leaf for step in self.steps for leaf in step.leaves()]
        if crops := [
            leaf for leaf in leaves if leaf.kind == StepKind.RANDOM_CROP or leaf.effect == "crop"
        ]:
            name = "a crop" if crops[0].effect else "RandomCrop"
            remedy = "Put a Resize before it, or give it pad_if_needed=True"
            raise ImageError(f"too small: {height}x{width} for {name}. {remedy}")
        raise ImageError(f"too small: nothing is left of {height}x{width}")


def draw_ops(steps: Sequence[Step], height: int, width: int, seed: int = 0) -> Ops:
    return StepList(steps).draw(height, width, seed)
