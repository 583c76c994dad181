"""Divides a source into shards: one for each tar or Parquet file, and one for a split's loose
files.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog
from tfreel._dataset.manifest import Manifest
from tfreel._errors import DataError, UsageError
from tfreel._in_place.listing import Listing, list_source, listing_of
from tfreel._in_place.shard import SourceShard
from tfreel._packing.config import PackConfig
from tfreel._packing.splitting import Numbers
from tfreel._schema.kinds import Field, Json, Sequence
from tfreel._schema.numbers import DOUBLE, FLOAT, Array, Label
from tfreel._schema.schema import Schema
from tfreel._sources.refs import container_of, local_place
from tfreel._sources.unlisted import Unlisted
from tfreel._storage import Local, Location

_REMEDY = "`tfreel index SOURCE --save PLACE` counts tars exactly, and `tfreel pack` reads all."


def _known(listing: Listing, indices: Numbers) -> tuple[Listing, Numbers]:
    return listing, indices


@dataclass(frozen=True)
class _Lister:
    """Lists one shard as the dataset's first was listed."""

    shard: Unlisted
    config: PackConfig
    like: Manifest

    def __call__(self) -> tuple[Listing, Numbers]:
        location, _, _, count = self.shard
        try:
            listing = list_source(location, self.config, str(location), self.like)
        except UsageError as error:
            found = str(error).partition(", so they cannot be appended")[0].rstrip(".")
            raise UsageError(
                f"{location} differs from the first shard, which gave the fields their kinds. "
                f"{found}. `tfreel pack` reads all the shards first."
            ) from None
        if count not in (None, len(listing.source)):
            found = (
                f"{location} holds {len(listing.source):,} samples, but is said to hold {count:,}."
            )
            raise DataError(f"{found} {_REMEDY}")
        return listing, np.arange(len(listing.source))


def _widened(field: Field, is_typed: bool) -> Field:
    """A tar's JSON has no types, so later shards may bring more digits, or the first values."""
    if not is_typed and replace(field, optional=False) in (FLOAT, Sequence()):
        field = DOUBLE if isinstance(field, Array) else Json()
    return replace(field, optional=True) if isinstance(field, Array | Json) else field


def _with_room(schema: Schema, listing: Listing) -> Schema:
    """Later shards may lack a number that the first has throughout, or bring further classes."""
    taken = {*schema.roles.values(), *schema.describing, *schema.object_keys}
    is_typed = listing.source.kind == "parquet"
    fields = {k: own if k in taken else _widened(own, is_typed) for k, own in schema.items()}
    key = schema.class_key or ""
    if isinstance(label := fields.get(key), Label) and not _has_fixed_classes(listing):
        fields[key] = replace(label, names=None)
    return schema.with_fields(fields)


def _has_fixed_classes(listing: Listing) -> bool:
    names = listing.recipe.classes.names or ()
    return any(name != str(number) for number, name in enumerate(names))


def _of_unlisted(listing: Listing, config: PackConfig, name: str) -> Catalog:
    source, classes = listing.source, listing.recipe.classes.names
    schema = _with_room(listing.schema, listing)
    like = Manifest({}, schema, classes, {})
    catalog = Catalog(
        name, manifest=replace(like, classes=classes if _has_fixed_classes(listing) else None)
    )
    decided: dict[str, Any] = {
        "kind": source.kind,
        "box_format": source.options.get("box_format"),
        "is_deferred": False,
    }
    config = replace(
        config, source=replace(config.source, **decided), run=replace(config.run, max_skipped=1)
    )
    default, first = "train" if any(shard.split for shard in source.unlisted) else UNNAMED_SPLIT, 0
    for shard in source.unlisted:
        is_remote = not isinstance(shard.location, Local)
        is_plain_tar = shard.location.name.endswith(".tar")
        catalog.splits.setdefault(shard.split or default, []).append(
            SourceShard(
                location=shard.location,
                records=shard.records,
                size=shard.stat.size,
                version=shard.stat.version,
                lister=_Lister(shard, config, like),
                identity=f"own {shard.location.name} {listing.identity}",
                first=first,
                is_remote=is_remote,
                is_far=is_remote or not is_plain_tar,
                is_by_groups=source.kind == "parquet" and is_remote,
            )
        )
        first += shard.records or 0
    return catalog


def _of_listed(listing: Listing, name: str, home: Location) -> Catalog:
    source, (containers, codes) = listing.source, listing.containers
    catalog = Catalog(name, manifest=Manifest({}, listing.schema, listing.recipe.classes.names, {}))
    sizes = np.array(source.summary.sizes)
    for split, own in source.by_split().items():
        for indices in np.split(own, np.flatnonzero(np.diff(codes[own])) + 1):
            container, size = containers[codes[indices[0]]], int(sizes[indices].sum())
            ref = source.item(int(indices[0])).image
            holder = container_of(ref)
            is_remote = isinstance(ref, Location) or bool(holder and holder.is_remote)
            is_near = isinstance(ref, bytes | np.ndarray) or (
                local_place(ref) and not (holder and (holder.is_remote or holder.is_compressed))
            )
            place = f" {indices[0]}" if container else ""
            catalog.splits.setdefault(split, []).append(
                SourceShard(
                    location=container.location if container else home,
                    records=len(indices),
                    size=size,
                    version=holder.version if holder else "",
                    lister=partial(_known, listing, indices),
                    identity=f"{listing.identity} {split}{place}",
                    is_remote=is_remote,
                    is_far=not is_near,
                    is_loose=container is None,
                    is_by_groups=source.kind == "parquet" and is_remote,
                )
            )
    return catalog


def catalog_of_source(
    given: Any, options: dict[str, Any], name: str, home: Location, is_streamed: bool
) -> Catalog:
    config = PackConfig.of(options, is_in_place=True)
    config = replace(config, source=replace(config.source, is_streamed=is_streamed))
    listing = listing_of(given, config, name)
    stated = listing.source.classes
    if (
        is_streamed
        and stated.used
        and not (stated.order or stated.are_numbers or config.records.label_as)
    ):
        # Numbering the names would take a pass over all the data.
        return catalog_of_source(given, options | {"label_as": "text"}, name, home, is_streamed)
    if listing.source.unlisted:
        return _of_unlisted(listing, config, name)
    return _of_listed(listing, name, home)
