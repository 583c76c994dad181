"""The public `pack`."""

import contextlib
import errno
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import PIL

from tfreel import _native
from tfreel._dataset.dataset import reader_of
from tfreel._dataset.manifest import (
    Manifest,
    read_manifest,
)
from tfreel._errors import DataError, Error, UsageError
from tfreel._packing.classes import read_classes
from tfreel._packing.options import check_encoding, check_split_name, parse_columns, resolve
from tfreel._packing.plan import Plan, Planner, Request
from tfreel._packing.recipe import Recipe
from tfreel._packing.report import SKIPPED, PackReport, skipped_csv
from tfreel._packing.run import Execution, Progress, check_losses, label_map, new_manifest
from tfreel._packing.shard_task import PackStats, Receipt, ShardJob
from tfreel._packing.survey import Survey
from tfreel._packing.workers import Cluster, Threads
from tfreel._schema.spatial_kinds import Image, declared_image
from tfreel._sources.detect import KINDS, read_source
from tfreel._sources.items import Skip, Source, SourceOptions
from tfreel._sources.records import RecordSource
from tfreel._storage import Location, PathLike, cache, locate
from tfreel._text import check_choice, check_count, listed
from tfreel._threads import thread_count
from tfreel._writing.destination import Destination
from tfreel._writing.writer import compression_for

_log = logging.getLogger("tfreel")
_NAMED_SUSPECTS = 50


def pack(
    source: PathLike | Iterable[Any],
    dest: PathLike,
    *,
    kind: str | None = None,
    size: int | tuple[int, int] | str | None = None,
    fit: str | None = None,
    max_side: int | None = None,
    min_side: int | None = None,
    encode: str | None = None,
    quality: int | None = None,
    channels: int | None = None,
    depth: int | None = None,
    reduced_decode: bool | None = None,
    shape: Sequence[int] | Image | None = None,
    classes: PathLike | Sequence[str] | None = None,
    label_as: str | None = None,
    no_labels: bool = False,
    label_pattern: str | None = None,
    images: PathLike | None = None,
    masks: PathLike | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    label_sep: str | None = None,
    columns: str | Mapping[str, str] | None = None,
    image_key: str | None = None,
    layout: str | None = None,
    bad_boxes: str | None = None,
    split: str | Mapping[str, float] | None = None,
    folds: int | None = None,
    group_by: str | None = None,
    only_split: str | None = None,
    as_split: str | None = None,
    drop_duplicates: bool = False,
    shard_size: int | str | None = None,
    shards: int | None = None,
    compression: str | None = None,
    seed: int | None = None,
    shuffle: bool | None = None,
    no_shuffle: bool = False,
    strict: bool = False,
    max_skipped: float | None = None,
    append: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> PackReport:
    """Packs images, lists, arrays, annotations or other TFRecords into TFRecord.

        report = tfreel.pack("photos", "pets", max_side=512, split={"train": 0.9, "val": 0.1})

    The keywords are the options of `tfreel pack --help`; `kind` is `--from`. `source` may also be
    an iterable of dicts with an "image". `progress` is called with the items done and their total.
    """
    destination = Destination(locate(dest))
    check_choice("--from", kind, (None, *KINDS))
    check_choice("--decimal", decimal, (None, ",", "."))
    if max_skipped is not None and not (
        isinstance(max_skipped, int | float) and 0 <= max_skipped <= 1
    ):
        raise UsageError(f"--max-skipped is a share from 0 to 1, not {max_skipped!r}.")
    if append and (overwrite or destination.is_file):
        raise UsageError(
            "--append adds shards to a folder. It takes no single file, and no --overwrite."
        )
    if destination.is_file and shards not in (None, 1):
        raise UsageError(f"{destination.location} names one file. For --shards, name a folder.")
    file_name = destination.location.name if destination.is_file else None
    given = {
        "size": size, "fit": fit, "max_side": max_side, "min_side": min_side, "encode": encode,
        "quality": quality, "channels": channels, "depth": depth, "reduced_decode": reduced_decode,
        "label_as": label_as, "no_labels": no_labels or None, "image_key": image_key,
        "layout": layout, "bad_boxes": bad_boxes, "split": split, "folds": folds,
        "group_by": group_by, "shard_size": shard_size, "seed": seed,
        "shuffle": False if no_shuffle else shuffle,
        "compression": compression_for(file_name or "", compression),
    }  # fmt: skip
    request = Request(
        only_split,
        as_split and check_split_name(as_split),
        None if shards is None else check_count("--shards", shards),
        drop_duplicates,
        file_name,
    )
    with contextlib.ExitStack() as stack:
        workers: Threads | Cluster = Threads(thread_count(threads))
        stack.enter_context(_explaining_full_disk(destination.location))
        stack.enter_context(destination.exclusive())
        completed = destination.staging.replay()
        old = read_manifest(destination.location) if append else None
        options = resolve(given, old.options if old else None)
        if append and not old and not destination.is_free():
            raise UsageError(
                f"{destination.location} has no tfreel.json, so there is no packed dataset to "
                "append to. Merge into a new folder instead: tfreel pack OLD NEW DEST."
            )
        if not (old or overwrite or completed):
            destination.check_free()
        order = None if classes is None else read_classes(classes, check_encoding(encoding))
        wants_labels = True if options.label_as or order else None
        reading = SourceOptions(
            kind=kind,
            images=None if images is None else locate(images),
            masks=None if masks is None else locate(masks),
            encoding=check_encoding(encoding),
            decimal=decimal,
            image_column=image_column,
            label_column=label_column,
            label_sep=label_sep,
            label_pattern=label_pattern,
            columns=parse_columns(columns),
            wants_labels=False if options.no_labels else wants_labels,
            wants_masks=options.layout == "deeplab",
            destination=destination.location,
        )
        found = read_source(source, reading, declared_image(shape))
        stack.callback(found.close)
        _check_source(found, source, destination, ray)
        if ray:
            workers = stack.enter_context(contextlib.closing(Cluster(ray)))
        if completed and old:
            found.note("An interrupted pack into this folder was completed first.")
        recipe = Recipe(found, options, order, old)
        planner = Planner(Survey(found, recipe.encoder, workers), recipe.options, request)
        run = _Run(destination, recipe, planner.plan(destination.location, old), old)
        if completed and completed["plan"] == run.identity:
            return _report_from_json(completed["report"])
        if completed and not (old or overwrite):
            destination.check_free()
        return run.execute(workers, strict, max_skipped, progress)


@contextlib.contextmanager
def _explaining_full_disk(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise Error(
            f"Packing {location} stopped: {error.strerror}. Make room there and in the temporary "
            "folder, and the same command resumes."
        ) from None


def _check_source(found: Source, given: object, destination: Destination, ray: str | None) -> None:
    name = locate(given) if isinstance(given, str | os.PathLike | Location) else "The source"
    if not len(found):
        tally = PackStats([skip for _, skip in found.skipped])
        check_losses(tally, len(found.skipped), None, strict=False)
        passed = "".join(
            f" Passed over {reason}: {n:,}." for reason, n in found.passed_over.items() if n
        )
        raise DataError(f"{name} holds no images, so there is nothing to write.{passed}")
    for data in found.datasets if isinstance(found, RecordSource) else ():
        if any(destination.holds(file.location) for file in reader_of(data).shards.files):
            raise UsageError(f"{destination.location} is also the source. Write to another place.")
    if ray and not found.is_shared:
        raise UsageError(
            "--ray needs files that every node can read: a shared folder, zip or plain tar, or a "
            "URL's folder. Arrays, Python items and .tar.gz are packed without it."
        )


def _report_from_json(content: dict[str, Any]) -> PackReport:
    report = PackReport(**content)
    report.skipped = [Skip(**skip) for skip in content["skipped"]]
    return report


@dataclass
class _Run:
    destination: Destination
    recipe: Recipe
    plan: Plan
    old: Manifest | None

    @property
    def identity(self) -> str:
        """The same only for runs that would write the same bytes."""
        recipe, source = self.recipe, self.recipe.source
        codecs = PIL.__version__, _native.JPEG_DECODER
        classes = recipe.classes.names, sorted(recipe.classes.numbers.items())
        made_of = (
            source.digest.hexdigest(),
            source.image_keys,
            list(source.fields),
            self.plan.digest(),
        )
        return cache.key_of(
            made_of, recipe.options, classes, codecs, self.old and self.old.to_json()
        )

    def execute(
        self,
        workers: Threads | Cluster,
        strict: bool,
        max_skipped: float | None,
        progress: Progress | None,
    ) -> PackReport:
        plan, staging, identity = self.plan, self.destination.staging, self.identity
        tally = PackStats(list(plan.skipped))
        check_losses(tally, plan.inputs, max_skipped, strict)
        for warning in plan.warnings:
            _log.warning("%s", warning)
        job = ShardJob(
            self.recipe.encoder, staging.begin(identity), self.recipe.options.compression, strict
        )
        try:
            receipts = Execution(self.recipe, plan, job, workers, progress).receipts()
            for receipt in receipts:
                tally.add(receipt.tally)
            check_losses(tally, plan.inputs, max_skipped, strict)
            if self.old and not any(receipt.entry.records for receipt in receipts):
                staging.abandon()
                if tally.skipped:
                    (staging.home / SKIPPED).write(self._skipped_file(tally))
                return self._report([], tally, None)
            manifest = new_manifest(self.recipe, plan, receipts, tally, self.old)
        except (DataError, UsageError):
            staging.abandon()
            raise
        if lost := {shard.split for shard in plan.shards} - set(manifest.splits):
            plan.warnings.append(f"All of {listed(sorted(lost))} was skipped, so it is missing.")
        if tally.suspects:
            names = listed(sorted(tally.suspects), _NAMED_SUSPECTS)
            plan.warnings.append(f"These were packed, but are probably garbled: {names}.")
        return self._commit(identity, manifest, receipts, tally)

    def _skipped_file(self, tally: PackStats) -> bytes:
        home = self.destination.staging.home
        return skipped_csv(tally.skipped, (home / SKIPPED).read_if_present() if self.old else None)

    def _commit(
        self, identity: str, manifest: Manifest, receipts: list[Receipt], tally: PackStats
    ) -> PackReport:
        destination = self.destination
        kept = {shard.name for split in manifest.splits.values() for shard in split.shards}
        receipts = [receipt for receipt in receipts if receipt.entry.name in kept]
        files = {}
        if tally.skipped:
            files[destination.companion(SKIPPED)] = self._skipped_file(tally)
        if content := label_map(manifest):
            files[destination.companion("label_map.pbtxt")] = content
        report = self._report(receipts, tally, manifest)
        sidecars = {
            r.entry.name: ["offsets", *["checkpoints"] * r.has_seek_points] for r in receipts
        }
        destination.commit(
            identity, manifest, sidecars, files, report.to_dict(), is_append=bool(self.old)
        )
        return report

    def _report(
        self, receipts: list[Receipt], tally: PackStats, manifest: Manifest | None
    ) -> PackReport:
        source, destination = self.recipe.source, self.destination
        split_of = {shard.name: shard.split for shard in self.plan.shards}
        splits: dict[str, dict[str, Any]] = {}
        for receipt in receipts:
            split = splits.setdefault(
                split_of[receipt.entry.name],
                {"records": 0, "shards": 0, "bytes": 0, "class_counts": Counter()},
            )
            split["records"] += receipt.entry.records
            split["shards"] += 1
            split["bytes"] += receipt.entry.bytes
            split["class_counts"].update(receipt.tally.classes)
        passed_over = +(
            source.passed_over
            + Counter({"files that are already packed": self.plan.already_packed})
        )
        described = manifest or self.old
        names = list(described.splits) if described else []
        which = f", split={names[0]!r}" if len(names) > 1 else ""
        return PackReport(
            str(destination.location),
            source.kind,
            sum(receipt.entry.records for receipt in receipts),
            tally.skipped,
            splits,
            self.recipe.classes.names,
            dict(tally.changes.most_common()),
            tally.examples,
            dict(passed_over),
            source.notes,
            self.plan.warnings,
            str(destination.staging.home / destination.companion(SKIPPED))
            if tally.skipped
            else None,
            f"data = tfreel.open({str(destination.location)!r}{which})",
        )
