"""The one model of a record: its stored features, and the values that have replaced some."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfreel._errors import ImageError, RecordLocation
from tfreel._images.codec import Stored, seek_points_of
from tfreel._images.probe import probe
from tfreel._records.example import Features, encode_record
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.boxes import Boxes
from tfreel._schema.describing import describe
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Misfit
from tfreel._schema.pictures import Image
from tfreel._schema.schema import Schema

Size = tuple[int, int]
_NOWHERE = RecordLocation("a new record", 0, None)


class Deferred(ABC):
    """A value that is read only if it is needed."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return ""

    @abstractmethod
    def read(self) -> Any: ...


class Record(Mapping[str, Any]):
    """Values by key or role. Nothing is parsed, decoded or encoded before it is asked for.

    A record that nothing has changed is written as the very bytes that were read.
    """

    __slots__ = (
        "_size",
        "_stored",
        "changes",
        "frame",
        "given",
        "name",
        "place",
        "schema",
        "seek_points",
    )

    def __init__(
        self,
        schema: Schema,
        name: str,
        given: dict[str, Any] | None = None,
        stored: Features | None = None,
        *,
        frame: bytes | None = None,
        place: RecordLocation = _NOWHERE,
        seek_points: bytes = b"",
        size: Size | None = None,
        changes: list[str] | None = None,
    ) -> None:
        """`given` are values in any form that their fields encode. `frame` is a stored record."""
        self.schema, self.name, self.place, self.frame = schema, name, place, frame
        self.given = given or {}
        self.seek_points = seek_points  # of the stored image
        self.changes = [] if changes is None else changes  # for the report; edits add to it
        self._stored = {} if stored is None and frame is None else stored
        self._size = size

    @property
    def stored(self) -> Features:
        if self._stored is None:
            assert self.frame
            self._stored = self.schema.parse(self.frame[HEADER_SIZE:-4], self.place)
        return self._stored

    def __iter__(self) -> Iterator[str]:
        schema = self.schema
        unknown = (k for k in self.stored if k not in schema and k not in schema.helper_keys)
        return itertools.chain(schema, unknown)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self.schema or name in self.stored

    def __getitem__(self, name: str) -> Any:
        if name not in self.schema:
            return self.stored[name]  # inference never saw it, so it comes as stored
        key = self.schema.key_of(name)
        features = self.features([key]) if key in self.given else self.stored
        is_placed = isinstance(self.schema[key], Boxes | Keypoints) and self.given
        return self.schema.read(key, features, self.place, size=self.size if is_placed else None)

    def held(self, key: str) -> Any:
        """Returns a value in the cheapest form that can be changed and stored again."""
        if key not in self.given:
            return self.schema.held(key, self.stored, self.place)
        if isinstance(value := self.given[key], Deferred):
            value = self.given[key] = value.read()
        return value

    @contextlib.contextmanager
    def naming(self, key: str) -> Iterator[None]:
        """Says in an error which of a record's several pictures it is about."""
        value = self.given.get(key)
        name = (value.name if isinstance(value, Deferred) else "") or repr(key.strip("\0"))
        try:
            yield
        except ImageError as error:
            raise ImageError(f"{error} (in {name})") from None

    @property
    def size(self) -> Size:
        """The height and width of its image."""
        if self._size is None:
            key = self.schema.roles.get("image", "")
            if key in self.given:
                self._size = size_of(self.held(key))
            elif (size := self.schema.picture_size(self.stored, self.place)) is None:
                raise ImageError("annotations, but no image or size to scale them by")
            else:
                self._size = size
        return self._size

    def remade(
        self, schema: Schema, given: dict[str, Any], stored: Features, size: Size | None = None
    ) -> "Record":
        """Returns the same record with other contents. `size` is its image's, if that is new."""
        return Record(
            schema,
            self.name,
            given,
            stored,
            place=self.place,
            seek_points=self.seek_points,
            size=size or self._size,
            changes=self.changes,
        )

    def replaced(self, values: Mapping[str, Any], schema: Schema | None = None) -> "Record":
        """`schema` is needed if the values are new, or of other kinds."""
        schema = schema or self.schema
        image = values.get(schema.roles.get("image", ""))
        size = None if image is None else size_of(image)
        return self.remade(schema, {**self.given, **values}, self.stored, size)

    def with_objects(self, kept: Sequence[int], count: int) -> "Record":
        """Returns it with only those of its `count` objects."""
        if len(kept) == count:
            return self
        given, stored = dict(self.given), dict(self.stored)
        for key in (*self.schema.object_keys, self.schema.roles.get("boxes", "")):
            for values in (given, stored):
                # A flat list has the same number of entries for every object.
                if (own := values.get(key)) is not None and len(own) and len(own) % count == 0:
                    each = len(own) // count
                    places = [number * each + part for number in kept for part in range(each)]
                    is_array = isinstance(own, np.ndarray)
                    values[key] = own[places] if is_array else [own[place] for place in places]
        return self.remade(self.schema, given, stored)

    def features(self, keys: Iterable[str] | None = None) -> Features:
        """Returns the stored form. With `keys`, only the values that those need are encoded."""
        features, fields = dict(self.stored), self.schema.fields
        image = self.schema.roles.get("image")
        for key in self.given if keys is None else self.given.keys() & set(keys):
            field, value = fields[key], self.held(key)
            try:
                if value is None:
                    features |= field._encode_none(key)
                    continue
                if key == image and isinstance(field, Image):
                    value = self.given[key] = field._stored(value)
                    for name, aspect in self.schema.describing.items():
                        features[name] = describe(aspect, value)
                features |= field._encode(key, value, self)
            except Misfit as misfit:
                raise Misfit(f"{key!r} is not {misfit}") from None
        return features

    def encoded(self) -> tuple[bytes, bytes]:
        """Returns the framed record, and the seek points of its image."""
        key = self.schema.roles.get("image", "")
        is_file = getattr(self.schema.fields.get(key), "encoding", None) == "encoded"
        if self.frame and (self.seek_points or not is_file):
            return self.frame, self.seek_points
        features = self.features()
        known = self.given[key].seek_points if self.given.get(key) else self.seek_points
        points = known or (seek_points_of(features.get(key)) if is_file else b"")
        return self.frame or encode_record(features), points


def size_of(picture: Any) -> Size:
    """Returns the height and width of a picture in any form that a record holds it in."""
    if isinstance(picture, bytes):
        return probe(picture)[1:3]
    height, width = (picture.shape if isinstance(picture, Stored) else np.shape(picture))[:2]
    return height, width
