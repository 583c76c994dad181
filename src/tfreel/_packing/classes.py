"""The one table from labels to class numbers that serves every split and later addition."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfreel._dataset.dataset import Dataset, open_dataset
from tfreel._errors import DataError, UsageError
from tfreel._schema.descriptions import parse_label_map, with_placeholders
from tfreel._sources.items import Source
from tfreel._sources.text import read_names, read_text
from tfreel._storage import locate
from tfreel._text import is_integer, listed, sorted_names, suggestion

BACKGROUND = "background"
_LARGEST_KEPT_NUMBER = 1_000_000


@dataclass(frozen=True)
class ClassMap:
    names: list[str] | None  # by number
    numbers: dict[str, int]  # by the label as the source has it

    def name_of(self, label: str) -> str:
        return self.names[self.numbers[label]] if self.names else label


def read_classes(given: Any, encoding: str | None) -> list[str]:
    """Where the first is "background", it keeps that place only in layouts that count from 1."""
    if isinstance(given, str | os.PathLike):
        location = locate(given)
        found = location.stat()
        if (
            found
            and not found.is_folder
            and location.name.endswith((".txt", ".names", ".pbtxt", ".csv"))
        ):
            text = read_text(location.read(), encoding, str(location))
            if location.name.endswith(".pbtxt"):
                given = with_placeholders({0: BACKGROUND} | parse_label_map(text, str(location)))
                given = given if given[0] == BACKGROUND else [BACKGROUND, *given]
                return [_RESERVED, *given[1:]]
            given = read_names(text)
        else:
            given = open_dataset(location, "all")
    if isinstance(given, Dataset):
        is_one_based = given.schema.class_key in ("image/object/class/label", "image/class/label")
        names = given.classes or []
        given = (
            [_RESERVED, *names[1:]]
            if is_one_based and names[:1] in ([BACKGROUND], ["0"])
            else names
        )
    names = [str(name) for name in given]
    if not names or len(set(names)) < len(names):
        raise UsageError(
            f"--classes needs class names, each once; found: {listed(names) or 'none'}."
        )
    return names


_RESERVED = "\0background"


def _unknown(source: Source, label: str, order: Sequence[str]) -> DataError:
    items = map(source.item, range(len(source)))
    owner = next(
        item.name
        for item in items
        if label
        in (
            item.objects.names
            if item.objects
            else item.label
            if isinstance(item.label, tuple)
            else [item.label]
        )
    )
    near = suggestion(label, order) or suggestion(label.lower(), order)
    return DataError(
        f"{owner} has the class {label!r}, which is not among the classes given ({listed(order)}).{near}"
    )


def _as_numbers(source: Source, labels: set[str], known: list[str] | None) -> ClassMap:
    if odd := sorted(label for label in labels if not is_integer(label)):
        raise UsageError(
            f"--label-as number needs labels that are whole numbers, not {listed(odd, 3)}."
        )
    numbers = {label: int(label) for label in labels}
    if not all(0 <= number < _LARGEST_KEPT_NUMBER for number in numbers.values()):
        return ClassMap(None, numbers)
    if len(set(numbers.values())) < len(numbers):
        source.note("Labels that are the same number, such as 7 and 007, became one class.")
    names = {number: label for label, number in sorted(numbers.items())}
    return ClassMap(
        with_placeholders(names | dict(enumerate(known or ())), len(known or ())), numbers
    )


def map_classes(
    source: Source,
    base: int,
    label_as: str | None,
    given: list[str] | None,
    existing: list[str] | None,
) -> ClassMap:
    """`base` is the first number: 1 where the layout keeps 0 for the background."""
    labels = source.class_names - {""}
    if given:
        is_map = given[0] == _RESERVED
        order = given[1:] if is_map else given
    else:
        is_map, order = False, source.class_order or []
    if not labels and not existing:
        return ClassMap([BACKGROUND] * (base or is_map) + order if order else None, {})
    if label_as == "number":
        return _as_numbers(source, labels, existing)
    are_numbers = all(is_integer(label) and int(label) >= -1 for label in labels)
    unlabelled = {"-1": -1} if are_numbers and source.is_numbered else {}
    labels -= set(unlabelled)
    aliases = {label: label for label in labels}
    names_for_numbers = order or (existing or [])[base:] if source.is_numbered else order
    if are_numbers and names_for_numbers and not labels <= set(names_for_numbers):
        if not all(map(is_integer, names_for_numbers)):
            at = {label: int(label) - is_map for label in labels}
            aliases = {
                k: names_for_numbers[n] if 0 <= n < len(names_for_numbers) else k
                for k, n in at.items()
            }
    if order and (unknown := sorted(k for k, name in aliases.items() if name not in order)):
        raise _unknown(source, unknown[0], order)
    if not order:
        order = sorted_names(set(aliases.values()))
        largest = max(map(int, labels), default=0) if are_numbers else 0
        if (
            source.is_numbered
            and are_numbers
            and largest < _LARGEST_KEPT_NUMBER
            and not any(aliases[k] != str(int(k)) for k in labels)
        ):
            order = with_placeholders({}, largest + 1)
        elif (
            are_numbers
            and order != with_placeholders({}, len(order))[: len(order)]
            or (are_numbers and order != sorted(order))
        ):
            source.note(
                "The class names are numbers, so they are in numeric order (torchvision sorts them as "
                "text). Labels count from the first; --label-as number stores the numbers themselves."
            )
    names = existing or [BACKGROUND] * base
    old = set(names[base:])
    names = [*names, *(name for name in order if name not in old)]
    position = {name: number for number, name in reversed(list(enumerate(names))) if number >= base}
    if label_as == "byte" and (
        len(names) > 256 or None in source.strata or unlabelled.keys() & source.class_names
    ):
        raise UsageError(
            f"--label-as byte needs a label for every image, and at most 256 classes; there are {len(names):,}."
        )
    if len({name.lower() for name in order}) < len(set(order)):
        source.note("Some class names differ only in case, and are separate classes.")
    return ClassMap(names, {label: position[name] for label, name in aliases.items()} | unlabelled)
