"""Shards somewhere within a folder. Those that are named directly never come to detection."""

from tfreel._dataset.catalog import is_shard
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.archives import Archive
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._storage import Stat


def detect(listing: Listing) -> Claim | None:
    tree = listing.tree
    if listing.images or listing.named or isinstance(tree, Archive):
        return None
    files = [entry for entry in listing.files[:50] if entry.suffix != ".arrow"]
    shards = [e for e in files if is_shard(tree.root / e.path, Stat(e.size, ""))]
    return Claim(shards, 1, weight=8, also=listing.files) if shards else None


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    """Records are no items, so they are read as if the folder had been named as theirs."""
    source.kind = "tfrecord"
