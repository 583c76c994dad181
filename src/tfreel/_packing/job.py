"""One run of `pack`, from its keywords to its summary."""

import contextlib
import errno
import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import PIL

from tfreel import _native
from tfreel._dataset.dataset import reader_of
from tfreel._dataset.manifest import (
    Manifest,
    read_manifest,
)
from tfreel._errors import DataError, Error, Skip, UsageError
from tfreel._options import checked
from tfreel._packing.class_choice import BoolArray, choose_classes
from tfreel._packing.classes import ClassOrder, read_classes
from tfreel._packing.config import PackConfig, RunOptions
from tfreel._packing.exclusions import excluded_items, read_exclusions
from tfreel._packing.plan import Plan, Planner
from tfreel._packing.recipe import Recipe
from tfreel._packing.report import SKIPPED, PackReport, skipped_csv
from tfreel._packing.run import Execution, Progress, check_losses, label_map, new_manifest
from tfreel._packing.shard_task import PackStats, Receipt, ShardJob
from tfreel._packing.survey import Survey
from tfreel._packing.workers import Cluster, Threads
from tfreel._sources.read import read_source
from tfreel._sources.records import RecordSource
from tfreel._sources.source import Source
from tfreel._storage import Location, PathLike, cache, locate
from tfreel._storage.nowhere import Nowhere
from tfreel._text import listed
from tfreel._threads import thread_count
from tfreel._writing.destination import Destination
from tfreel._writing.writer import compression_for

_log = logging.getLogger("tfreel")
_NAMED_SUSPECTS = 50


def _check_destination(destination: Destination, run: RunOptions) -> None:
    if run.append and (run.overwrite or destination.is_file):
        raise UsageError(
            "--append adds shards to a folder. It takes no single file, and no --overwrite."
        )
    if destination.is_file and run.shards not in (None, 1):
        raise UsageError(f"{destination.location} names one file. For --shards, name a folder.")


def run_pack(
    source: Any, dest: PathLike, given: dict[str, Any], progress: Progress | None
) -> PackReport:
    """`given` has the keywords of `pack`."""
    destination = Destination(locate(dest))
    file_name = destination.location.name if destination.is_file else None
    given = given | {"compression": compression_for(file_name or "", given["compression"])}
    run = RunOptions(**checked(RunOptions, given))
    _check_destination(destination, run)
    with contextlib.ExitStack() as stack:
        workers: Threads | Cluster = Threads(thread_count(run.threads))
        stack.enter_context(_explaining_full_disk(destination.location))
        completed = None
        if not run.dry_run:
            stack.enter_context(destination.exclusive())
            completed = destination.staging.replay()
        old = read_manifest(destination.location) if run.append else None
        config = PackConfig.of(given, destination.location, old.options if old else None)
        if run.append and not old and not destination.is_free():
            raise UsageError(
                f"{destination.location} has no tfreel.json, so there is no packed dataset to "
                "append to. Merge into a new folder instead: tfreel pack OLD NEW DEST."
            )
        if not (old or run.overwrite or completed):
            destination.check_free()
        classes = config.selection.classes
        order = None if classes is None else read_classes(classes, config.source.encoding)
        found = read_source(source, config.source)
        stack.callback(found.close)
        _check_source(found, source, destination, run.ray)
        if run.ray and not run.dry_run:
            workers = stack.enter_context(contextlib.closing(Cluster(run.ray)))
        if completed and old:
            found.note("An interrupted pack into this folder was completed first.")
        order, left_out = _select(found, config, order)
        recipe = Recipe(found, config.records, order, old)
        if run.append:
            _note_additions(found, recipe, old, destination)
        config = replace(config, records=recipe.options)
        planner = Planner(Survey(found, recipe.encoder, workers), config, file_name)
        job = _Run(destination, recipe, planner.plan(destination.location, old, left_out), old, run)
        if completed and completed["plan"] == job.identity:
            return _report_from_json(completed["report"])
        if completed and not (old or run.overwrite):
            destination.check_free()
        return job.execute(workers, progress)


def _note_additions(
    found: Source, recipe: Recipe, old: Manifest | None, destination: Destination
) -> None:
    if not old:
        found.note(f"{destination.location} had nothing to append to, so it is a new dataset.")
    elif new := (recipe.classes.names or [])[len(old.classes or ()) :]:
        found.note(
            f"These classes are new: {listed(new)}. An earlier --rename or --keep-classes has to "
            "be given again."
        )


def _select(
    found: Source, config: PackConfig, order: ClassOrder | None
) -> tuple[ClassOrder | None, BoolArray]:
    """The order of the classes that remain, and which items are left out."""
    asked, left_out = config.selection, np.zeros(len(found), bool)
    if asked.keep_classes or asked.rename:
        order, left_out = choose_classes(found, order, asked.keep_classes, asked.rename or {})
    if asked.exclude is not None:
        named = list(excluded_items(found, read_exclusions(asked.exclude, config.source.encoding)))
        found.passed_over["images that --exclude lists"] += int((~left_out[named]).sum())
        left_out[named] = True
    if left_out.all():
        raise UsageError(
            "--exclude and --keep-classes leave no image, so there is nothing to write."
        )
    return order, left_out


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
    run: RunOptions

    @property
    def identity(self) -> str:
        """The same only for runs that would write the same bytes."""
        recipe, source = self.recipe, self.recipe.source
        codecs = PIL.__version__, _native.JPEG_DECODER
        classes = recipe.classes.names, sorted(recipe.classes.numbers.items()), source.new_labels
        made_of = (
            source.digest.hexdigest(),
            source.image_keys,
            list(source.fields),
            self.plan.digest(),
        )
        return cache.key_of(
            made_of, recipe.options, classes, codecs, self.old and self.old.to_json()
        )

    def execute(self, workers: Threads | Cluster, progress: Progress | None) -> PackReport:
        plan, staging, identity, run = self.plan, self.destination.staging, self.identity, self.run
        tally = PackStats(list(plan.skipped))
        check_losses(tally, plan.inputs, run.max_skipped, run.strict)
        for warning in plan.warnings:
            _log.warning("%s", warning)
        work = Nowhere() if run.dry_run else staging.begin(identity)
        job = ShardJob(self.recipe.encoder, work, self.recipe.options.compression, run.strict)
        try:
            receipts = Execution(self.recipe, plan, job, workers, progress).receipts()
            for receipt in receipts:
                tally.add(receipt.tally)
            check_losses(tally, plan.inputs, run.max_skipped, run.strict)
            if self.old and not any(receipt.entry.records for receipt in receipts):
                self._abandon()
                if tally.skipped and not run.dry_run:
                    (staging.home / SKIPPED).write(self._skipped_file(tally))
                return self._report([], tally, None)
            manifest = new_manifest(self.recipe, plan, receipts, tally, self.old)
        except (DataError, UsageError):
            self._abandon()
            raise
        if lost := {shard.split for shard in plan.shards} - set(manifest.splits):
            plan.warnings.append(f"All of {listed(sorted(lost))} was skipped, so it is missing.")
        if tally.suspects:
            names = listed(sorted(tally.suspects), _NAMED_SUSPECTS)
            plan.warnings.append(f"These were packed, but are probably garbled: {names}.")
        if run.dry_run:
            return self._report(receipts, tally, manifest)
        return self._commit(identity, manifest, receipts, tally)

    def _abandon(self) -> None:
        if not self.run.dry_run:
            self.destination.staging.abandon()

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
            if tally.skipped and not self.run.dry_run
            else None,
            f"data = tfreel.open({str(destination.location)!r}{which})",
            self.run.dry_run,
            described.schema.roles if described else {},
        )
