"""Labels in file names, as in cat.12.jpg. The reader of folders notices those by itself."""

from tfreel._sources.format import Claim, Listing
from tfreel._sources.formats.folders import read

__all__ = ["detect", "read"]


def detect(listing: Listing) -> Claim | None:
    return None
