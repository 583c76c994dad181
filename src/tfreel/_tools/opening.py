"""How the commands open data: every split, unless one is named."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO, TypeAlias, Unpack

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog, Data, find
from tfreel._dataset.dataset import Dataset, check_not_empty, concat, open_catalog, reader_of
from tfreel._dataset.description import check_arguments
from tfreel._dataset.record_file import RecordFile
from tfreel._dataset.stream import Stream, StreamReader, stream_of
from tfreel._errors import UsageError
from tfreel._in_place import catalog as in_place
from tfreel._schema.kinds import Field
from tfreel._schema.pictures import Image, declared_image
from tfreel._sources.keywords import ReadingOptions, given_options

Opened: TypeAlias = Data | Dataset
Shape: TypeAlias = Sequence[int] | Image | None


def catalog_of(data: Opened) -> Catalog:
    if not isinstance(data, Dataset):
        return find(data)
    whole = reader_of(data).catalog
    return replace(
        whole,
        splits={name: whole.splits[name] for name in whole.split_names(reader_of(data).split)},
    )


def open_splits(
    data: Opened, split: str | None, shape: Shape, *, forgives_damage: bool = False
) -> dict[str, Dataset]:
    """They share one schema and one list of classes."""
    if isinstance(data, Dataset):
        if shape is not None:
            raise UsageError("An open dataset keeps its schema. Pass the shape to tfreel.open.")
        splits = _split_up(data)
        if len(splits) == 1 and reader_of(data).split:
            return splits
        return {
            n: splits[n] for n in reader_of(data).catalog.split_names(split) if n in splits
        } or {split or UNNAMED_SPLIT: data[:0]}
    catalog = in_place.find(data)
    for file in catalog.files("all"):
        if isinstance(file, RecordFile):
            file.forgives_damage = forgives_damage
    names = catalog.split_names(split)
    whole = open_catalog(catalog, "all" if len(names) > 1 else names[0], declared_image(shape))
    check_not_empty(reader_of(whole).shards)
    splits = _split_up(whole)
    return {name: splits[name] if name in splits else whole[:0] for name in names}


def _split_up(whole: Dataset) -> dict[str, Dataset]:
    return {
        name: whole[own.start : own.stop] if isinstance(own, range) else whole[own]
        for name, own in reader_of(whole).indices_by_split().items()
    }


def split_of(splits: dict[str, Dataset], index: int) -> str:
    """The split in which a record of `joined` lies."""
    for name, part in splits.items():
        if index < len(part):
            return name
        index -= len(part)
    raise IndexError(index)


def joined(splits: dict[str, Dataset]) -> Dataset:
    """All the records of `open_splits`, split after split."""
    return concat(splits.values()) if len(splits) > 1 else next(iter(splits.values()))


def open(
    data: Data,
    split: str | None = None,
    schema: Mapping[str, Field] | None = None,
    preload: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Dataset:
    """Opens TFRecords, or any source that `pack` takes, as a sequence of samples.

    A source is read in place, with the pixels that its packed form would have. Nothing is written
    beside it.

    Example:
        data = tfreel.open("pets", split="train")
        data[7]["image"], data.classes[data[7]["label"]]

    Args:
        data: A file, several files, a pattern, a folder or a URL.
        split: The one to read, if there are several. "all" merges them.
        schema: Overrides the fields one by one.
        preload: Holds TFRecords in memory.
        **reading: The `ReadingOptions`, which `pack` takes too.
    """
    source_options = given_options("open", reading)
    if isinstance(data, Dataset):
        raise UsageError(f"{data!r} is open already. Use it as it is.")
    check_arguments(split, schema)
    catalog = in_place.find(data, source_options)
    dataset = open_catalog(catalog, split, schema, preload=preload)
    shards = reader_of(dataset).shards
    if preload and shards.has_made_records:
        raise UsageError(f"{catalog.name} is read in place, so it takes no preload. Pack it first.")
    check_not_empty(shards)
    if schema:
        _ = dataset.schema  # a wrong override is reported here, not at the first read
    return dataset


def stream(
    data: Data | BinaryIO, split: str | None = None, schema: Mapping[str, Field] | None = None
) -> Stream:
    """Reads TFRecords, tar shards or Parquet files front to back, in constant memory.

    Example:
        for sample in tfreel.stream("huge-*.tfrecord.gz"): ...

    Args:
        data: A file, several files, a pattern, a folder, a URL, a file that is open as binary, or
            "-" for standard input.
        split: The one to read, if there are several. "all" merges them.
        schema: Overrides the fields one by one.
    """
    if isinstance(data, io.TextIOBase):
        raise UsageError("The file is open as text. Open it as binary, with 'rb'.")
    check_arguments(split, schema)
    finder = partial(in_place.find, is_streamed=True)
    return stream_of(StreamReader(data, split, finder), schema or {})
