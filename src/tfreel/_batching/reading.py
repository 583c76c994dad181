"""Reads a request's records and applies the first stage, in the core."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._batching.by_hand import ByHand
from tfreel._batching.fields import Selection
from tfreel._batching.memory import BatchMemory
from tfreel._batching.objects import native_objects
from tfreel._batching.sent import SentImages
from tfreel._batching.skips import Skips
from tfreel._dataset.columns import native_column
from tfreel._errors import DataError, ImageError
from tfreel._images.geometry import are_bytes
from tfreel._sampling.sampler import BatchRequest
from tfreel._schema.boxes import Boxes
from tfreel._schema.pictures import Image
from tfreel._schema.settling import Example
from tfreel._transforms.base import Sample
from tfreel._transforms.following import follow
from tfreel._transforms.handover import Handover
from tfreel._transforms.outputs import (
    PictureOutput,
    expected_shapes,
    picture_column,
    picture_outputs,
    spilled,
)
from tfreel._transforms.program import Program

Columns = dict[str, Any]


@dataclass
class Reading:
    """One request in the core."""

    request: BatchRequest
    job: _native.Job
    outputs: list[Any]  # arrays, and what stands for images that are sent to a GPU

    def payload(self, slot: int) -> bytes:
        return self.request.records.as_read(int(self.request.rows[slot]), self.job.payload(slot))


class BatchReader:
    def __init__(
        self,
        selection: Selection,
        program: Program,
        example: Example | None,
        skips: Skips | None,
        *,
        reduced_decode: bool,
        pads: bool,
    ) -> None:
        """`example` is a sound record, from which the size of the pictures is expected."""
        self._schema, self._spatial = schema, spatial = selection.schema, selection.spatial
        self._program, self._stages, keys = program, program.first_stages, selection.keys
        self._handover = Handover(
            self._stages, spatial, program.mosaic, reduced_decode=reduced_decode
        )
        self._objects = native_objects(selection, [stage.moves for stage in self._stages])
        moves = bool(program.mosaic) or any(stage.moves for stage in self._stages)
        left = spatial.moved - {*spatial.pictures, *(self._objects.keys if self._objects else ())}
        self.is_by_hand = not all(map(self._is_plain, spatial.pictures)) or bool(
            moves and left and (program.mosaic or not spatial.pictures or spatial.boxes in left)
        )
        self.pictures = [] if self.is_by_hand else self._picture_outputs(example)
        self._objects = self._objects if self.pictures else None
        plain = (k for k in keys if k not in schema.object_keys and schema.payload != "other")
        self._columns = [column for key in plain if (column := native_column(key, schema[key]))]
        in_core = {part.key for part in self._columns} | {part.form.key for part in self.pictures}
        in_core |= set(self._objects.keys if self._objects else ())
        self.python_keys = [key for key in keys if key not in in_core]
        swaps = any(stage.swapped(spatial) for stage in self._stages)
        self._keeps_ops = bool(self.pictures) and (swaps or (moves and bool(left)))
        has_optional = any(schema[key].optional for key in spatial.pictures)
        self.works_by_sample = bool(self.python_keys) or swaps or pads or has_optional
        # A batch has its keys in this order, whoever has read its records.
        self._in_order = sorted(
            keys, key=lambda k: k not in in_core or k in schema.object_keys or k == spatial.boxes
        )
        self._by_hand = ByHand(selection, self._in_order, self._handover, program.mosaic, skips)
        self._keeps_payloads = self.is_by_hand or (
            bool(self.python_keys) and schema.payload != "Example"
        )
        self._kept_keys = [] if self._keeps_payloads else self._features_for_python()
        self.row_bytes = sum(column.row_bytes for column in self._columns)
        self.row_bytes += sum(picture.row_bytes for picture in self.pictures)
        if example and not self.pictures and (size := schema.picture_size(*example)):
            self.row_bytes += 4 * size[0] * size[1]
        self.native = _native.Program(
            [column.spec for column in self._columns],
            [self._picture_column(key) for key in spatial.pictures if self.pictures],
            [stage.steps.native for stage in self._stages],
            self._kept_keys,
            self._keeps_payloads,
            reduced_decode,
            self._objects.spec if self._objects else None,
            program.mosaic._native() if program.mosaic and self.pictures else None,
            pads,
            self._keeps_ops,
        )

    @cached_property
    def _drafted_keys(self) -> list[str] | None:
        """The features that the core reads, if it needs no more than those and a bare image."""
        keys = [column.key for column in self._columns] + self._kept_keys
        is_whole = self._keeps_payloads or self._objects or self._program.mosaic
        return None if is_whole else [*dict.fromkeys([*keys, *self._spatial.pictures])]

    def _field(self, key: str) -> Image:
        field = self._schema[key]
        assert isinstance(field, Image)
        return field

    def _is_plain(self, key: str) -> bool:
        return key.isprintable() and self._field(key).encoding in ("raw", "encoded")

    def _picture_outputs(self, example: Example | None) -> list[PictureOutput]:
        forms = [self._spatial.forms[key] for key in self._spatial.pictures]
        shapes: Any = [(1, 1, form.channels) for form in forms for _ in self._stages]
        if example and forms:
            sizes = [self._schema.picture_size(*example, form.key) for form in forms]
            if mosaic := self._program.mosaic:
                sizes = [
                    np.rint(np.multiply(mosaic._values()[:2], f.motion.scale)).astype(int).tolist()
                    for f in forms
                ]
            # A record that is too small is reported where an epoch meets it.
            with contextlib.suppress(ImageError):
                shapes = expected_shapes(self._stages, forms, sizes[0], sizes)
        return picture_outputs(self._stages, forms, shapes)

    def _picture_column(self, key: str) -> _native.PictureColumn:
        field = self._field(key)
        height, width = (field.shape or (0, 0))[:2]
        raw = _native.RawLayout(height, width, field.layout == "chw", field.size_keys)
        own = raw if field.encoding == "raw" else None
        return picture_column(
            self._spatial.forms[key], self.pictures, own, is_optional=field.optional
        )

    def can_send(self, picture: PictureOutput) -> bool:
        """Whether a GPU's kernels take it."""
        form, is_placed = picture.form, self._program.mosaic and picture.form.motion.scale != (1, 1)
        is_plain = form.is_image and are_bytes(form.dtype, form.channels)
        return is_plain and not is_placed and not self._schema[form.key].optional

    @property
    def _knows_image_size(self) -> bool:
        return bool(self.pictures) and self.pictures[0].form.key == self._schema.roles.get("image")

    def _features_for_python(self) -> list[str]:
        schema = self._schema
        kept = [name for key in self.python_keys for name in schema.features_of(key)]
        is_spatial = self._spatial.instances or any(
            isinstance(schema[k], Boxes) for k in self.python_keys
        )
        if is_spatial and not self._knows_image_size:
            kept += schema.size_features
        if self._objects and self._keeps_ops:
            kept += schema.features_of(self._objects.keys[0])
        return list(dict.fromkeys(kept))

    def start(self, request: BatchRequest, memory: BatchMemory, *, sends_images: bool) -> Reading:
        rows = len(request)
        outputs: list[Any] = [
            column.view(memory.take(column.row_bytes), rows) for column in self._columns
        ]
        for picture in self.pictures:
            form = rows, picture.row_shape, picture.dtype
            is_sent = sends_images and self.can_send(picture)
            outputs.append(SentImages(len(outputs), *form) if is_sent else memory.array(*form))
        arrays = [None if isinstance(output, SentImages) else output for output in outputs]
        partners = None if request.partners is None else request.partners.reshape(-1)
        job = _native.Job(
            self.native, request.records.table, request.rows, request.seeds, arrays, partners
        )
        request.records.supply(job, request.rows, None if sends_images else self._drafted_keys)
        if overlay := request.records.overlay:
            overlay.amend(job, request.rows, [c.key for c in self._columns] + self._kept_keys)
        for output in outputs:
            if isinstance(output, SentImages):
                output.job = job
        return Reading(request, job, outputs)

    def columns(self, reading: Reading) -> list[Columns] | None:
        """What the core has written, for each view. None if some value does not fit its field."""
        job, outputs = reading.job, reading.outputs
        shared = {c.key: c.values(job, i, outputs[i]) for i, c in enumerate(self._columns)}
        objects = [
            self._objects.columns(job, view) if self._objects else {}
            for view in range(len(self._stages))
        ]
        if any(values is None for values in (*shared.values(), *objects)):
            return None
        keys = dict.fromkeys(k for k in self._in_order if k not in self.python_keys)
        views = zip(self.picture_columns(reading), objects, strict=True)
        return [keys | shared | pictures | (own or {}) for pictures, own in views]

    def picture_columns(self, reading: Reading) -> list[Columns]:
        views: list[Columns] = [{} for _ in self._stages]
        outputs = reading.outputs[len(self._columns) :]
        for picture, output in zip(self.pictures, outputs, strict=True):
            views[picture.view][picture.form.key] = output
        return views

    def samples(self, reading: Reading, columns: list[Columns] | None) -> list[list[Sample]]:
        """For each view, a sample for each row."""
        rows = [self._row(reading, slot, columns) for slot in range(len(reading.request))]
        return [list(view) for view in zip(*rows, strict=True)]

    def _row(self, reading: Reading, slot: int, columns: list[Columns] | None) -> list[Sample]:
        request, is_read = reading.request, columns and not reading.job.failed(slot)
        seed = 0 if request.seeds is None else int(request.seeds[slot])
        if columns and is_read and not self.is_by_hand:
            with contextlib.suppress(DataError):  # the whole record gives a better message
                return self._from_core(reading, slot, columns, seed)
        payload = reading.payload(slot) if is_read and self._keeps_payloads else None
        return self._by_hand.views(request, slot, seed, payload)

    def _from_core(
        self, reading: Reading, slot: int, columns: list[Columns], seed: int
    ) -> list[Sample]:
        job, schema, spatial = reading.job, self._schema, self._spatial
        views = [{key: values[slot] for key, values in view.items()} for view in columns]
        for output, pixels in spilled(job, slot, self.pictures, len(self._columns)):
            views[output.view][output.form.key] = pixels
        if not self.works_by_sample:
            return views
        place = reading.request.records.place(int(reading.request.rows[slot]))
        if self._keeps_payloads:
            features = schema.parse(reading.payload(slot), place)
        else:
            features = dict(zip(self._kept_keys, job.features(slot), strict=True))
        height, width = job.source_size(slot)
        size = (height, width) if self._knows_image_size else None
        values = {key: schema.read(key, features, place, size=size) for key in self.python_keys}
        done: Sequence[str] = self._objects.keys if self._objects else ()
        count = (
            len(schema.read(done[0], features, place, size=size))
            if done and self._keeps_ops and not self._program.mosaic
            else 0
        )
        for number, view in enumerate(views):
            view |= values
            if self._keeps_ops:
                follow(view, self._stages[number], spatial, job.drawn(slot, number), count, done)
            self._handover.finish_apart(view, spatial.lists, number, seed)
        return [{key: view[key] for key in self._in_order} for view in views]
