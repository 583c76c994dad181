"""Turns records back into files of another format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._errors import DataError, Skip, UsageError, explaining_full_disk
from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files, safe_name
from tfreel._export.folder import ExportFolder
from tfreel._export.registry import FORMATS, exporter_called
from tfreel._options import flag_of
from tfreel._report import Line, Part, Report, shortened
from tfreel._sources.exported import NOTES
from tfreel._storage import PathLike, locate
from tfreel._text import check_choice, command_line, count_of, listed
from tfreel._threads import ordered_map
from tfreel._tools.opening import Opened, Shape, open_splits


@dataclass(repr=False)
class Unpacking(Report):
    destination: str
    written: int = 0
    lists: list[str] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    pack_options: dict[str, Any] = field(default_factory=dict)  # that give the same samples again
    left_out: list[str] = field(default_factory=list)  # fields that the format has no place for
    notes: list[str] = field(default_factory=list)

    def _parts(self) -> Iterator[Part]:
        yield Line(f"Unpacked {count_of(self.written, 'record')} into {self.destination}", "title")
        if self.lists:
            yield Line(f"Labels and other fields are in {listed(self.lists)}.")
        if self.left_out:
            found = f"This format has no place for {listed(self.left_out, 20)}."
            yield Line(f"{found} Without --to, every field is kept.", "warning")
        yield from (Line(note, "warning") for note in self.notes)
        if self.skipped:
            yield shortened(["skipped", "reason"], self.skipped, 20)
        words = ["tfreel", "pack", self.destination, "DEST"]
        for name, value in self.pack_options.items():
            pairs = value.items() if isinstance(value, dict) else [[str(value)]]
            escape = "\\=" if isinstance(value, dict) else "="
            texts = ("=".join(side.replace("=", escape) for side in pair) for pair in pairs)
            words += [word for text in texts for word in (flag_of(name), text)]
        yield Line(command_line(words), "code")


def _exporter(to: str | None, files: Files, contents: Contents) -> Exporter:
    kind = exporter_called(to or ("coco" if contents.spatial.boxes else "list"))
    if lost := [name for name in contents.annotations if name not in kind.holds]:
        able = [name for name in FORMATS if exporter_called(name).holds >= {*contents.annotations}]
        able = [name for name in able if name not in ("coco", "yolo") or contents.spatial.boxes]
        raise UsageError(f"--to {to} cannot hold {listed(lost)}. These can: {listed(able)}.")
    return kind(files, contents)


def unpack(
    data: Opened,
    dest: PathLike,
    split: str | None = None,
    shape: Shape = None,
    *,
    to: str | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Unpacking:
    """Writes the records in another format, which `pack` reads back. No image is encoded anew.

    Example:
        tfreel.unpack("pets", "pets-for-the-hub", to="parquet")

    Args:
        data: Whatever `tfreel.open` takes, or gives.
        dest: A new or empty folder.
        split: Only this split.
        shape: Describes raw pixels.
        to: "list", "folders", "coco", "yolo", "webdataset" or "parquet". The default is "coco" for
            boxes and "list" otherwise, and those keep every field.
        threads: The default is every CPU that the process may use.
        progress: Is called with the number of records done, and their total.
    """
    check_choice("--to", to, (None, *FORMATS))
    root, splits = locate(dest), open_splits(data, split, shape)
    if not (total := sum(map(len, splits.values()))):
        raise DataError("There are no records to unpack.")
    if any(reader_of(part).maps for part in splits.values()):
        raise UsageError("unpack writes what is stored, and runs no map. Pack the dataset first.")
    contents, result = Contents(next(iter(splits.values()))), Unpacking(str(root))
    contents.states_splits = not splits.keys() <= {"train", "val", "test", "data", "all"}
    folder = ExportFolder(root)
    exporter = _exporter(to, Files(folder), contents)

    def read(part: Dataset, split: str, index: int) -> Columns | Skip:
        try:
            return exporter.columns(reader_of(part).record(index)) | {"split": split}
        except DataError as error:
            reason = str(error).replace("Use --encode raw", "Read it with tfreel.open")
            return Skip(f"{split} record {index}", reason)

    def rows(part: Dataset, split: str) -> Iterator[Columns]:
        for row in ordered_map(partial(read, part, split), range(len(part)), threads):
            if isinstance(row, Skip):
                result.skipped.append(row)
            else:
                result.written += 1
                yield row
            if progress:
                progress(result.written + len(result.skipped), total)

    with explaining_full_disk(f"Unpacking into {root}", "starts again"), folder.writing():
        for name, part in splits.items():
            name = "train" if name in ("data", "all") and "train" not in splits else safe_name(name)
            size = len(part) * reader_of(part).shards.mean_record_size
            if len(part):
                exporter.write(name, rows(part, name), len(part), size)
        if not result.written:
            raise DataError(f"No record could be unpacked. The first: {result.skipped[0].reason}")
        exporter.finish()
        if exporter.notes_for_pack:
            exporter.files.write(NOTES, exporter.notes_for_pack.to_json())
    result.lists, result.notes = exporter.lists, exporter.notes
    result.left_out = [*exporter.left_out(), *contents.unknown]
    result.pack_options = (
        {} if exporter.notes_for_pack else contents.pack_options()
    ) | exporter.pack_options
    return result
