"""Adds the images of a labelling tool's one file, with what was drawn on each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tfreel._errors import ImageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import finder_for_annotations
from tfreel._sources.files.layout import adding
from tfreel._sources.files.resolver import Resolver
from tfreel._sources.files.splits import splits_of_files
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Listing
from tfreel._sources.items import Item, ItemLabel
from tfreel._sources.shapes import Shape, objects_of

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class Drawn(NamedTuple):
    shapes: list[Shape] | None  # None if the task is only to classify
    size: tuple[int, int] | None = None
    tags: Sequence[str] = ()
    fields: dict[str, Any] | None = None

    def item(self, name: str, image: Entry, split: str | None, source: SourceBuilder) -> Item:
        tags = tuple(dict.fromkeys(self.tags))
        label: ItemLabel = tags[0] if len(tags) == 1 else tags or None
        objects = None if self.shapes is None else objects_of(self.shapes, self.size, source)
        return Item(name, image.ref, label, split, self.fields, objects=objects)


class Drawing(NamedTuple):
    name: str  # of the image, as the tool states it
    read: Callable[[], Drawn]  # may raise one of MALFORMED
    split: str | None = None


def unreadable(error: Exception) -> str:
    return f"unreadable annotation: {f'it lacks {error}' if isinstance(error, KeyError) else error}"


def read_drawings(
    listing: Listing,
    files: list[Entry],
    source: SourceBuilder,
    drawings_in: Callable[[Entry], list[Drawing]],
) -> None:
    tree, splits = (
        listing.tree,
        splits_of_files([e.path for e in listing.require(files, source.kind)]),
    )
    finders = {
        f: finder_for_annotations(tree, f, source) for f in {entry.folder for entry in files}
    }
    with adding(source, finders[files[0].folder].tree) as add:
        for entry in files:
            drawings = drawings_in(entry)
            images = Resolver(finders[entry.folder], (drawing.name for drawing in drawings))
            for name, read, own in drawings:
                split = own or (None if listing.named else splits[entry.path])
                try:
                    found = images.find(name, f"{entry.path} {split or ''}")
                    add(read().item(name, found, split, source), found)
                except ImageError as error:
                    source.skip(name, f"{error}: {entry.name} lists it", split)
                except MALFORMED as error:
                    source.skip(name, unreadable(error), split)
