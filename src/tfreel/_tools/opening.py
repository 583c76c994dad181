"""How the commands open data: every split, unless one is named."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from tfreel._dataset.catalog import Catalog, Data, find
from tfreel._dataset.dataset import Dataset, check_not_empty
from tfreel._schema.spatial_kinds import Image, declared_image

Opened: TypeAlias = Data | Dataset
Shape: TypeAlias = Sequence[int] | Image | None


def catalog_of(data: Opened) -> Catalog:
    if not isinstance(data, Dataset):
        return find(data)
    whole = data._description.catalog
    return replace(
        whole, splits={name: whole.splits[name] for name in whole.split_names(data._split)}
    )


def open_splits(
    data: Opened, split: str | None, shape: Shape, *, forgives_damage: bool = False
) -> dict[str, Dataset]:
    """They share one schema and one list of classes."""
    if isinstance(data, Dataset):
        return {data._split or "data": data}
    catalog = find(data)
    for file in catalog.files("all"):
        file.forgives_damage = forgives_damage
    names = catalog.split_names(split)
    whole = Dataset(catalog, "all" if len(names) > 1 else names[0], declared_image(shape))
    check_not_empty(whole._shards)
    splits, start = {}, 0
    for name in names:
        count = sum(file.extent[0] for file in catalog.splits[name])
        splits[name] = whole[start : start + count]
        start += count
    return splits


def joined(splits: dict[str, Dataset]) -> Dataset:
    """All the records of `open_splits`, split after split."""
    first = next(iter(splits.values()))
    return first if len(splits) == 1 else first._with(range(len(first._shards)), ())
