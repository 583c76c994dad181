"""Builds the caches ahead of time, and shows or clears the user's cache folder."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfreel._dataset import index as formats
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.manifest import sidecar
from tfreel._dataset.record_file import RecordFile
from tfreel._errors import UsageError
from tfreel._images.codec import seek_points_of
from tfreel._records.example import parse
from tfreel._records.scanner import Block, RecordScanner
from tfreel._report import Line, Part, Report, Table
from tfreel._storage import Local, PathLike, cache, locate
from tfreel._text import count_of, format_size
from tfreel._threads import ordered_map
from tfreel._tools.opening import Opened, joined, open_splits
from tfreel._writing.writer import already_exists


@dataclass(repr=False)
class Indexing(Report):
    name: str
    files: int
    records: int
    records_with_checkpoints: int = 0
    checkpoint_bytes: int = 0
    dali_files: list[str] = field(default_factory=list)

    def _parts(self) -> Iterator[Part]:
        records, files = count_of(self.records, "record"), count_of(self.files, "file")
        yield Line(f"Indexed {records} in {files}", "title")
        if count := self.records_with_checkpoints:
            size = format_size(self.checkpoint_bytes)
            yield Line(f"JPEG seek points for {count:,} of them take {size}.")
        yield from (Line(f"For DALI: {name}") for name in self.dali_files)


def _seek_points(block: Block, key: str) -> list[tuple[bytes, bytes]]:
    """For each record: its JPEG's seek points, if any, and the checksum that ties them to it."""
    made = []
    for (_, payload), end in zip(block.payloads(), block.offsets[1:].tolist(), strict=True):
        seek_points = seek_points_of((parse(payload) or {}).get(key))
        made.append((seek_points, bytes(block.data[end - 4 : end])))
    return made


def _is_ours_to_write(file: RecordFile) -> bool:
    return (
        file.crc32c is not None
        and isinstance(file.location, Local)
        and os.access(file.location.path.parent, os.W_OK)
    )


def _build_seek_points(file: RecordFile, key: str, threads: int | None, result: Indexing) -> None:
    output: contextlib.AbstractContextManager[Any]
    if _is_ours_to_write(file):
        output = sidecar(file.location, "checkpoints").writing()
    else:
        output = cache.writing("checkpoints", file.cache_key, f"The seek points of {file.name}")
    with file.plain_path().open("rb", buffering=0) as records, output as sink:
        writer = formats.SeekPointWriter(sink.write, key)
        for made in ordered_map(
            lambda block: _seek_points(block, key),
            RecordScanner(records, is_hasty=True).blocks(file.name),
            threads,
        ):
            for seek_points, crc in made:
                writer.add(seek_points, crc)
                result.records_with_checkpoints += bool(seek_points)
                result.checkpoint_bytes += len(seek_points) + 16 if seek_points else 0
        if not writer.is_empty:
            writer.finish()


def _write_for_dali(file: RecordFile, folder: PathLike | None, overwrite: bool) -> str:
    parent = file.location.parent if folder is None else locate(folder)
    offsets, target = file.offsets(), parent / f"{file.location.name}.idx"
    text = "".join(map("{} {}\n".format, offsets.tolist(), np.diff(offsets).tolist())).encode()
    if (found := target.read_if_present()) != text:
        if found is not None and not overwrite:
            raise already_exists(target)
        target.write(text)
    return str(target)


def index(
    data: Opened,
    split: str | None = None,
    *,
    save: PathLike | None = None,
    ray: str | None = None,
    dali: bool = False,
    output: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Indexing:
    """Builds record offsets and JPEG seek points, so that the first epoch is as quick as the rest.

    Args:
        data: TFRecords: a file, several files, a pattern, a folder, a URL or an open dataset.
        split: Only this split.
        save: For tar shards: the folder or URL at which to note where each sample lies. `open`
            takes it as `index`.
        ray: Reads those tars on the Ray cluster at this address.
        dali: Also writes a SHARD.idx file for each shard, as DALI needs.
        output: The folder for those, if they should not be beside the shards.
        overwrite: Replaces such a file where it differs.
        threads: The default is every CPU that the process may use.
        progress: Is called with the number of files done, and their total.
    """
    if ray and save is None:
        raise UsageError("--ray needs --save.")
    if save is not None:
        from tfreel._in_place.saved_index import save_index
        from tfreel._packing.workers import Cluster, Threads

        with contextlib.ExitStack() as stack:
            workers = (
                stack.enter_context(contextlib.closing(Cluster(ray)))
                if ray
                else Threads(threads or 16)
            )
            return Indexing(str(locate(save)), *save_index(data, locate(save), workers, progress))
    whole: Dataset = joined(open_splits(data, split, None))
    files = [file for file in reader_of(whole).shards.files if isinstance(file, RecordFile)]
    if reader_of(whole).shards.has_made_records:
        raise UsageError(
            f"{reader_of(whole).catalog.name} holds no TFRecords. For tars, give --save PLACE."
        )
    key = whole.schema.roles.get("image", "")
    result = Indexing(reader_of(whole).catalog.name, len(files), len(whole))
    if output is not None and len({file.location.name for file in files}) < len(files):
        raise UsageError(
            "Some shards have the same name. Index one split at a time, or leave out -o."
        )
    if output is not None and not dali:
        raise UsageError("-o says where DALI's index files go, so it needs --dali.")
    if dali and (compressed := [file.name for file in files if file.compression != "none"]):
        raise UsageError(
            f"{compressed[0]} is compressed, and DALI reads only plain files. "
            "`tfreel pack` makes a plain copy."
        )
    for done, file in enumerate(files, 1):
        offsets = file.offsets()
        if _is_ours_to_write(file):
            sidecar(file.location, "offsets").write(
                formats.encode_offsets(file.packed_identity, offsets)
            )
        if dali:
            result.dali_files.append(_write_for_dali(file, output, overwrite))
        if getattr(whole.schema.get(key), "encoding", None) == "encoded":
            _build_seek_points(file, key, threads, result)
        if progress:
            progress(done, len(files))
    return result


@dataclass(repr=False)
class CacheReport(Report):
    folder: str
    limit: int
    kinds: dict[str, dict[str, int]]
    cleared: bool

    def _parts(self) -> Iterator[Part]:
        used = format_size(sum(kind["bytes"] for kind in self.kinds.values()))
        state = f"cleared {used}" if self.cleared else f"{used} of {format_size(self.limit)}"
        yield Line(f"{self.folder}: {state}", "title")
        rows = [[name, k["files"], format_size(k["bytes"])] for name, k in self.kinds.items()]
        yield Table(["kind", "files", "size"], rows)
        yield Line("TFREEL_CACHE moves this folder, and TFREEL_CACHE_SIZE sets its limit.")


def cache_report(*, clear: bool) -> CacheReport:
    found = {kind: cache.entries(kind) for kind in cache.KINDS}
    kinds = {
        kind: {"files": len(files), "bytes": sum(e.size for e in files)}
        for kind, files in found.items()
    }
    if clear:
        cache.trim(0)
    return CacheReport(str(cache.root()), cache.limit(), kinds, clear)
