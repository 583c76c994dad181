"""Several sources as one."""

from tfreel._errors import UsageError
from tfreel._sources.files.placement import names_classes
from tfreel._sources.items import Item
from tfreel._sources.options import SourceOptions
from tfreel._sources.records import RecordSource
from tfreel._sources.source import Source
from tfreel._storage import locate
from tfreel._text import is_integer, listed


def _names_by_label(part: Source) -> dict[str, str]:
    """Classes are merged by name, so numbers that point into a list of names give way to those."""
    order, labels = part.class_order or [], part.class_names
    if labels <= set(order) or not all(map(is_integer, labels)):
        return {}
    return {label: order[int(label)] for label in labels if 0 <= int(label) < len(order)}


def _check_alike(parts: dict[str, Source]) -> None:
    def essence(part: Source) -> tuple[object, ...]:
        colours = part.mask_colours, part.class_order if part.has_masks else None
        is_target = part.label_kind == "target"
        return part.has_boxes, part.has_masks and colours, part.image_keys, is_target

    if records := [name for name, part in parts.items() if isinstance(part, RecordSource)]:
        raise UsageError(
            f"{records[0]} holds TFRecords, and the other sources do not. Pack those first, and "
            "then merge the results."
        )
    (name, first), *others = parts.items()
    for other_name, other in others:
        if essence(first) != essence(other):
            raise UsageError(
                f"{name} ({first.kind}) and {other_name} ({other.kind}) differ in their boxes, "
                "masks, pairs or targets, so they make no one dataset. Pack each by itself."
            )
    numbered = [name for name, part in parts.items() if part.is_numbered and not part.class_order]
    if numbered and any(part.class_order for part in parts.values()):
        raise UsageError(
            f"The classes of {listed(numbered)} are only numbers, and the others have names. "
            "Name them all with --classes FILE."
        )


def _check_labels(parts: dict[str, Source], splits: list[str | None], whole: Source) -> None:
    """A shell turns `photos/*` into the class folders themselves."""
    bare = [name for name, part in parts.items() if not part.has_labels]
    if not bare or whole.options.wants_labels is False:
        return
    if len(bare) < len(parts):
        return whole.note(f"{listed(bare)} has no labels, so its label is -1.")
    places = [locate(name) for name in bare]
    are_beside = len({str(place.parent) for place in places}) == 1
    are_folders = all((found := place.stat()) and found.is_folder for place in places)
    is_unsaid = not (all(splits) or whole.options.kind)
    if are_beside and are_folders and is_unsaid and names_classes([p.name for p in places]):
        raise UsageError(
            f"The records would have no labels. If {listed([p.name for p in places], 3)} are "
            f"classes, name {places[0].parent} instead. To pack the images alone, pass --no-labels."
        )


def merged(parts: dict[str, Source], splits: list[str | None], options: SourceOptions) -> Source:
    """`splits` are for the items that have none of their own."""
    whole = Source(options, tuple(parts.values()))
    if not options.has_class_names:
        _check_alike(parts)
    _check_labels(parts, splits, whole)
    ids = [part.item(i).source_id for part in parts.values() for i in range(len(part))]
    keeps_ids = None not in ids and len(set(ids)) == len(ids)
    for part, split in zip(parts.values(), splits, strict=True):
        whole.take_over(part, split)
        names = _names_by_label(part)
        for index in range(len(part)):
            item: Item = part.item(index).renamed(lambda label: names.get(label, label))  # noqa: B023
            item = item._replace(
                split=item.split or split, source_id=item.source_id if keeps_ids else None
            )
            whole.add(item, part.sizes[index])
    if whole.class_order:
        whole.class_order += sorted(whole.class_names - set(whole.class_order) - {"", "-1"})
    whole.kind = " and ".join(dict.fromkeys(part.kind for part in parts.values()))
    return whole
