"""Hands samples that Python holds to the core, which applies stages to them as it does to
records.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.geometry import (
    MAX_CHANNELS,
    for_the_core,
)
from tfreel._images.pixels import Pixels
from tfreel._native import Ops
from tfreel._schema.record import size_of
from tfreel._schema.spatial import Form, Spatial
from tfreel._seeds import key_for
from tfreel._transforms.base import Sample, name_of
from tfreel._transforms.detection import Mosaic
from tfreel._transforms.following import HandedObjects, follow
from tfreel._transforms.output import Shape
from tfreel._transforms.outputs import (
    PictureOutput,
    expected_shapes,
    picture_column,
    picture_outputs,
    spilled,
)
from tfreel._transforms.scene import Scene, find_scene, form_of
from tfreel._transforms.stages import NativeStage

_ROWS_A_CALL = 32  # of the core. The GIL is taken back after each, and a closed pass ends
_MOST_PROGRAMS = 64


class StepFailure(Exception):
    """A step has raised `__cause__` for this row."""

    def __init__(self, slot: int) -> None:
        self.slot = slot


class Undecoded(ImageError):
    """The core cannot decode one of the files that it was handed."""


def _handed(tile: Sample, scene: Scene, objects: HandedObjects) -> tuple[Any, ...]:
    pictures = [for_the_core(p) if isinstance(p, np.ndarray) else p for p in scene.pictures]
    return scene.size, pictures, *objects.values_in(tile)


@contextlib.contextmanager
def _blaming(slot: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StepFailure(slot) from error


class Handover:
    """It has a stage for each view."""

    def __init__(
        self,
        stages: Sequence[NativeStage],
        spatial: Spatial,
        mosaic: Mosaic | None = None,
        *,
        reduced_decode: bool = False,
    ) -> None:
        self._stages, self._spatial, self._mosaic = stages, spatial, mosaic
        self._reduced_decode = reduced_decode
        self._moves = [stage.moves for stage in stages]
        self._program = functools.lru_cache(_MOST_PROGRAMS)(self._compiled)

    def _compiled(
        self, forms: tuple[Form, ...], objects: HandedObjects, shapes: tuple[Shape, ...]
    ) -> tuple[_native.Program, list[PictureOutput]]:
        outputs = picture_outputs(self._stages, forms, shapes)
        return _native.Program(
            [],
            [picture_column(form, outputs) for form in forms],
            [stage.steps.native for stage in self._stages],
            allow_reduced=self._reduced_decode,
            objects=objects.native(self._spatial, self._moves),
            mosaic=self._mosaic._native() if self._mosaic else None,
            keeps_ops=True,
        ), outputs

    def _objects_in(self, tiles: Sequence[Sample]) -> HandedObjects:
        moves = self._mosaic or any(self._moves)
        return HandedObjects.of(tiles, self._spatial) if moves else HandedObjects()

    def _take(
        self,
        sample: Sample,
        tiles: Sequence[Sample],
        objects: HandedObjects,
        view: int,
        drawn: tuple[Ops, Pixels],
        placed: Any,
    ) -> None:
        count = sum(map(objects.count_in, tiles))
        sample |= objects.taken(tiles, placed, self._spatial)
        follow(sample, self._stages[view], self._spatial, drawn, count, objects.keys)

    def _shapes(
        self, scene: Scene, seed: int, boxes: Sequence[Sequence[float]]
    ) -> tuple[Shape, ...]:
        assert scene.size
        frame = self._mosaic._values()[:2] if self._mosaic else scene.size
        sizes = [frame if self._mosaic or p is None else size_of(p) for p in scene.pictures]
        for stage in () if scene.forms else self._stages:
            stage.steps.draw(*frame, seed, boxes)
        return expected_shapes(self._stages, scene.forms, frame, sizes, seed, boxes)

    def _apart(self, key: str, value: Any, view: int, seed: int) -> Any:
        """Returns a picture, a stack or a list of them, or whatever else a function has left."""
        stage, motion = self._stages[view], self._spatial.motion_of(key)
        if key in self._spatial.lists and isinstance(value, list | tuple):
            is_clip = self._spatial.lists_are_clips
            seeds = (
                seed if is_clip else key_for(f"entry of {key}", seed, n) >> 1
                for n in range(len(value))
            )
            return [
                self._apart(key, part, view, own) for part, own in zip(value, seeds, strict=True)
            ]
        if isinstance(value, list | tuple) and all(np.ndim(part) == 3 for part in value):
            parts = type(value)(self._apart(key, part, view, seed) for part in value)
            is_even = stage.format.normalize and len({part.shape for part in parts}) == 1
            return np.stack(parts) if is_even else parts
        if np.ndim(value) == 4 and len(value) and np.shape(value)[3] <= MAX_CHANNELS:
            return np.stack([self._apart(key, part, view, seed) for part in value])
        if np.ndim(value) != 3:
            if stage.placed:
                name = name_of(stage.placed[0].source)
                raise TypeError(f"{name} takes height x width x channels, not {np.shape(value)}")
            normalize = stage.format.normalize
            return normalize._rounded(normalize._floats(value)) if normalize else value
        form = form_of(key, pixels := np.asarray(value), motion._replace(scale=(1, 1)))
        if not stage.changes(form):
            return value
        return self._singles[view].run([{}], [Scene(size_of(pixels), (form,), [pixels], [])], seed)[
            0
        ][key]

    @functools.cached_property
    def _singles(self) -> list["Handover"]:
        return [Handover([stage], Spatial()) for stage in self._stages]

    def finish_apart(self, sample: Sample, keys: Sequence[str], view: int, seed: int) -> None:
        for key in keys:
            if sample.get(key) is not None:
                sample[key] = self._apart(key, sample[key], view, seed)

    def run(self, tiles: Sequence[Sample], scenes: Sequence[Scene], seed: int) -> list[Sample]:
        """Returns the views of one sample, or of a mosaic's. Raises Undecoded."""
        views, first = [copy(tiles[0]) for _ in self._stages], scenes[0]
        objects = self._objects_in(tiles)
        if first.size and (first.forms or any(self._moves)):
            handed = [_handed(t, s, objects) for t, s in zip(tiles, scenes, strict=True)]
            shapes = self._shapes(first, seed, () if self._mosaic else handed[0][2])
            program, outputs = self._program(
                first.forms, objects, tuple((1, 1, s[2]) for s in shapes)
            )
            job = _native.Job(program, [handed], [seed], [None] * len(outputs))
            job.run()
            if job.failures:
                raise Undecoded("one of its pictures is missing, empty or too large")
            for output, pixels in spilled(job, 0, outputs):
                views[output.view][output.form.key] = pixels
            for view, sample in enumerate(views):
                placed = job.objects(view)[0] if objects.keys else None
                self._take(sample, tiles, objects, view, job.drawn(0, view), placed)
        for view, sample in enumerate(views):
            self.finish_apart(sample, first.apart, view, seed)
        return views

    def _scene(self, sample: Sample) -> Scene:
        """Returns only the pictures that the one stage changes."""
        (stage,), scene = self._stages, find_scene(sample, self._spatial)
        changed = [number for number, form in enumerate(scene.forms) if stage.changes(form)]
        is_idle = not (stage.changes_pixels or stage.format.is_planar)
        forms, pictures = ([part[number] for number in changed] for part in scene[1:3])
        return Scene(scene.size, tuple(forms), pictures, [] if is_idle else scene.apart)

    def apply(self, sample: Sample, seed: int) -> Sample:
        return self.run([sample], [self._scene(sample)], seed)[0]

    def _usual_rows(
        self, samples: list[Sample], scenes: list[Scene]
    ) -> tuple[HandedObjects, list[list[tuple[Any, ...]]]]:
        """Returns the rows of one job. Those that are unlike the first are left empty."""
        each, rows = [self._objects_in([sample]) for sample in samples], []
        usual = max(each)
        for slot, (sample, scene, own) in enumerate(zip(samples, scenes, each, strict=True)):
            has_as_much = own == usual or (bool(own.keys) and not own.count_in(sample))
            is_usual = has_as_much and scene.forms and scene.forms == scenes[0].forms
            with _blaming(slot):
                rows.append([_handed(sample, scene, usual)] if is_usual else [])
        return usual, rows

    def apply_to_all(
        self,
        samples: list[Sample],
        seeds: list[int],
        allocate: Callable[[int, Shape, np.dtype[Any]], Pixels],
        pause: Callable[[], None],
    ) -> dict[str, Pixels]:
        """Changes the samples, and returns the arrays whose rows most of their pictures then are.

        Raises StepFailure.
        """
        scenes, filled, job = [], {}, None
        for slot, sample in enumerate(samples):
            with _blaming(slot):
                scenes.append(self._scene(sample))
        objects, rows = self._usual_rows(samples, scenes)
        if rows[0]:
            with _blaming(0):
                shapes = self._shapes(scenes[0], seeds[0], rows[0][0][2])
                program, outputs = self._program(scenes[0].forms, objects, shapes)
            filled = {o.form.key: allocate(len(samples), o.row_shape, o.dtype) for o in outputs}
            job = _native.Job(program, rows, seeds, list(filled.values()))
            for begin in range(0, len(samples), _ROWS_A_CALL):
                job.run(begin, begin + _ROWS_A_CALL)
                pause()
            placed = job.objects(0) if objects.keys else [None] * len(samples)
        for slot, (sample, scene) in enumerate(zip(samples, scenes, strict=True)):
            with _blaming(slot):
                if job is None or job.failed(slot):
                    (samples[slot],) = self.run([sample], [scene], seeds[slot])
                    continue
                sample |= {key: array[slot] for key, array in filled.items()}
                sample |= {own.form.key: pixels for own, pixels in spilled(job, slot, outputs)}
                if self._moves[0]:
                    self._take(sample, [sample], objects, 0, job.drawn(slot, 0), placed[slot])
                self.finish_apart(sample, scene.apart, 0, seeds[slot])
        return filled
