"""Gives some of a source's items the classes that a person has chosen in the viewer."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfreel._errors import UsageError
from tfreel._packing.class_choice import names_in_source
from tfreel._packing.classes import ClassOrder
from tfreel._schema.numbers import Label
from tfreel._sources.items import Item
from tfreel._sources.log import Log
from tfreel._sources.records import StoredRecords
from tfreel._sources.source import Items, Source
from tfreel._storage import cache
from tfreel._text import count_of, listed, suggestion


@dataclass(frozen=True)
class _Changed:
    items: Items
    changes: Mapping[int, Item]

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(self.changes.get(index) or self.items[index])


def _with_class(source: Source, item: Item, name: str, name_of: Mapping[str, str]) -> Item:
    part = source.parts[item.part]
    field = part.schema.get("label")
    if not isinstance(field, Label) or field.multiple:
        raise UsageError(
            f"--exclude relabels {item.name}, but the records do not have one class each."
        )
    labels = {name_of.get(label, label): label for label in part.classes}
    if name not in labels:
        raise UsageError(
            f"--exclude gives {item.name} the class {name!r}, which the source does not have."
            f"{suggestion(name, labels)} It has {listed(labels)}."
        )
    if isinstance(part, StoredRecords):
        features, gone, values = item.fields or ({}, (), {})
        key, named = part.schema.roles["label"], replace(field, names=tuple(part.classes))
        new = named._encode(key, part.classes.index(labels[name]), None)  # type: ignore[arg-type]  # noqa: SLF001
        rest = {own: value for own, value in values.items() if own != key}
        item = item._replace(fields=(features | new, gone, rest))
    return item._replace(label=labels[name])


def relabelled(
    source: Source, classes: Mapping[int, str], order: ClassOrder | None, log: Log
) -> Source:
    """`classes` has the new name for some items."""
    if not classes:
        return source
    _, name_of = names_in_source(source, order)
    changes = {n: _with_class(source, source.item(n), name, name_of) for n, name in classes.items()}
    summary = copy.deepcopy(source.summary)
    for index, item in changes.items():
        summary.stratum_codes[index] = summary.strata.setdefault(item.label, len(summary.strata))
    log.note(f"--exclude has given {count_of(len(changes), 'record')} another class.")
    return replace(
        source,
        items=_Changed(source.items, changes),
        summary=summary,
        classes=source.classes._replace(used=source.classes.used | summary.labels()),
        identity=cache.key_of(source.identity, sorted(classes.items())),
    )
