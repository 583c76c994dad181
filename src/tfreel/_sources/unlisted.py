"""Shards that are listed only when they are first read, so that opening many costs little."""

from typing import NamedTuple

from tfreel._storage import Location, Stat

_FEW_RECORDS = 100_000  # of local shards, which are quickly listed and then known exactly


class Unlisted(NamedTuple):
    location: Location
    stat: Stat
    split: str | None
    records: int | None  # a stream needs no count


def is_worth_deferring(shards: list[Unlisted], *, is_remote: bool) -> bool:
    counts = [shard.records for shard in shards]
    is_large = is_remote or sum(filter(None, counts)) > _FEW_RECORDS
    return len(shards) > 1 and None not in counts and is_large
