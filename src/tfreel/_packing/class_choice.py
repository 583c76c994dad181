"""--keep-classes and --rename. Both name classes as the source has them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfreel._dataset.manifest import Manifest
from tfreel._errors import UsageError
from tfreel._packing.classes import ClassOrder, map_classes
from tfreel._packing.config import Selection
from tfreel._packing.history import History
from tfreel._sources.items import labels_in
from tfreel._sources.log import Log
from tfreel._sources.source import Source
from tfreel._text import listed, suggestion

BoolArray = np.ndarray[tuple[int], np.dtype[np.bool_]]


class ClassChoice(NamedTuple):
    source: Source  # with its new classes
    order: ClassOrder | None  # the one that was given, with the new classes
    left_out: BoolArray  # by item
    renamed: dict[str, str | None]  # the classes that change


def names_in_source(source: Source, order: ClassOrder | None) -> tuple[list[str], dict[str, str]]:
    """Returns the classes in order, and each label's.

    --classes only counts where it names numbers.
    """
    is_named_by_order = source.classes.are_numbers and not source.classes.order
    classes = map_classes(source, 0, None, order if is_named_by_order else None, None, Log())
    names = {label: classes.name_of(label) for label, n in classes.numbers.items() if n >= 0}
    return classes.names or [], names


def _check_known(known: list[str], keep: Sequence[str], rename: Mapping[str, str]) -> None:
    all_known = set(known)
    for flag, names in (("--keep-classes", keep), ("--rename", rename)):
        if odd := [name for name in names if name not in all_known]:
            is_new = odd[0] in rename.values() and flag != "--rename"
            near = (
                " It takes the names from before --rename." if is_new else suggestion(odd[0], known)
            )
            raise UsageError(
                f"{flag}: the source has no class {odd[0]!r}.{near} It has "
                f"{listed(known) or 'none'}."
            )


def choose_classes(
    source: Source, order: ClassOrder | None, asked: Selection, old: Manifest | None, log: Log
) -> ClassChoice:
    """An image goes if it had labels or boxes, and none is left.

    The choices with which `old` was packed still hold, unless new ones overrule them.
    """
    keep, rename, history = asked.keep_classes, asked.rename or {}, History.of(old)
    if not (keep or rename or history.renamed or history.keeps_only):
        return ClassChoice(source, order, np.zeros(len(source), bool), {})
    known, name_of = names_in_source(source, order)
    _check_known(known, keep or (), rename)
    wanted = set(keep or known)
    if old and history.keeps_only and not keep:
        wanted = {*(old.classes or ()), *history.renamed}
        wanted = wanted - {name for name, now in history.renamed.items() if not now} | rename.keys()
    if source.classes.first or source.classes.has_background:
        wanted.update(known[:1])
    new = {n: rename.get(n) or history.renamed.get(n) or n if n in wanted else None for n in known}

    def changed(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, (new.get(name, name) for name in names))))

    schema = source.parts[0].schema
    if schema.class_key == schema.roles.get("mask", "") and len(changed(known)) < len(known):
        raise UsageError(
            "The classes are the numbers in the masks, which --keep-classes and merging do not "
            "change. Map the dataset, and pack the result."
        )
    renamed = new | {label: new[name] for label, name in name_of.items()}
    had = [labels_in(stratum) for stratum in source.summary.strata]
    left = [[renamed.get(label, label) for label in labels] for labels in had]
    codes = np.frombuffer(source.summary.stratum_codes, np.int32)
    is_dropped = np.array([any(old) and not any(own) for old, own in zip(had, left, strict=True)])
    thinned = np.array([None in own for own in left]) & ~is_dropped
    log.passed_over["images of other classes"] += int(is_dropped[codes].sum())
    if count := int(thinned[codes].sum()):
        log.note(f"{count:,} images that stay have lost labels or boxes of other classes.")
    used = frozenset(filter(None, (renamed.get(label, label) for label in source.classes.used)))
    classes = source.classes._replace(used=used, order=changed(known), renamed=renamed)
    return ClassChoice(
        replace(source, classes=classes),
        order and ClassOrder(changed(order.names), order.first),
        is_dropped[codes],
        {name: now for name, now in new.items() if now != name},
    )
