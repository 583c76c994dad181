"""--keep-classes and --rename. Both name classes as the source has them."""

from collections.abc import Mapping, Sequence

import numpy as np

from tfreel._errors import UsageError
from tfreel._packing.classes import ClassOrder, labels_in, map_classes, reserves_zero
from tfreel._sources.records import RecordSource
from tfreel._sources.source import Source
from tfreel._text import listed, suggestion

BoolArray = np.ndarray[tuple[int], np.dtype[np.bool_]]


def _names_in_source(source: Source, order: ClassOrder | None) -> tuple[list[str], dict[str, str]]:
    """The classes in order, and each label's. --classes only counts where it names numbers."""
    is_named_by_order = source.is_numbered and not source.class_order
    classes = map_classes(source, 0, None, order if is_named_by_order else None, None)
    names = {label: classes.name_of(label) for label, n in classes.numbers.items() if n >= 0}
    return classes.names or [], names


def _numbers_pixels(source: Source) -> bool:
    if isinstance(source, RecordSource):
        schema = source.datasets[0].schema
        return "mask" in schema.roles and schema.class_key == schema.roles["mask"]
    return source.has_masks and not (source.has_boxes or source.label_kind)


def choose_classes(
    source: Source, order: ClassOrder | None, keep: Sequence[str] | None, rename: Mapping[str, str]
) -> tuple[ClassOrder | None, BoolArray]:
    """Gives the source its new classes. Returns `order` with those, and the items that go.

    An image goes if it had labels or boxes, and none is left.
    """
    known, name_of = _names_in_source(source, order)
    for flag, names in (("--keep-classes", keep or ()), ("--rename", rename)):
        if odd := [name for name in names if name not in known]:
            is_new = odd[0] in rename.values() and flag != "--rename"
            near = (
                " It takes the names from before --rename." if is_new else suggestion(odd[0], known)
            )
            raise UsageError(
                f"{flag}: the source has no class {odd[0]!r}.{near} "
                f"It has {listed(known) or 'none'}."
            )
    is_reserved = source.first_class or (
        isinstance(source, RecordSource) and reserves_zero(source.datasets[0])
    )
    wanted = {*(known if keep is None else keep), *known[: bool(is_reserved)]}
    new = {name: rename.get(name, name) if name in wanted else None for name in known}

    def changed(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, (new.get(name, name) for name in names))))

    if _numbers_pixels(source) and len(changed(known)) < len(known):
        raise UsageError(
            "The classes are the numbers in the masks, which --keep-classes and merging do not "
            "change. Map the dataset, and pack the result."
        )
    source.new_labels = new | {label: new[name] for label, name in name_of.items()}
    had = [labels_in(stratum) for stratum in source.strata]
    left = [[source.new_labels.get(label, label) for label in labels] for labels in had]
    codes = np.frombuffer(source.stratum_codes, np.int32)
    is_dropped = np.array([any(old) and not any(own) for old, own in zip(had, left, strict=True)])
    thinned = np.array([None in own for own in left]) & ~is_dropped
    source.passed_over["images of other classes"] += int(is_dropped[codes].sum())
    if count := int(thinned[codes].sum()):
        source.note(f"{count:,} images that stay have lost labels or boxes of other classes.")
    source.class_names = {label for own in left for label in own if label}
    source.class_order = changed(known)
    return order and ClassOrder(changed(order.names), order.first), is_dropped[codes]
