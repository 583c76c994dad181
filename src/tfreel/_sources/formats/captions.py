"""A text file for each image, under its name, that describes it."""

import re
from collections import defaultdict

from tfreel._schema.kinds import Text
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.masks import adding
from tfreel._sources.files.splits import split_of_path
from tfreel._sources.files.text import NUMBER
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._sources.formats.folders import add_images
from tfreel._sources.items import Item
from tfreel._text import count_of

_SUFFIXES = (".caption", ".txt")
_NUMBER = re.compile(NUMBER)
_KEY = "caption"


def is_caption(text: str) -> bool:
    """Rows of coordinates have words too, but more numbers."""
    words = [word for word in re.split(r"[\s,;]+", text[:1000]) if word]
    numbers = sum(map(bool, map(_NUMBER.fullmatch, words)))
    is_markup = text.lstrip().startswith(('{"', "[{", "<?xml"))
    return numbers < len(words) and (numbers < 4 or 2 * numbers < len(words)) and not is_markup


def detect(listing: Listing) -> Claim | None:
    return listing.claim_each(listing.beside_images(*_SUFFIXES), is_caption)


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree = listing.tree
    beside: dict[tuple[str, str], Entry] = {}
    anywhere = defaultdict(list)  # for captions in a folder of their own
    folders_of_captions = {entry.folder for entry in files} - {e.folder for e in listing.images}
    for entry in tree.walk():
        if entry.suffix in _SUFFIXES:
            beside.setdefault((entry.folder, entry.stem), entry)
            if entry.folder in folders_of_captions:
                anywhere[split_of_path(entry.folder), entry.stem].append(entry)
    bare: list[str] = []

    def caption_of(image: Entry) -> Entry | None:
        own = beside.get((image.folder, image.stem)) or beside.get((image.folder, image.name))
        others = anywhere.get((split_of_path(image.folder), image.stem), [])
        return own or (others[0] if len(others) == 1 else None)

    source.fields.declare(_KEY, Text(), str(tree.root))
    source.caption_key = _KEY
    with adding(source) as add:

        def add_captioned(item: Item, image: Entry) -> None:
            if not (found := caption_of(image)):
                bare.append(item.name)
            text = tree.text(found).strip() if found else ""
            add(item._replace(fields={_KEY: text}), image)

        add_images(listing, source, add_captioned, lambda entry: entry.suffix in _SUFFIXES)
    if bare:
        found = f"{count_of(len(bare), 'image')}, such as {bare[0]}"
        source.note(f"The caption is empty where there is no text file: {found}.")
    source.log.passed_over["text files with no image"] += sum(
        entry.path not in tree.files_read for entry in beside.values()
    )
