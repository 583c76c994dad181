"""Records front to back, with no index."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, BinaryIO

from tfreel._dataset.catalog import Catalog, Data, find
from tfreel._dataset.description import described_schema, stated_names
from tfreel._dataset.record_file import LongDamageError, entries_of
from tfreel._dataset.shard import Entry, Shard
from tfreel._errors import CorruptRecordError, DataError, RecordLocation, UsageError
from tfreel._records.scanner import HEADER_SIZE, RecordScanner
from tfreel._schema.infer import SAMPLE_BYTES, SAMPLE_RECORDS
from tfreel._schema.kinds import Field, Text
from tfreel._schema.numbers import Label
from tfreel._schema.schema import Schema
from tfreel._storage import Local, Location, locate

Finder = Callable[[Any], Catalog]


class StreamReader:
    """The inside of a stream. `head` holds its first entries, from which the schema is learnt."""

    def __init__(self, data: Data | BinaryIO, split: str | None, finder: Finder = find) -> None:
        self._pipe: Iterator[Entry] | None = None
        self.files: list[Shard] = []
        self.catalog = Catalog(str(getattr(data, "name", "<stream>")))
        if isinstance(data, str) and data == "-":
            self._pipe = _from_pipe(sys.stdin.buffer.raw, "<stdin>")  # type: ignore[union-attr]
        elif hasattr(data, "readinto"):
            self._pipe = _from_pipe(data, self.catalog.name)  # type: ignore[arg-type]
        elif isinstance(data, str | os.PathLike) and _is_pipe(path := locate(data)):
            self._pipe = _from_named_pipe(path)
        else:
            self.catalog = finder(data)
            self.files = self.catalog.files(split)
        self.head = _take_head(self._pipe or self._from_files(self.files))
        self._is_spent = False
        if not self.head:
            raise DataError(f"{self.catalog.name} is empty: it holds no records.")

    @property
    def starts_with_junk(self) -> bool:
        return isinstance(self.head[-1], LongDamageError) and not any(
            isinstance(entry, tuple) for entry in self.head
        )

    def is_divided(self, world_size: int) -> bool:
        """Whether each rank takes whole shards. TFRecords are cheap enough for all to read."""
        return 1 < world_size <= len(self.files) and all(file.is_made for file in self.files)

    def look_past_junk(self) -> None:
        if self._pipe is None:
            self.head = _take_head(self._from_files(self.files), is_patient=True)
        else:
            self.head += _take_head(self._pipe, is_patient=True)

    @property
    def sound_head(self) -> list[tuple[bytes, RecordLocation]]:
        """The payloads of the head's undamaged records."""
        return [(e[0][HEADER_SIZE:-4], e[1]) for e in self.head if isinstance(e, tuple)]

    @staticmethod
    def _from_files(files: Sequence[Shard]) -> Iterator[Entry]:
        return itertools.chain.from_iterable(file.entries() for file in files)

    def entries(self, file_order: Sequence[int] | None = None) -> Iterator[Entry]:
        if self._pipe is None:
            order = range(len(self.files)) if file_order is None else file_order
            return self._from_files([self.files[i] for i in order])
        if self._is_spent:
            raise UsageError("A pipe can be read only once.")
        self._is_spent = True
        return itertools.chain(self.head, self._pipe)


class Stream:
    """What `tfreel.stream` returns: samples to iterate. Files can be read again, a pipe once."""

    def __init__(self, reader: StreamReader, schema: Callable[[], Schema]) -> None:
        self._reader, self._find_schema = reader, schema

    @cached_property
    def schema(self) -> Schema:
        """The fields by stored key."""
        return self._find_schema()

    @property
    def classes(self) -> list[str] | None:
        """The class names, if they are known without reading everything."""
        names = stated_names(self.schema)
        return None if names is None else list(names)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for entry in self._reader.entries():
            if isinstance(entry, CorruptRecordError):
                raise entry
            record, place = entry
            yield self.schema.decode(self.schema.parse(record[HEADER_SIZE:-4], place), place)


def stream_reader(data: Stream) -> StreamReader:
    return data._reader  # noqa: SLF001


def _schema_of(reader: StreamReader, declared: Mapping[str, Field]) -> Schema:
    if reader.starts_with_junk:
        reader.look_past_junk()
    payloads = [payload for payload, _ in reader.sound_head]
    if not payloads and isinstance(reader.head[0], CorruptRecordError):
        raise reader.head[0]
    schema = described_schema(reader.catalog, declared, payloads)
    for key, field in schema.items():
        if isinstance(field, Label) and field.dtype == "str" and field.names is None:
            # Numbering the names would take a pass over all the data.
            schema = schema.with_field(key, Text(optional=field.optional))
    return schema


def _is_pipe(location: object) -> bool:
    return isinstance(location, Local) and location.is_pipe()


def _from_pipe(file: BinaryIO, name: str) -> Iterator[Entry]:
    yield from entries_of(RecordScanner(file, is_hasty=True), name, None)


def _from_named_pipe(path: Location) -> Iterator[Entry]:
    with path.open() as file:
        yield from _from_pipe(file, str(path))


def _take_head(entries: Iterator[Entry], *, is_patient: bool = False) -> list[Entry]:
    head, size = [], 0
    for entry in entries:
        head.append(entry)
        size += len(entry[0]) if isinstance(entry, tuple) else 0
        if (
            len(head) == SAMPLE_RECORDS
            or size > SAMPLE_BYTES
            or (isinstance(entry, LongDamageError) and not is_patient)
        ):
            break
    return head


def stream_of(reader: StreamReader, schema: Mapping[str, Field]) -> Stream:
    samples = Stream(reader, partial(_schema_of, reader, schema))
    if not reader.starts_with_junk:  # else it waits, since reading may only report the junk
        _ = samples.schema
    return samples
