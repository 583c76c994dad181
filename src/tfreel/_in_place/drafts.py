"""Hands the core a record's small fields and the place of its image, so that no Python reads
that.
"""

import contextlib
import os
from functools import cached_property

from tfreel import _native
from tfreel._errors import DataError
from tfreel._packing.recipe import Recipe
from tfreel._records.example import encode_record
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.kinds import Misfit
from tfreel._schema.numbers import Label
from tfreel._sources.arrays import ArrayItems
from tfreel._sources.items import Item
from tfreel._sources.refs import local_place
from tfreel._sources.source import Source


class Drafts:
    """The core refuses an image that `pack` would convert, and Python then makes the whole
    record.
    """

    def __init__(self, source: Source, recipe: Recipe, *, reads_by_function: bool) -> None:
        self._source, self._recipe = source, recipe
        self.takes_files = not (reads_by_function or isinstance(source.items, ArrayItems))
        self._forms: dict[tuple[str, ...], tuple[list[str], bool, bool] | None] = {}
        self._by_label: dict[object, bytes] = {}

    @cached_property
    def _image_key(self) -> str:
        return self._recipe.schema.roles["image"]

    def _form(self, keys: tuple[str, ...]) -> tuple[list[str], bool, bool] | None:
        """Returns the small keys, whether the label settles them, and whether the image is
        wanted.
        """
        recipe, schema = self._recipe, self._recipe.schema
        small, label = [key for key in keys if key != self._image_key], schema.get("label")
        is_kept = getattr(schema["image"], "encoding", None) == "encoded"
        is_kept &= self.takes_files and not recipe.options.channels and not recipe.options.depth
        if not recipe.plain_keys >= set(small) or (self._image_key in keys and not is_kept):
            return None
        of_label = {schema.roles["label"], label.names_key} if isinstance(label, Label) else set()
        return (
            small,
            set(small) <= of_label and "boxes" not in schema.roles,
            self._image_key in keys,
        )

    def _head(self, item: Item, keys: list[str]) -> bytes:
        features = self._recipe.features(item, keys) if keys else {}
        return encode_record({key: features[key] for key in keys if features.get(key) is not None})

    def supply(
        self, job: _native.Job, slot: int, index: int, keys: tuple[str, ...], image: bytes | None
    ) -> None:
        if keys not in self._forms:
            self._forms[keys] = self._form(keys)
        if not (form := self._forms[keys]):
            return
        (small, follows_label, has_image), item = form, self._source.item(index)
        with contextlib.suppress(DataError, Misfit):  # which making the whole record reports
            if not follows_label:
                head = self._head(item, small)
            elif not (head := self._by_label.get((keys, item.label), b"")):
                head = self._by_label[keys, item.label] = self._head(item, small)
            if not has_image:
                return job.supply(slot, head)
            arguments = slot, head[HEADER_SIZE:-4], self._image_key.encode()
            if image := image or (item.image if isinstance(item.image, bytes) else None):
                job.draft(*arguments, image)
            elif place := local_place(item.image):
                job.draft(*arguments, os.fsencode(place[0]), *place[1:])
