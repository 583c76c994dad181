"""Reads a request's records and applies the first stage: in the core, wherever it can."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._batching.fields import Selection
from tfreel._batching.memory import BatchMemory
from tfreel._batching.mosaic import Canvas
from tfreel._batching.objects import native_objects
from tfreel._batching.sent import SentImages
from tfreel._batching.skips import Skips
from tfreel._dataset.columns import native_column
from tfreel._errors import DataError, ImageError, RecordLocation, UsageError
from tfreel._images.geometry import MAX_CHANNELS, render_mask, shape_after
from tfreel._images.pixels import Pixels
from tfreel._native import Decoded, Ops
from tfreel._records.example import Features
from tfreel._sampling.sampler import BatchRequest
from tfreel._schema.boxes import Boxes
from tfreel._schema.pictures import Image, Mask
from tfreel._transforms.base import Sample
from tfreel._transforms.output import PixelFormat, Shape
from tfreel._transforms.program import Program
from tfreel._transforms.stages import NativeStage, PixelWork

Columns = dict[str, Any]
Example = tuple[Features, RecordLocation]

_MOST_REDRAWS = 100
_AS_STORED = PixelFormat()


class PictureOutput(NamedTuple):
    """One view of one picture, as the core writes it."""

    key: str
    view: int
    shape: Shape  # expected: height, width and channels
    format: PixelFormat
    is_mask: bool

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.format.dtype.itemsize

    def row_shape(self, shape: Shape) -> Shape:
        return shape[:2] if self.is_mask else self.format.laid_out(shape)


@dataclass
class Reading:
    """One request in the core."""

    request: BatchRequest
    job: _native.Job
    outputs: list[Any]  # arrays, and what stands for images that are sent to a GPU


def _channels(field: Image) -> int:
    return 1 if isinstance(field, Mask) else field.channels or 3


def _is_plain(field: Image) -> bool:
    is_bytes = field.dtype == "uint8" and _channels(field) <= MAX_CHANNELS
    return is_bytes and field.encoding in ("raw", "encoded")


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
        """`example` is a sound record, from which the size of the images is expected."""
        self._schema, self._spatial = schema, spatial = selection.schema, selection.spatial
        self._keys, self._program, self._stages = selection.keys, program, program.first_stages
        self._selection, self._skips, self._reduced_decode = selection, skips, reduced_decode
        self._picture_keys = spatial.images + spatial.masks
        self._mosaic = program.mosaic._native() if program.mosaic else None
        self.pictures = self._picture_outputs(example)
        moves = [stage.moves for stage in self._stages]
        self._objects = native_objects(selection, moves) if self.pictures else None
        needs_boxes = self._mosaic or any(stage.looks_at_boxes for stage in self._stages)
        if spatial.boxes and needs_boxes and not self._objects:
            self.pictures = []
        plain = (k for k in self._keys if k not in schema.object_keys and schema.payload != "other")
        self._columns = [column for key in plain if (column := native_column(key, schema[key]))]
        in_core = {part.key for part in self._columns} | {part.key for part in self.pictures}
        in_core |= set(self._objects.keys if self._objects else ())
        self.python_keys = [key for key in self._keys if key not in in_core]
        self.works_by_sample = bool(self.python_keys) or any(s.swap for s in self._stages) or pads
        # A batch has its keys in this order, whoever has read its records.
        self._in_order = sorted(
            self._keys,
            key=lambda k: k not in in_core or k in schema.object_keys or k == spatial.boxes,
        )
        self._keeps_payloads = bool(self.python_keys) and schema.payload != "Example"
        self._kept_keys = [] if self._keeps_payloads else self._features_for_python()
        self.row_bytes = sum(column.row_bytes for column in self._columns)
        self.row_bytes += sum(picture.row_bytes for picture in self.pictures)
        if example and not self.pictures and (size := schema.picture_size(*example)):
            self.row_bytes += 4 * size[0] * size[1]
        self.native = _native.Program(
            [column.spec for column in self._columns],
            [self._picture_column(key) for key in self._picture_keys if self.pictures],
            [stage.steps.native for stage in self._stages],
            self._kept_keys,
            self._keeps_payloads,
            reduced_decode,
            self._objects.spec if self._objects else None,
            self._mosaic if self.pictures else None,
            pads,
        )

    def _image_field(self, key: str) -> Image:
        field = self._schema[key]
        assert isinstance(field, Image)
        return field

    def _picture_outputs(self, example: Example | None) -> list[PictureOutput]:
        """The draws are made for the first picture, so the core takes all of them or none."""
        fields = {key: self._image_field(key) for key in self._picture_keys}
        if not (example and fields) or not all(
            key.isprintable() and _is_plain(field) and not field.optional
            for key, field in fields.items()
        ):
            return []
        sizes = [self._schema.picture_size(*example, key) for key in fields]
        if self._program.mosaic:
            sizes = [self._program.mosaic._values()[:2]] * len(sizes)
        outputs = []
        for (key, field), size in zip(fields.items(), sizes, strict=True):
            is_mask = isinstance(field, Mask)
            for view, stage in enumerate(self._stages):
                try:
                    ops = stage.steps.draw(*sizes[0])
                    ops = (ops.for_mask(0) if is_mask else ops).for_size(*size)
                    shape = shape_after(ops, _channels(field))
                except ImageError:  # it is reported where an epoch meets the record
                    return []
                form = _AS_STORED if is_mask else stage.format
                outputs.append(PictureOutput(key, view, shape, form, is_mask))
        return outputs

    def _picture_column(self, key: str) -> _native.PictureColumn:
        field = self._image_field(key)
        height, width = (field.shape or (0, 0))[:2]
        raw = _native.RawLayout(height, width, field.layout == "chw", field.size_keys)
        return _native.PictureColumn(
            key,
            _channels(field),
            isinstance(field, Mask),
            raw if field.encoding == "raw" else None,
            [part.format.output(part.shape) for part in self.pictures if part.key == key],
        )

    @property
    def _knows_image_size(self) -> bool:
        return bool(self.pictures) and self.pictures[0].key == self._schema.roles.get("image")

    def _features_for_python(self) -> list[str]:
        schema = self._schema
        kept = [name for key in self.python_keys for name in schema.features_of(key)]
        is_spatial = self._spatial.instances or any(
            isinstance(schema[k], Boxes) for k in self._keys
        )
        if is_spatial and not self._knows_image_size:
            kept += schema.size_features
        return list(dict.fromkeys(kept))

    def start(self, request: BatchRequest, memory: BatchMemory, *, sends_images: bool) -> Reading:
        rows = len(request)
        outputs: list[Any] = [
            column.view(memory.take(column.row_bytes), rows) for column in self._columns
        ]
        for picture in self.pictures:
            form = rows, picture.row_shape(picture.shape), picture.format.dtype
            is_sent = sends_images and not picture.is_mask
            outputs.append(SentImages(len(outputs), *form) if is_sent else memory.array(*form))
        arrays = [None if isinstance(output, SentImages) else output for output in outputs]
        partners = None if request.partners is None else request.partners.reshape(-1)
        job = _native.Job(
            self.native, request.records.table, request.rows, request.seeds, arrays, partners
        )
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
            views[picture.view][picture.key] = output
        return views

    def samples(self, reading: Reading, columns: list[Columns] | None) -> list[list[Sample]]:
        """For each view, a sample for each row."""
        rows = [self._row(reading, slot, columns) for slot in range(len(reading.request))]
        return [list(view) for view in zip(*rows, strict=True)]

    def _row(self, reading: Reading, slot: int, columns: list[Columns] | None) -> list[Sample]:
        request = reading.request
        seed = 0 if request.seeds is None else int(request.seeds[slot])
        if columns and not reading.job.failed(slot) and (self.pictures or not self._mosaic):
            try:
                return self._from_core(reading, slot, columns, seed)
            except DataError:
                pass  # the whole record gives a better message
        attempt = 0
        while True:
            row = int(request.rows[slot])
            try:
                if self._mosaic:
                    return self._mosaic_views(self._mosaic, request, slot, seed)
                return self._from_payload(*request.records.payload(row), seed)
            except DataError as error:
                if self._skips is None:
                    error.add_note("A loader with on_error='skip' goes on past damaged records.")
                if self._skips is None or attempt == _MOST_REDRAWS - 1:
                    raise
                self._skips.note(*request.records.place(row)[:2], error)
                request.replace_damaged(slot, attempt)
                attempt += 1

    def _mosaic_views(
        self, mosaic: _native.Mosaic, request: BatchRequest, slot: int, seed: int
    ) -> list[Sample]:
        assert request.partners is not None
        canvas = Canvas(self._selection, mosaic, seed, reduced_decode=self._reduced_decode)
        spares = (request.redraw(slot, attempt)[1] for attempt in range(_MOST_REDRAWS))
        rows = itertools.chain([int(request.rows[slot])], request.partners[slot].tolist(), spares)
        for number, row in enumerate(rows):
            try:
                payload, place = request.records.payload(row)
                canvas.add(self._schema.parse(payload, place), place)
            except DataError as error:
                if self._skips is None or number in (0, _MOST_REDRAWS):
                    raise
                self._skips.note(*request.records.place(row)[:2], error)
            if canvas.is_full:
                break
        views = [dict.fromkeys(self._in_order) | canvas.sample() for _ in self._stages]
        try:
            for view, stage in zip(views, self._stages, strict=True):
                stage.apply_at_once(view, seed, self._spatial)
        except ImageError as error:
            raise UsageError(f"The mosaic is {error}.") from None
        return views

    def _from_core(
        self, reading: Reading, slot: int, columns: list[Columns], seed: int
    ) -> list[Sample]:
        job = reading.job
        views = [{key: values[slot] for key, values in view.items()} for view in columns]
        for output, shape, memory in job.take_spills(slot) if job.spills else ():
            picture = self.pictures[output - len(self._columns)]
            pixels = memory.view(picture.format.dtype).reshape(picture.row_shape(shape))
            views[picture.view][picture.key] = pixels
        if self.works_by_sample:
            place = reading.request.records.place(int(reading.request.rows[slot]))
            if self._keeps_payloads:
                features = self._schema.parse(job.payload(slot), place)
            else:
                features = dict(zip(self._kept_keys, job.features(slot), strict=True))
            height, width = job.source_size(slot)
            size = (height, width) if self.pictures else None
            self._complete(views, self.python_keys, (features, place), seed, size)
            views = [{key: view[key] for key in self._in_order} for view in views]
        return views

    def _from_payload(self, payload: bytes, place: RecordLocation, seed: int) -> list[Sample]:
        features = self._schema.parse(payload, place)
        views: list[Sample] = [dict.fromkeys(self._in_order) for _ in self._stages]
        try:
            self._complete(views, self._keys, (features, place), seed, None)
        except ImageError as error:
            raise DataError(f"{self._schema.describe(features, place)}: {error}.") from None
        return views

    def _size_of(self, values: Sample, record: Example) -> tuple[int, int] | None:
        sizes = (self._schema.picture_size(*record, key) for key in self._picture_keys)
        size = next(filter(None, sizes), None) or self._spatial.size_of(values)
        return size or self._schema.picture_size(*record)

    def _complete(
        self,
        views: list[Sample],
        keys: Sequence[str],
        record: Example,
        seed: int,
        size: tuple[int, int] | None,
    ) -> None:
        """Adds those fields to each view, and applies its stage to them."""
        image_size = size if self._knows_image_size else None
        others = [key for key in keys if key not in self._picture_keys]
        values = {key: self._schema.read(key, *record, size=image_size) for key in others}
        if size is None and (self._picture_keys or any(stage.placed for stage in self._stages)):
            size = self._size_of(values, record)
        drawn = (
            [stage.draw(size, seed, values, self._spatial) for stage in self._stages]
            if size
            else []
        )
        for view in views:
            view |= values
        for key in self._picture_keys:
            if key in keys:
                for view, pixels in zip(views, self._picture(key, record, drawn), strict=True):
                    view[key] = pixels
        for view, stage, ops in zip(views, self._stages, drawn, strict=False):
            if stage.placed:
                own = {key: view[key] for key in others}  # the core has moved all the rest
                stage.move_annotations(own, ops, self._spatial)
                view |= own
                stage.swap_if_mirrored(view, ops)

    def _picture(self, key: str, record: Example, drawn: list[Ops]) -> Sequence[Pixels | None]:
        field = self._image_field(key)
        if not isinstance(field, Mask) and field.encoding == "encoded" and _is_plain(field):
            size = self._schema.picture_size(*record, key) if record[0].get(key) else None
            if size and len(files := record[0][key]) == 1 and any(files):
                fitted = [ops.for_size(*size) for ops in drawn]
                if decoded := self._decode(files[0], _channels(field), fitted):
                    return decoded
        pixels = self._schema.read(key, *record)
        if pixels is None:
            return [None] * len(self._stages)
        if isinstance(field, Mask):
            return [render_mask(pixels, ops) for ops in drawn]
        work = PixelWork()
        results = [s.image(pixels, ops, work) for s, ops in zip(self._stages, drawn, strict=True)]
        work.run()
        return results

    def _decode(self, file: bytes, channels: int, drawn: list[Ops]) -> list[Pixels] | None:
        """As a job would, so that the bytes do not depend on who has read the record."""

        def request(stage: NativeStage, ops: Ops) -> tuple[Ops, _native.Output, Pixels]:
            form, shape = stage.format, shape_after(ops, channels)
            return ops, form.output(shape), np.empty(form.laid_out(shape), form.dtype)

        requests = list(map(request, self._stages, drawn))
        outcome, _, _ = _native.decode_views(file, channels, requests, self._reduced_decode, b"")
        return [out for _, _, out in requests] if outcome == Decoded.OK else None
