"""How the commands open data: every split, unless one is named."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog, Data, find
from tfreel._dataset.dataset import Dataset, check_not_empty, open_catalog, open_dataset, reader_of
from tfreel._errors import UsageError
from tfreel._schema.spatial_kinds import Image, declared_image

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
        reader = reader_of(data)
        if not reader.is_whole or reader.split not in (None, "all"):
            return {reader.split or UNNAMED_SPLIT: data}
        splits = _split_up(data, list(reader.catalog.splits))
        return {name: splits[name] for name in reader.catalog.split_names(split)}
    catalog = find(data)
    for file in catalog.files("all"):
        file.forgives_damage = forgives_damage
    names = catalog.split_names(split)
    whole = open_catalog(catalog, "all" if len(names) > 1 else names[0], declared_image(shape))
    check_not_empty(reader_of(whole).shards)
    return _split_up(whole, names)


def _split_up(whole: Dataset, names: list[str]) -> dict[str, Dataset]:
    splits, start = {}, 0
    for name in names:
        count = sum(file.extent[0] for file in reader_of(whole).catalog.splits[name])
        splits[name] = whole[start : start + count]
        start += count
    return splits


def split_of(splits: dict[str, Dataset], index: int) -> str:
    """The split in which a record of `joined` lies."""
    for name, part in splits.items():
        if index < len(part):
            return name
        index -= len(part)
    raise IndexError(index)


def joined(splits: dict[str, Dataset]) -> Dataset:
    """All the records of `open_splits`, split after split."""
    first = next(iter(splits.values()))
    return first if len(splits) == 1 else Dataset(reader_of(first).whole())


open = open_dataset
