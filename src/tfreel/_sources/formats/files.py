"""A folder whose files are described by --files."""

from tfreel._errors import UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.layout import CLASS_FILES, Layout, masks_tree, take_mask_classes
from tfreel._sources.files.split_lists import image_sets
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._sources.items import Item
from tfreel._sources.patterns import Files
from tfreel._text import listed


def detect(listing: Listing) -> Claim | None:
    return None


def check_folder(listing: Listing) -> None:
    if listing.named:
        name = listing.tree.shown(listing.named[0].path)
        raise UsageError(f"--from {listing.options.kind} needs a folder, not {name}.")


def read_layout(
    listing: Listing, files: Files, source: SourceBuilder, *, skips_strays: bool = False
) -> None:
    tree, sets = listing.tree, {}
    layout = Layout(files, tree, masks_tree(source), source)
    masks = [field.patterns[0] for field in files if field.kind == "mask"]
    if masks and "split" not in masks[0].names and not source.options.masks:
        base = masks[0].text.rpartition("/")[0].rpartition("/")[0]
        sets = image_sets(tree, base, "Segmentation", Finder(tree).knows, ())

    def is_listed(found: tuple[Item, Entry]) -> bool:
        source.log.passed_over["images that no ImageSets list names"] += found[1].stem not in sets
        return found[1].stem in sets

    images = layout.images(skips_strays=skips_strays)
    if sets:
        images = ((i._replace(split=sets[e.stem]), e) for i, e in filter(is_listed, images))
    layout.add_all(images)
    layout.add_empty_classes()
    if masks:
        take_mask_classes(listing.called(*CLASS_FILES)[: not source.label_kind], tree, source)
    summary = source.summary
    if source.label_kind and None in summary.strata:
        codes = zip(summary.split_codes, summary.stratum_codes, strict=True)
        labelled = {split for split, stratum in codes if stratum != summary.strata[None]}
        if bare := [name or "train" for name, n in summary.splits.items() if n not in labelled]:
            source.note(f"{listed(bare)} has no labels, so its label is -1.")


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    check_folder(listing)
    if not source.options.files:
        raise UsageError("--from files needs --files, such as --files 'image={label}/*.jpg'.")
    read_layout(listing, source.options.files, source)
