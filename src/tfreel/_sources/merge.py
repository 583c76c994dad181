"""Several sources as one."""

from tfreel._errors import UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.class_folders import names_classes
from tfreel._sources.items import Item
from tfreel._sources.options import SourceOptions
from tfreel._storage import locate
from tfreel._text import is_integer, listed


def _names_by_label(part: SourceBuilder) -> dict[str, str]:
    """Classes are merged by name, so numbers that point into a list of names give way to those."""
    order, labels = part.class_order or [], part.class_names
    if labels <= set(order) or not all(map(is_integer, labels)):
        return {}
    return {label: order[int(label)] for label in labels if 0 <= int(label) < len(order)}


def _check_alike(parts: dict[str, SourceBuilder]) -> None:
    def essence(part: SourceBuilder) -> tuple[object, ...]:
        colours = part.mask_colours, part.class_order if part.has_masks else None
        is_target = part.label_kind == "target"
        return (
            part.has_boxes,
            part.has_masks and colours,
            part.image_key,
            list(part.pictures),
            is_target,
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


def _check_labels(
    parts: dict[str, SourceBuilder], splits: list[str | None], whole: SourceBuilder
) -> None:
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


def _take_over(whole: SourceBuilder, part: SourceBuilder, name: str, split: str | None) -> None:
    """Takes all that `part` says of itself. Its items are added separately."""
    if part.class_order:
        whole.add_classes(part.class_order[part.first_class :])
    for key, field in part.fields.declared().items():
        whole.fields.declare(key, field, name)
    for key, field in part.object_fields.items():
        whole.declare_for_objects(key, field)
    for key, field in part.pictures.items():
        if whole.pictures.setdefault(key, field) != field:
            raise UsageError(f"The pictures of {name} differ from the others in type or channels.")
    whole.picture_kinds |= part.picture_kinds
    whole.optional_pictures |= part.optional_pictures
    whole.image_key, whole.caption_key = part.image_key, whole.caption_key or part.caption_key
    whole.flip_order = whole.flip_order or part.flip_order
    whole.mask_colours = whole.mask_colours or part.mask_colours
    whole.is_numbered |= part.is_numbered
    whole.is_in_memory |= part.is_in_memory
    whole.has_boxes |= part.has_boxes
    whole.point_names |= part.point_names
    whole.folders |= part.folders
    whole.log.add(part.log, split)
    whole.scratch.add(part.scratch)
    whole.digest.update(part.digest.digest())


def merge_sources(
    parts: dict[str, SourceBuilder], splits: list[str | None], options: SourceOptions
) -> SourceBuilder:
    """`splits` are for the items that have none of their own."""
    whole = SourceBuilder(options)
    if not options.has_class_names:
        _check_alike(parts)
    _check_labels(parts, splits, whole)
    ids = [part.item(i).source_id for part in parts.values() for i in range(len(part))]
    keeps_ids = None not in ids and len(set(ids)) == len(ids)
    for (name, part), split in zip(parts.items(), splits, strict=True):
        _take_over(whole, part, name, split)
        names = _names_by_label(part)
        for index in range(len(part)):
            item: Item = part.item(index).renamed(lambda label: names.get(label, label))  # noqa: B023
            item = item._replace(
                split=item.split or split, source_id=item.source_id if keeps_ids else None
            )
            if item.objects and part.boxes_are_fractions:
                item = item._replace(objects=item.objects._replace(fractions=True))
            whole.add(item, part.summary.sizes[index])
    if whole.class_order:
        whole.class_order += sorted(whole.class_names - set(whole.class_order) - {"", "-1"})
    for name in {name for part in parts.values() for name in part.decisions}:
        for part in parts.values():
            whole.decide(**{name: part.decisions.get(name)})
    whole.kind = " and ".join(dict.fromkeys(part.kind for part in parts.values()))
    return whole
