"""What a format provides, and what it is shown in order to say whether a source is its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from tfreel._errors import ImageError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.options import SourceOptions

# An annotation file says more of an image than the name of its folder does, so a format of
# annotations wins over class folders as soon as it covers a quarter of the images.
ANNOTATED = 4
Found = TypeVar("Found")
_PROBED_FILES = 20  # of each folder and type


class Claim(NamedTuple):
    """What a format would make of the files that it was shown."""

    files: list[Entry]  # those that it reads its labels from
    labelled: int  # how many of the images it gives a label
    weight: int = ANNOTATED
    also: Iterable[Entry] = ()  # further files that belong to the format

    @property
    def score(self) -> int:
        return self.labelled * self.weight


@dataclass
class Listing:
    """Some files of a folder; or the very files that were named as the source."""

    tree: Tree
    options: SourceOptions
    named: list[Entry] | None = None

    @property
    def files(self) -> list[Entry]:
        return self.named or self.tree.survey

    @cached_property
    def images(self) -> list[Entry]:
        return [entry for entry in self.files if self.tree.is_picture(entry.name)]

    @property
    def image_count(self) -> int:
        """For a file that labels all the images, which may lie out of sight."""
        return len(self.images) or 1

    @property
    def may_be_arrays(self) -> bool:
        """A few previews may lie beside array files."""
        return len(self.images) <= 8 and not self.options.images

    @cached_property
    def _suffixes(self) -> list[str]:
        return [entry.suffix for entry in self.files]

    def with_suffix(self, *suffixes: str) -> list[Entry]:
        return [
            entry for entry, own in zip(self.files, self._suffixes, strict=True) if own in suffixes
        ]

    def called(self, *names: str) -> list[Entry]:
        return [entry for entry in self.files if entry.name.lower() in names]

    def beside_images(self, *suffixes: str) -> list[Entry]:
        """The files that are called as an image is."""
        names = {name for entry in self.images for name in (entry.stem, entry.name)}
        return [entry for entry in self.with_suffix(*suffixes) if entry.stem in names]

    def claim_each(self, files: list[Entry], is_own: Callable[[str], object]) -> Claim | None:
        """For a format with one file an image. A folder's files are judged by the first few."""
        by_folder: dict[str, list[Entry]] = {}
        for entry in files:
            by_folder.setdefault(entry.folder, []).append(entry)
        own = []
        for entries in by_folder.values():
            probed = [entry for entry in entries if entry.size][:_PROBED_FILES]
            strangers = {entry.path for entry in probed if not is_own(start_of(entry))}
            if len(strangers) < len(probed):
                own += [entry for entry in entries if entry.path not in strangers]
        return Claim(own, min(len(own), self.image_count)) if own else None

    def require(self, files: Found, kind: str) -> Found:
        if not files:
            raise UsageError(
                f"{self.tree.root} holds no source of the kind {kind!r}. Name the file itself."
            )
        return files


class SourceFormat(Protocol):
    """A module in `formats`."""

    def detect(self, listing: Listing) -> Claim | None:
        """None if nothing in the listing is of this format. It refuses nothing."""

    def read(self, listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
        """Adds the items to `source`.

        `files` are the named ones or else the claim's, and none if --from overruled detection.
        """


def head_of(entry: Entry) -> bytes:
    try:
        return entry.head()
    except ImageError:
        return b""


def start_of(entry: Entry) -> str:
    """The first lines, read loosely: enough to tell the format."""
    head = head_of(entry).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return head.decode(errors="replace").replace("\r", "\n")
