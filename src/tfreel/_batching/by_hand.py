"""Reads a record that the core could not.

It decodes only what the core cannot, and hands it over.
"""

import contextlib
import itertools
from collections.abc import Sequence

import numpy as np

from tfreel._batching.fields import Selection
from tfreel._batching.skips import Skips
from tfreel._errors import DataError, ImageError
from tfreel._images.masks import IGNORED
from tfreel._images.probe import format_of
from tfreel._sampling.sampler import BatchRequest
from tfreel._schema.pictures import padding_for
from tfreel._schema.record import size_of
from tfreel._schema.settling import Example
from tfreel._schema.spatial import Form
from tfreel._transforms.base import Sample
from tfreel._transforms.detection import Mosaic
from tfreel._transforms.handover import Handover, Undecoded
from tfreel._transforms.scene import Scene

_MOST_REDRAWS = 100


def _form_for(stored: Form, pictures: Sequence[object]) -> Form:
    """A few masks of 16 bits may lie among those of 8, in data that does not say so."""
    arrays = [picture for picture in pictures if isinstance(picture, np.ndarray)]
    if not arrays:
        return stored
    dtype, motion = np.result_type(*(array.dtype for array in arrays)), stored.motion
    if dtype != stored.dtype and motion.fill == IGNORED:
        motion = motion._replace(fill=padding_for(dtype))
    return stored._replace(dtype=dtype, channels=(*arrays[0].shape, 1)[2], motion=motion)


class ByHand:
    def __init__(
        self,
        selection: Selection,
        keys: Sequence[str],
        handover: Handover,
        mosaic: Mosaic | None,
        skips: Skips | None,
    ) -> None:
        self._schema, self._spatial, self._keys = selection.schema, selection.spatial, keys
        self._handover, self._skips = handover, skips
        self._mosaic = mosaic and mosaic._native()

    def _sample(self, record: Example, *, keeps_files: bool) -> Sample:
        sample = {}
        for key in self._keys:
            value = (
                self._schema.held(key, *record)
                if keeps_files and key in self._spatial.pictures
                else None
            )
            is_file = isinstance(value, bytes) and format_of(value) in ("jpeg", "png")
            is_ready = is_file or isinstance(value, np.ndarray)
            sample[key] = value if is_ready else self._schema.read(key, *record)
        return sample

    def _handed_over(
        self, records: Sequence[Example], seed: int, *, keeps_files: bool
    ) -> list[Sample]:
        spatial = self._spatial
        tiles = [self._sample(record, keeps_files=keeps_files) for record in records]
        forms = tuple(
            _form_for(spatial.forms[k], [tile[k] for tile in tiles]) for k in spatial.pictures
        )
        scenes = []
        for record, tile in zip(records, tiles, strict=True):
            own = [
                np.asarray(p, f.dtype) if isinstance(p := tile[f.key], np.ndarray) else p
                for f in forms
            ]
            sizes = (
                np.divide(size_of(p), f.motion.scale).round().astype(int)
                for p, f in zip(own, forms, strict=True)
                if p is not None
            )
            size = next((tuple(size.tolist()) for size in sizes), None)
            size = size or spatial.size_of(tile) or self._schema.picture_size(*record)
            if self._mosaic and (not size or any(picture is None for picture in own)):
                raise ImageError("it has no image for a mosaic")
            scenes.append(Scene(size, forms, own, list(spatial.lists)))
        return self._handover.run(tiles, scenes, seed)

    def _views_of(self, records: Sequence[Example], seed: int) -> list[Sample]:
        try:
            with contextlib.suppress(Undecoded):
                return self._handed_over(records, seed, keeps_files=True)
            return self._handed_over(records, seed, keeps_files=False)
        except ImageError as error:
            self._sample(records[0], keeps_files=False)  # whose errors name the field
            raise DataError(f"{self._schema.describe(*records[0])}: {error}.") from None

    def _record(self, request: BatchRequest, row: int, payload: bytes | None = None) -> Example:
        payload, place = (
            (payload, request.records.place(row)) if payload else request.records.payload(row)
        )
        return self._schema.parse(payload, place), place

    def _partners(self, request: BatchRequest, slot: int, seed: int) -> list[Example]:
        """Returns a mosaic's other records, with others in the place of damaged ones."""
        assert self._mosaic
        assert request.partners is not None
        spares = (request.redraw(slot, attempt)[1] for attempt in range(_MOST_REDRAWS))
        found: list[Example] = []
        for number, row in enumerate(itertools.chain(request.partners[slot].tolist(), spares)):
            if len(found) + 1 == self._mosaic.count(seed):
                break
            try:
                sample = self._sample(record := self._record(request, row), keeps_files=False)
                if any(sample[key] is None for key in self._spatial.pictures):
                    raise DataError(
                        f"{self._schema.describe(*record)}: it has no image for a mosaic."
                    )
                found.append(record)
            except DataError as error:
                if self._skips is None or number == _MOST_REDRAWS:
                    raise
                self._skips.note(*request.records.place(row)[:2], error)
        return found

    def views(
        self, request: BatchRequest, slot: int, seed: int, payload: bytes | None
    ) -> list[Sample]:
        """`payload` is the row's, if that has been read already."""
        attempt = 0
        while True:
            row = int(request.rows[slot])
            try:
                first = self._record(request, row, None if attempt else payload)
                others = self._partners(request, slot, seed) if self._mosaic else []
                return self._views_of([first, *others], seed)
            except DataError as error:
                if self._skips is None:
                    error.add_note("A loader with on_error='skip' goes on past damaged records.")
                if self._skips is None or attempt == _MOST_REDRAWS - 1:
                    raise
                self._skips.note(*request.records.place(row)[:2], error)
                request.replace_damaged(slot, attempt)
                attempt += 1
