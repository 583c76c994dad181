"""Learns which colour of a source's masks is which class."""

from collections.abc import Iterable

import numpy as np

from tfreel._errors import DataError, ImageError
from tfreel._images.masks import IGNORED, colour_codes, voc_colour
from tfreel._images.pillow import load_indices
from tfreel._images.probe import opened
from tfreel._schema.schema import OWN_MASK
from tfreel._sources.items import Item
from tfreel._sources.log import Log
from tfreel._sources.refs import read_ref
from tfreel._text import listed
from tfreel._threads import ordered_map


def _colours_of(item: Item) -> tuple[str, set[int]]:
    try:
        data = read_ref((item.pictures or {}).get(OWN_MASK))
        if isinstance(data, bytes):
            with opened(data) as image:
                if not image.mode.startswith("RGB"):
                    return item.name, set()
            data = load_indices(data)
    except ImageError:
        return item.name, set()  # it will be skipped, with the reason
    return item.name, set(np.unique(colour_codes(data)).tolist()) if np.ndim(data) == 3 else set()


def find_colours(items: Iterable[Item], known: list[int] | None, log: Log) -> list[int] | None:
    """Returns the colour of each class, if masks are in colour.

    `known` colours keep their numbers.
    """
    colours: set[int] = set()
    for name, found in ordered_map(_colours_of, items):
        colours |= found
        if len(colours) > IGNORED + 1:
            raise DataError(
                f"The masks hold more than {IGNORED + 1} colours, by the one of "
                f"{name}. Save masks as PNG, without smoothing."
            )
    if not colours:
        return known
    if not known and all(colour == (colour & 255) * 0x010101 for colour in colours):
        return None
    palette = [voc_colour(number) for number in range(IGNORED + 1)]
    # Pure colours are in VOC's palette only at numbers far beyond any real class.
    if not known and colours <= {*palette[:64], palette[IGNORED]}:
        log.note("Mask colours were read with Pascal VOC's palette.")
        return palette[:64]
    table = [*(known or ()), *sorted(colours - set(known or ()) - {palette[IGNORED]})]
    log.note(
        f"Mask colours became classes: {listed([f'{n} = #{c:06x}' for n, c in enumerate(table)])}."
    )
    return table
