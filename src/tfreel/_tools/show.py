"""A labelled contact sheet of a dataset or a batch."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.preview import preview
from tfreel._errors import UsageError
from tfreel._images.display import checked_bands
from tfreel._images.sheet import Pen, draw_sheet, image_html
from tfreel._loading.loader import Loader
from tfreel._report import Line, Part, Report, as_html
from tfreel._storage import PathLike, locate
from tfreel._text import check_count, count_of, listed
from tfreel._tools.batch_tiles import batch_tiles, is_batch
from tfreel._tools.inspect import guess_warning, shape_option
from tfreel._tools.opening import Shape, joined, open_splits
from tfreel._writing.writer import already_exists

MAX_TILES = 400
_CHEAP_BYTES = 64 << 20
_FORMATS = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}


@dataclass(repr=False)
class Sheet(Report):
    """`image` is the sheet, as a Pillow image."""

    records: list[int]
    captions: list[str]
    output: str | None
    guessed_shape: str | None
    faults: list[str]
    warnings: list[str]
    _image: Any

    @property
    def image(self) -> Any:
        return self._image

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        location = locate(path)
        kind = _FORMATS.get(location.name.rpartition(".")[2].lower())
        if kind is None:
            raise UsageError(f"{location}: a sheet's name ends in .png, .jpg or .webp.")
        if location.exists() and not overwrite:
            raise already_exists(location)
        with location.writing(replace=overwrite) as file:
            self._image.save(file, kind, quality=90)
        self.output = str(location)

    def _parts(self) -> Iterator[Part]:
        where = f" into {self.output}" if self.output else ""
        yield Line(f"Drew {count_of(len(self.records), 'record')}{where}", "title")
        yield from (Line(text, "warning") for text in self.warnings + self.faults)

    def _repr_html_(self) -> str:
        return image_html(self._image) + "".join(map(as_html, list(self._parts())[1:]))

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self._image.save(file, "PNG")
        return file.getvalue()


def _choose(data: Dataset, count: int, seed: int) -> list[int]:
    """At random. Much data that would have to be fetched or inflated gives its first shard."""
    shards, size = reader_of(data).shards, len(data)
    reads_ranges = reader_of(data).catalog.manifest and shards.files[0].compression == "none"
    if shards.files[0].is_cached and not reads_ranges and sum(shards.sizes) > _CHEAP_BYTES:
        size = min(size, max(shards.counts[0], count))
    positions = np.arange(min(count, size), dtype=np.int64)
    return sorted(_native.permute(positions, size, max(size, 1), seed % 2**64).tolist())


def show(
    data: Any,
    output: PathLike | None = None,
    n: int = 16,
    *,
    split: str | None = None,
    shape: Shape = None,
    bands: str | Sequence[int] | None = None,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Sheet:
    """Draws a labelled contact sheet, which displays in a notebook.

    Args:
        data: Whatever `tfreel.open` takes or gives, of which records are chosen at random; or a
            loader or a batch, of which the first are taken.
        output: Also saves the sheet, as a .png, .jpg or .webp.
        n: How many pictures.
        split: Only this split.
        shape: Describes raw pixels.
        bands: Which band is shown as grey, or which three as red, green and blue. They count from
            1.
        seed: Chooses other records.
        classes: Names a batch's labels.
        overwrite: Replaces a file that is at `output`.
    """
    n, guess = check_count("-n", n, 1, MAX_TILES), None
    if isinstance(data, Loader):
        is_indexed = isinstance(data.dataset, Dataset)
        classes = classes or data.dataset.classes
        data = data.batch(data.epoch, 0) if is_indexed else next(iter(data))
    if is_batch(data):
        tiles = batch_tiles(data, n, classes, checked_bands(bands))
        indices, title, note = list(range(len(tiles))), "", ""
    else:
        whole = joined(open_splits(data, split, shape, forgives_damage=True))
        indices, title = _choose(whole, n, seed), reader_of(whole).catalog.name
        tiles, guess = preview(reader_of(whole), indices, checked_bands(bands))
        if not any(tile.pictures or tile.mask is not None or tile.fault for tile in tiles):
            raise UsageError(
                f"{title} holds no images of known shape. `tfreel inspect` and `tfreel cat` show "
                "what it does hold; --shape describes raw pixels."
            )
        note = f"{len(tiles):,} of {count_of(len(whole), 'record')}"
        if guess:
            note += f"  ·  shape guessed: {shape_option(guess)}"
    pen = Pen()
    image = draw_sheet(tiles, title, note, pen)
    warnings = [guess_warning(guess)] if guess else []
    if pen.undrawn:
        warnings.append(
            f"No installed font has the letters of {listed(sorted(set(pen.undrawn)), 3)}. "
            "Install one, such as Noto Sans CJK (fonts-noto-cjk)."
        )
    sheet = Sheet(
        records=indices,
        captions=[tile.caption for tile in tiles],
        output=None,
        guessed_shape=shape_option(guess) if guess else None,
        faults=[tile.fault for tile in tiles if tile.fault],
        warnings=warnings,
        _image=image,
    )
    if output is not None:
        sheet.save(output, overwrite=overwrite)
    return sheet
