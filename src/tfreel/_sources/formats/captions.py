"""A text file for each image, under its name, that describes it."""

import re

from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.layout import is_image
from tfreel._sources.files.splits import split_of_folder
from tfreel._sources.files.text import NUMBER
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._sources.formats.files import check_folder, read_layout
from tfreel._sources.formats.folders import image_patterns, names_by_folder
from tfreel._sources.patterns import Pattern, literal, parse_files

_SUFFIXES = (".caption", ".txt")
_NUMBER = re.compile(NUMBER)


def is_caption(text: str) -> bool:
    """Rows of coordinates have words too, but more numbers."""
    words = [word for word in re.split(r"[\s,;]+", text[:1000]) if word]
    numbers = sum(map(bool, map(_NUMBER.fullmatch, words)))
    is_markup = text.lstrip().startswith(('{"', "[{", "<?xml"))
    return numbers < len(words) and (numbers < 4 or 2 * numbers < len(words)) and not is_markup


def detect(listing: Listing) -> Claim | None:
    return listing.claim_each(listing.beside_images(*_SUFFIXES), is_caption)


def _beside(pattern: str) -> str:
    """Returns the pattern with a name for each of its wildcards, up to the extension."""
    folders, _, name = pattern.rpartition("/")
    folders = re.sub(r"(?<![^/])\*\*(?![^/])", "{**_in}", folders)
    return f"{folders}/{'{_id}' if name == '*' else name}".lstrip("/")


def _elsewhere(folder: str) -> str:
    parts = ("{split}" if split_of_folder(part) else literal(part) for part in folder.split("/"))
    return "/".join([*parts, "{_id}"])


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    check_folder(listing)
    tree = listing.tree
    if source.options.files:
        return read_layout(listing, source.options.files, source)
    names = names_by_folder(entry for entry in tree.everything() if is_image(entry, tree))
    stems = list(map(_beside, image_patterns(names, source)))
    texts = [e for e in tree.everything() if e.suffix in _SUFFIXES]
    apart = dict.fromkeys(_elsewhere(e.folder) for e in files if e.folder not in names)
    endings = {re.search(r"(?i)(\.(jpe?g|png|webp))?\.\w+$", e.name)[0] for e in files or texts}  # type: ignore[index]
    endings = {re.sub(r"^\.\w+\.", ".*.", ending) for ending in endings} or {".txt"}
    captions = [stem + end for stem in (*stems, *apart) for end in sorted(endings)]
    captions = [own for own in captions if any(Pattern(own).match(e.path) for e in texts)]
    if source.decisions.get("label_pattern"):  # which looks for the dot
        source.decisions["label_pattern"] = source.options.label_pattern or r"^([^_.]+)"
    source.decide(optional=["caption"])
    layout = {"image": [f"{stem}.*" for stem in stems], "caption": captions or "{_id}.txt"}
    read_layout(listing, parse_files("--files", layout), source, skips_strays=True)
