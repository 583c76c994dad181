"""What a format says of one picture. It is small and pickles, and becomes a record on demand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfreel._sources.refs import Ref

ItemLabel: TypeAlias = str | tuple[str, ...] | float | list[float] | None
NO_CLASS = "\0"  # the name of a shape that only paints over others


class Objects(NamedTuple):
    """As they were annotated, which may be before the photo is turned upright.

    An empty tuple among `extras`, or as `outlines`, is stored as an empty list.
    """

    boxes: Sequence[Sequence[float]]  # x0, y0, x1, y1
    names: Sequence[str]
    fractions: bool = False
    size: tuple[int, int] | None = None  # the image's, as the annotation states it
    extras: dict[str, Any] | None = None  # one entry a box, by the name after "image/object/"
    outlines: Sequence[Any] | None = None  # COCO's segmentations, or patches
    points: Sequence[Mapping[str, Sequence[float]]] | None = None  # x, y and visibility, by name


def labels_in(label: object) -> Sequence[str]:
    """Returns an item's label as a list of none, one or several classes."""
    return label if isinstance(label, tuple) else [label] if isinstance(label, str) else []


class Tile(NamedTuple):
    scene: int  # the index of its item
    top: int
    left: int


class Item(NamedTuple):
    name: str
    image: Any  # a Ref; or for a stored record, its index
    label: ItemLabel = None
    split: str | None = None
    fields: Any = None  # values by key; or for a stored record, what a function has changed
    pictures: Mapping[str, Ref] | None = None  # further ones of the same scene, by key
    objects: Objects | None = None
    source_id: int | None = None
    part: int = 0  # which of the source's parts makes its record
    tile: Tile | None = None

    @property
    def classes(self) -> Sequence[str]:
        return self.objects.names if self.objects else labels_in(self.label)

    def with_picture(self, key: str, ref: Ref) -> "Item":
        return self._replace(pictures={**(self.pictures or {}), key: ref})

    def renamed(self, name_of: Callable[[str], str]) -> "Item":
        """Returns it with other names for its classes."""
        label, objects = self.label, self.objects
        if isinstance(label, tuple):
            label = tuple(dict.fromkeys(map(name_of, label)))
        return self._replace(
            label=name_of(label) if isinstance(label, str) else label,
            objects=objects and objects._replace(names=list(map(name_of, objects.names))),
        )
