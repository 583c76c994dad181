"""Finds records by the file names that people and their programs write down."""

import unicodedata
from collections import defaultdict
from typing import Generic, TypeVar

Parts = tuple[str, ...]
Value = TypeVar("Value")


def parts_of_name(name: str) -> Parts:
    # Windows quotes a copied path, and macOS decomposes accents.
    plain = unicodedata.normalize("NFC", name).strip().strip('"').replace("\\", "/")
    return tuple(part for part in plain.split("/") if part not in ("", ".")) or ("",)


class NameIndex(Generic[Value]):
    """One path may be the end of the other. The longest agreement wins."""

    def __init__(self) -> None:
        self._by_path: dict[Parts, list[Value]] = defaultdict(list)
        self._by_end: dict[Parts, list[Value]] = defaultdict(list)

    def add(self, parts: Parts, value: Value) -> None:
        self._by_path[parts].append(value)
        for start in range(1, len(parts)):
            self._by_end[parts[start:]].append(value)

    def find(self, parts: Parts) -> list[Value]:
        shorter = (self._by_path.get(parts[start:]) for start in range(1, len(parts)))
        return (
            self._by_path.get(parts) or self._by_end.get(parts) or next(filter(None, shorter), [])
        )
