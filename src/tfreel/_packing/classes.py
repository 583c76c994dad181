"""The one table from labels to class numbers that serves every split and later addition."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfreel._dataset.catalog import is_shard
from tfreel._dataset.dataset import Dataset, open_dataset
from tfreel._errors import DataError, UsageError
from tfreel._schema.label_maps import BACKGROUND, parse_label_map, reserves_zero, with_placeholders
from tfreel._sources.files.class_files import read_class_file
from tfreel._sources.files.text import read_text
from tfreel._sources.log import Log
from tfreel._sources.source import Source
from tfreel._storage import Location, locate
from tfreel._text import is_integer, listed, sorted_names, suggestion

_LARGEST_KEPT_NUMBER = 1_000_000
_UNLABELLED = "-1"


@dataclass(frozen=True)
class ClassMap:
    names: list[str] | None  # by number
    numbers: dict[str, int]  # by the label as the source has it

    def name_of(self, label: str) -> str:
        return self.names[self.numbers[label]] if self.names else label


class ClassOrder(NamedTuple):
    names: list[str]  # without the background
    first: int = 0  # the number that the first name had where it came from
    lines: Sequence[str] = ()  # of a file, if numbers in them were taken for class numbers


def _is_background(name: str) -> bool:
    return name.strip("_").lower() == BACKGROUND


def _order_in_dataset(data: Dataset) -> ClassOrder:
    first = int(reserves_zero(data.schema.class_key, data.classes))
    return ClassOrder((data.classes or [])[first:], first)


def _order_at(location: Location, encoding: str | None) -> ClassOrder:
    found = location.stat()
    if not found or found.is_folder or is_shard(location, found):
        return _order_in_dataset(open_dataset(location, "all"))
    text = read_text(location.read(), encoding, str(location))
    if not location.name.endswith(".pbtxt"):
        file = read_class_file(text)
        if file.numbered and file.counts_up:
            first = min(file.numbered)
            return ClassOrder(with_placeholders(file.numbered)[first:], first, file.lines)
        return ClassOrder(file.lines)
    names = with_placeholders({0: BACKGROUND} | parse_label_map(text, str(location)))
    first = int(names[0] == BACKGROUND)
    return ClassOrder(names[first:], first)


def read_classes(given: Any, encoding: str | None) -> ClassOrder:
    if isinstance(given, str | os.PathLike):
        order = _order_at(locate(given), encoding)
    elif isinstance(given, Dataset):
        order = _order_in_dataset(given)
    else:
        order = ClassOrder([str(name) for name in given] if isinstance(given, Iterable) else [])
    if not order.names or len(set(order.names)) < len(order.names):
        found = listed(order.names) or "none"
        raise UsageError(f"--classes needs class names, each once; found: {found}.")
    return order


def _unknown(source: Source, label: str, order: Sequence[str]) -> DataError:
    items, renamed = map(source.item, range(len(source))), source.classes.renamed or {}
    owners = (i.name for i in items if any(renamed.get(own, own) == label for own in i.classes))
    owner = next(owners, "The source")
    near = suggestion(label, order) or suggestion(label.lower(), order)
    return DataError(
        f"{owner} has the class {label!r}, which is not among the classes given "
        f"({listed(order)}).{near}"
    )


def _as_numbers(labels: set[str], known: list[str], log: Log) -> ClassMap:
    """For --label-as number: each label is its own number."""
    if odd := sorted(label for label in labels if not is_integer(label)):
        raise UsageError(
            f"--label-as number needs labels that are whole numbers, not {listed(odd, 3)}."
        )
    numbers = {label: int(label) for label in labels}
    if not all(0 <= number < _LARGEST_KEPT_NUMBER for number in numbers.values()):
        return ClassMap(None, numbers)
    if len(set(numbers.values())) < len(numbers):
        log.note("Labels that are the same number, such as 7 and 007, became one class.")
    names = {number: label for label, number in sorted(numbers.items())}
    return ClassMap(with_placeholders(names | dict(enumerate(known)), len(known)), numbers)


def _names_for_numbers(labels: set[str], order: ClassOrder) -> dict[str, str]:
    """Labels that are numbers point into a list of real names, unless they are in it themselves."""
    if labels <= set(order.names) or all(map(is_integer, order.names)):
        return {}
    names = dict(enumerate(order.names, order.first))
    return {label: names[int(label)] for label in labels if int(label) in names}


def _are_indices(labels: Iterable[str]) -> bool:
    return all(
        label.isdecimal() and label == str(int(label)) and int(label) < _LARGEST_KEPT_NUMBER
        for label in labels
    )


def _derived_order(keeps_numbers: bool, names: set[str], log: Log) -> list[str]:
    order = sorted_names(names)
    if not order or not all(map(is_integer, order)):
        return order
    if keeps_numbers and _are_indices(order):
        return with_placeholders({}, int(order[-1]) + 1)  # gaps stay, so that the numbers do
    if order != sorted(order) or order != [str(n) for n in range(len(order))]:
        log.note(
            "The class names are numbers, so they are in numeric order (torchvision sorts them as "
            "text). Labels count from the first; --label-as number stores the numbers themselves."
        )
    return order


def map_classes(
    source: Source,
    base: int,
    label_as: str | None,
    given: ClassOrder | None,
    existing: list[str] | None,
    log: Log,
) -> ClassMap:
    """`base` is the first number: 1 where the layout keeps 0 for the background.

    `existing` are the classes of the dataset that is appended to, which keep their numbers.
    """
    labels, stated = set(source.classes.used), source.classes
    if given and labels and labels <= set(given.lines):  # as with `1 yuan` and `2 fen`
        given = ClassOrder(list(given.lines))
    fixed = given or ClassOrder(stated.order or [])
    if not given and base and stated.first:  # the layout has its own place holder
        fixed = ClassOrder(fixed.names[1:], 1)
    if given and base and _is_background(given.names[0]) and given.names[0] not in labels:
        fixed = ClassOrder(given.names[1:], given.first + 1)  # the layout has its own
    if not labels and not existing:
        names = [BACKGROUND] * (base or fixed.first) + fixed.names
        return ClassMap(names if fixed.names else None, {})
    if label_as == "number":
        if given:
            raise UsageError("--classes does not go with --label-as number, which keeps numbers.")
        return _as_numbers(labels, existing or [], log)

    # An append goes on as its dataset began, which may be with the ranks of the numbers.
    is_ranked = any(
        is_integer(name) and name != str(n) for n, name in enumerate((existing or ())[base:])
    )
    keeps_numbers = stated.are_numbers and labels != {_UNLABELLED, "1"} and not is_ranked
    is_plain = not (fixed.names or existing or base or label_as) and all(map(is_integer, labels))
    if keeps_numbers and is_plain and not _are_indices(labels - {_UNLABELLED}):
        log.note(
            "The labels are numbers that cannot count classes, so they are stored as they are."
        )
        return ClassMap(None, {label: int(label) for label in labels})
    names = existing or [BACKGROUND] * base
    name_of = {label: label for label in labels}
    unlabelled = {}
    if all(is_integer(label) and int(label) >= -1 for label in labels):
        if (
            _UNLABELLED in labels
            and (keeps_numbers or (stated.are_numbers and fixed.names))
            and _UNLABELLED not in fixed.names
        ):
            log.note("The label -1 marks a record that has none.")
            del name_of[_UNLABELLED]
            unlabelled = {_UNLABELLED: -1}
        if fixed.names or stated.are_numbers:
            known = fixed if fixed.names else ClassOrder(names[base:])
            name_of |= _names_for_numbers(set(name_of), known)
    order = fixed.names or _derived_order(keeps_numbers, set(name_of.values()), log)
    allowed, old = set(order), set(names[base:])
    if unknown := [label for label, name in name_of.items() if name not in allowed]:
        raise _unknown(source, min(unknown), order)
    names = [*names, *(name for name in order if name not in old)]

    if label_as == "byte" and (len(names) > 256 or None in source.summary.strata or unlabelled):
        raise UsageError(
            "--label-as byte needs a label for every image, and at most 256 classes; "
            f"there are {len(names):,}."
        )
    number_of: dict[str, int] = {}
    for number, name in enumerate(names[base:], base):
        number_of.setdefault(name, number)
    return ClassMap(names, {label: number_of[name] for label, name in name_of.items()} | unlabelled)
