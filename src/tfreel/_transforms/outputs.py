"""Where the core writes each view of each picture."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._images.geometry import element_of, shape_after
from tfreel._images.pixels import Pixels
from tfreel._schema.scales import Size
from tfreel._schema.spatial import Form
from tfreel._transforms.output import PixelFormat, Shape
from tfreel._transforms.stages import NativeStage


class PictureOutput(NamedTuple):
    form: Form
    view: int
    shape: Shape  # expected: height, width and channels
    format: PixelFormat

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.format.dtype_for(self.form)

    @property
    def row_shape(self) -> Shape:
        return self.format.laid_out(self.form, self.shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def expected_shapes(
    stages: Sequence[NativeStage],
    forms: Sequence[Form],
    frame: Size,
    sizes: Sequence[Size],
    seed: int = 0,
    boxes: Sequence[Sequence[float]] = (),
) -> tuple[Shape, ...]:
    """Returns that of each view of one picture after another.

    Raises what the core only fails at.
    """
    shapes = []
    for form, size in zip(forms, sizes, strict=True):
        for stage in stages:
            stage.check_input(form)
            drawn = stage.steps.native.draw_for(frame, seed, boxes, form.motion.native(), size)
            shapes.append(
                shape_after(stage.steps.checked(drawn, *frame), form.channels, form.dtype)
            )
    return tuple(shapes)


def picture_outputs(
    stages: Sequence[NativeStage], forms: Sequence[Form], shapes: Sequence[Shape]
) -> list[PictureOutput]:
    places = ((form, view, stage) for form in forms for view, stage in enumerate(stages))
    return [
        PictureOutput(form, view, shape, stage.format)
        for (form, view, stage), shape in zip(places, shapes, strict=True)
    ]


def picture_column(
    form: Form,
    outputs: Sequence[PictureOutput],
    raw: _native.RawLayout | None = None,
    *,
    is_optional: bool = False,
) -> _native.PictureColumn:
    own = [part.format.output(form, part.shape) for part in outputs if part.form is form]
    key = form.key if form.key.isprintable() else ""  # such a picture is only ever handed over
    return _native.PictureColumn(
        key, form.channels, raw, own, element_of(form.dtype), form.motion.native(), is_optional
    )


def spilled(
    job: _native.Job, row: int, outputs: Sequence[PictureOutput], first: int = 0
) -> Iterator[tuple[PictureOutput, Pixels | None]]:
    """Yields a row's pictures that are not in their arrays. `first` is the number of the first."""
    for number, shape, memory in job.take_spills(row) if job.spills else ():
        output = outputs[number - first]._replace(shape=shape)
        yield output, memory.view(output.dtype).reshape(output.row_shape) if all(shape) else None
