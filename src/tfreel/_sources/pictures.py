"""Where an item's pictures are, and how they are read."""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tfreel._images.probe import has_image_extension
from tfreel._schema.schema import OWN_MASK
from tfreel._sources.items import Item
from tfreel._sources.refs import Linked, suffix_of


@dataclass(frozen=True)
class Links:
    image_key: str
    read: Callable[[str], Any] | None = None
    read_keys: frozenset[str] = frozenset()  # the fields that it reads
    by_regions: bool = False  # the pictures are cut into tiles, and may not fit into memory

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # a user's function may be a lambda

        return _unpickled, (
            self.image_key,
            cloudpickle.dumps(self.read),
            self.read_keys,
            self.by_regions,
        )

    @classmethod
    def of(
        cls,
        image_key: str,
        read: Callable[[str], Any] | None,
        first: Item | None,
        *,
        by_regions: bool,
    ) -> "Links":
        """`read` is for the formats that are not built in; or for all, if there is no other."""
        if not (read and first):
            return cls(image_key, by_regions=by_regions)
        names = {key: Linked(ref).name for key, ref in (first.pictures or {}).items()}
        names[image_key] = first.name
        odd = [key for key, name in names.items() if name and not has_image_extension(name)]
        return cls(image_key, read, frozenset(odd or names.keys() - {OWN_MASK}), by_regions)

    def to(self, item: Item, key: str) -> Linked | None:
        ref = item.image if key == self.image_key else (item.pictures or {}).get(key)
        if ref is None or key not in self.read_keys:
            return None if ref is None else Linked(ref)
        return Linked(ref, self.read, suffix_of(Linked(ref).name or item.name))

    def load(self, link: Linked, *, are_numbers: bool) -> Any:
        return link.in_regions(are_numbers=are_numbers) if self.by_regions else link.read()

    def all_to(self, items: Iterable[Item], key: str) -> Iterable[Linked]:
        return filter(None, (self.to(item, key) for item in items))


def _unpickled(image_key: str, read: bytes, read_keys: frozenset[str], by_regions: bool) -> Links:
    return Links(image_key, pickle.loads(read), read_keys, by_regions)
