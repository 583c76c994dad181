"""Copies every record whose checksums are sound."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tfreel._dataset import index, tfds_folder
from tfreel._dataset.catalog import Catalog
from tfreel._dataset.checksum import crc32c_of
from tfreel._dataset.manifest import Manifest, ShardEntry, SplitEntry
from tfreel._dataset.record_file import NOT_AS_LISTED, RecordFile
from tfreel._errors import DataError, UsageError
from tfreel._records.scanner import Gap
from tfreel._report import Line, Part, Report, Table
from tfreel._storage import Location, PathLike, cache, locate
from tfreel._text import count_of, listed
from tfreel._tools.opening import Opened, catalog_of
from tfreel._writing.destination import Destination
from tfreel._writing.shard_writer import ShardWriter
from tfreel._writing.writer import compression_for


class Loss(NamedTuple):
    """Bytes `start` up to `end`. In a compressed file they count inflated bytes."""

    file: str
    start: int
    end: int
    reason: str


@dataclass(repr=False)
class Repair(Report):
    destination: str
    recovered: int = 0
    lost: list[Loss] = field(default_factory=list)

    def _parts(self) -> Iterator[Part]:
        yield Line(f"Copied {count_of(self.recovered, 'record')} to {self.destination}", "title")
        if self.lost:
            rows = [[locate(loss.file).name, *loss[1:]] for loss in self.lost]
            yield Table(["lost from", "first byte", "end", "reason"], rows)
        else:
            yield Line("Nothing was lost.")


def _copy_file(file: RecordFile, shard: ShardWriter) -> list[Loss]:
    losses, before, end = [], shard.records, 0
    if file.stat or file.location.exists():
        for found in file.walk():
            if isinstance(found, Gap):
                losses.append(Loss(file.name, found.start, found.end, found.reason))
            else:
                shard.write(found.data, np.diff(found.offsets).tolist())
                end = found.start + len(found.data)
    if (
        not losses
        and file.stat
        and file.size not in (None, file.stat.size)
        and shard.records - before >= (file.records or 0)
    ):
        losses.append(Loss(file.name, 0, file.size or 0, NOT_AS_LISTED))
    missing = (file.records or 0) - (shard.records - before)
    if missing > 0 and not losses:  # a cut between two records leaves no other trace
        reason = f"the description lists {count_of(missing, 'more record')}"
        losses.append(Loss(file.name, end, max(end, file.size or 0), reason))
    return losses


def _twins(files: list[RecordFile]) -> dict[str, str]:
    """The files that hold another listed shard's bytes, while that one is there too."""
    sums, sizes = {}, {file.size for file in files}
    for file in files:
        stat = file.crc32c is not None and (file.stat or file.location.stat())
        if stat and stat.size in sizes:
            with file.opened() as opened:
                sums[file.name] = crc32c_of(opened)
    sound = {f.crc32c: f.location.name for f in files if sums.get(f.name, -1) == f.crc32c}
    wrong = (f for f in files if sums.get(f.name, f.crc32c) != f.crc32c)
    return {f.name: sound[sums[f.name]] for f in wrong if sums[f.name] in sound}


def _copy(
    files: list[RecordFile],
    twins: dict[str, str],
    target: Location,
    compression: str | None,
    result: Repair,
) -> ShardEntry:
    with target.writing() as output:
        shard = ShardWriter(output, compression)
        for file in files:
            if twin := twins.get(file.name):
                result.lost.append(Loss(file.name, 0, file.size or 0, f"it is a copy of {twin}"))
            else:
                result.lost += _copy_file(file, shard)
        offsets = shard.finish()
    identity = cache.key_of(shard.size, shard.crc32c)
    (target.parent / f"{target.name}.offsets").write(index.encode_offsets(identity, offsets))
    result.recovered += shard.records
    return ShardEntry(target.name, shard.records, shard.size, shard.crc32c)


def _outputs(
    catalog: Catalog, splits: list[str], destination: Destination
) -> dict[str, list[RecordFile]]:
    """The name of each new file, and the files that go into it."""
    files = [file for split in splits for file in catalog.record_files(split)]
    if any(destination.holds(file.location) for file in files):
        raise UsageError(
            f"{destination.location} holds the damaged data, which is never changed. "
            "Write to another place."
        )
    if destination.is_file:
        if len(splits) > 1 and not catalog.is_explicit:
            raise UsageError(
                f"{catalog.name} has the splits {listed(splits)}. "
                "Repair to a folder, or choose one with --split."
            )
        return {destination.location.name: files}
    if len({file.location.parent for file in files}) == 1:
        return {file.location.name: [file] for file in files}
    # Shards from several folders come to lie in one, where only their names keep them apart.
    return {
        f"{split}-{number:05}.tfrecord": [file]
        for split in splits
        for number, file in enumerate(catalog.record_files(split))
    }


def _recounted(
    manifest: Manifest, catalog: Catalog, splits: list[str], entries: dict[str, ShardEntry]
) -> Manifest:
    kept = {
        split: SplitEntry([entries[file.location.name] for file in catalog.splits[split]])
        for split in splits
    }
    return replace(manifest, splits={name: split for name, split in kept.items() if split.records})


def _label_maps(folder: Location) -> dict[str, bytes]:
    names = [name for name in folder.children() if name.endswith(".pbtxt") or name == "labels.txt"]
    return {name: (folder / name).read() for name in names}


def repair(
    data: Opened, dest: PathLike, split: str | None = None, *, overwrite: bool = False
) -> Repair:
    """Copies out every record that survives, and reports every lost range of bytes.

    Args:
        data: TFRecords: a file, several files, a pattern, a folder, a URL or an open dataset.
        dest: A new .tfrecord file, or a new folder, which gets one file for each shard.
        split: Only this split.
        overwrite: Replaces what is at `dest`.
    """
    catalog, destination = catalog_of(data), Destination(locate(dest))
    splits = catalog.split_names(split)
    outputs, result = _outputs(catalog, splits, destination), Repair(str(destination.location))
    manifest = None if destination.is_file else catalog.manifest
    with destination.exclusive():
        sources = [(file.name, file.stat) for files in outputs.values() for file in files]
        plan, completed = cache.key_of("repair", sources), destination.staging.replay()
        destination.staging.note_state()
        if completed and completed["plan"] == plan:  # this same repair, killed in its commit
            report = completed["report"]
            return replace(
                result, recovered=report["recovered"], lost=[Loss(*loss) for loss in report["lost"]]
            )
        if not overwrite:
            destination.check_free()
        twins = _twins([file for files in outputs.values() for file in files])
        work, entries = destination.staging.begin(plan), {}
        try:
            for name, files in outputs.items():
                compression = (
                    manifest.options.get("compression") if manifest else compression_for(name, None)
                )
                entries[name] = _copy(files, twins, work / name, compression, result)
            if not result.recovered:
                found = f" {result.lost[0].file}: {result.lost[0].reason}." if result.lost else ""
                raise DataError(f"No record survives in {catalog.name}.{found}")
        except BaseException:
            destination.staging.abandon(plan)
            raise
        folder = catalog.files("all")[0].location.parent
        beside = {} if destination.is_file else _label_maps(folder)
        if manifest:
            manifest = _recounted(manifest, catalog, splits, entries)
            names = [shard.name for split in manifest.splits.values() for shard in split.shards]
        elif catalog.is_tfds and not destination.is_file:
            names = list(entries)  # TFDS numbers its shards without gaps, so empty ones stay
            beside |= tfds_folder.recounted(folder, entries)
        else:
            names = [name for name, entry in entries.items() if entry.records]
        report = {"recovered": result.recovered, "lost": result.lost}
        destination.commit(plan, manifest, {name: ["offsets"] for name in names}, beside, report)
    return result
