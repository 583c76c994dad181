"""One run of `pack`, from its keywords to its summary."""

import contextlib
import functools
import logging
import os
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import PIL

from tfreel import _native
from tfreel._dataset.dataset import reader_of
from tfreel._dataset.manifest import (
    Manifest,
    read_manifest,
)
from tfreel._errors import DataError, Skip, UsageError, explaining_full_disk
from tfreel._options import checked
from tfreel._packing.class_choice import choose_classes
from tfreel._packing.classes import read_classes
from tfreel._packing.config import PackConfig, RunOptions, Selection
from tfreel._packing.encoding import PackStats
from tfreel._packing.exclusions import named_items, read_exclusions
from tfreel._packing.history import History
from tfreel._packing.losses import check_classes, check_losses
from tfreel._packing.plan import Plan, Planner
from tfreel._packing.recipe import Recipe, make_recipe
from tfreel._packing.relabelling import relabelled
from tfreel._packing.report import SKIPPED, PackReport, skipped_csv
from tfreel._packing.run import Execution, Progress, label_map, new_manifest
from tfreel._packing.shard_task import Receipt, ShardJob
from tfreel._packing.spelling import command_for, reading_options, stated_keywords
from tfreel._packing.survey import Survey
from tfreel._packing.tiles import tiled
from tfreel._packing.workers import Cluster, Threads
from tfreel._schema.conventions import SOURCE_ID
from tfreel._sources.log import Log
from tfreel._sources.read import read_source
from tfreel._sources.records import datasets_in
from tfreel._sources.source import Source
from tfreel._storage import Location, PathLike, cache, locate
from tfreel._storage.nowhere import Nowhere
from tfreel._text import command_line, listed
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
        stack.enter_context(explaining_full_disk(f"Packing {destination.location}", "resumes"))
        completed = None
        if not run.dry_run:
            stack.enter_context(destination.exclusive())
            completed = destination.staging.replay()
            destination.staging.note_state()
        old = read_manifest(destination.location) if run.append else None
        stated = stated_keywords(given)
        command = command_for(source, destination.location, stated)
        config = PackConfig.of(given, destination.location, old.options if old else None, command)
        if run.append and not old and not destination.is_free():
            raise UsageError(
                f"{destination.location} has no tfreel.json, so there is no packed dataset to "
                "append to. Merge into a new folder instead: tfreel pack OLD NEW DEST."
            )
        if not (old or run.overwrite or completed):
            destination.check_free()
        classes = config.selection.classes
        order = None if classes is None else read_classes(classes, config.source.encoding)
        found = read_source(source, config.source, log := Log())
        stack.callback(found.close)
        _check_source(found, source, destination, run.ray, log)
        if tile := config.records.tile:
            found = tiled(found, tile, config.records.stride or tile, log)
            _check_source(found, source, destination, run.ray, log)
        if run.ray and not run.dry_run:
            workers = stack.enter_context(contextlib.closing(Cluster(run.ray)))
        if completed and old:
            log.note("An interrupted pack into this folder was completed first.")
        named = {}
        if (listing := config.selection.exclude) is not None:
            named = named_items(found, read_exclusions(listing, config.source.encoding), log)
        found = relabelled(found, {n: name for n, name in named.items() if name}, order, log)
        excluded = [index for index, name in named.items() if name is None]
        found, order, left_out, renamed = choose_classes(found, order, config.selection, old, log)
        recipe = make_recipe(found, config.records, order, old, log)
        if run.append and not old:
            log.note(f"{destination.location} had nothing to append to, so it is a new dataset.")
        elif old and (new := (recipe.classes.names or [])[len(old.classes or ()) :]):
            log.note(f"These classes are new: {listed(new)}.")
        history = _history(found, old, config.selection, renamed)
        planner = Planner(Survey(found, recipe, workers), config, file_name, log)
        plan = planner.plan(destination.location, old, left_out, excluded, history)
        options = reading_options(stated, found)
        spelled = (
            command_for(source, destination.location, stated | options) if found.options else ()
        )
        job = _Run(destination, found, recipe, plan, old, run, log, options, command_line(spelled))
        if completed and completed["plan"] == job.identity:
            return _report_from_json(completed["report"])
        if completed and not (old or run.overwrite):
            destination.check_free()
        return job.execute(workers, progress)


def _history(
    source: Source, old: Manifest | None, asked: Selection, renamed: dict[str, str | None]
) -> History:
    """A dataset that is packed again hands its history on.

    In an append, new choices overrule it.
    """
    own = History(renamed, bool(asked.keep_classes), asked.drop_duplicates)
    if old:
        before = History.of(old)
        kept = {k: v for k, v in before.renamed.items() if k not in (asked.keep_classes or ())}
        return replace(before.then(own), renamed=kept | renamed)
    earlier = (History.of(reader_of(data).catalog.manifest) for data in datasets_in(source))
    return functools.reduce(History.then, [*earlier, own])


def _check_source(
    found: Source, given: object, destination: Destination, ray: str | None, log: Log
) -> None:
    name = locate(given) if isinstance(given, str | os.PathLike | Location) else "The source"
    if not len(found):
        stats = PackStats([skip for _, skip in log.skipped])
        check_losses(stats, len(log.skipped), None, False, log.remedy)
        passed = "".join(
            f" Passed over {reason}: {n:,}." for reason, n in log.passed_over.items() if n
        )
        raise DataError(f"{name} holds no images, so there is nothing to write.{passed}")
    for data in datasets_in(found):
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
    source: Source
    recipe: Recipe
    plan: Plan
    old: Manifest | None
    run: RunOptions
    log: Log
    options: dict[str, Any]  # under which the source is read with no guess
    command: str

    @cached_property
    def identity(self) -> str:
        """The same only for runs that would write the same bytes."""
        recipe, source = self.recipe, self.source
        codecs = PIL.__version__, _native.JPEG_DECODER
        classes = (
            recipe.classes.names,
            sorted(recipe.classes.numbers.items()),
            source.classes.renamed,
        )
        made_of = source.identity, recipe.schema.to_json(), self.plan.digest()
        return cache.key_of(
            made_of, recipe.options, classes, codecs, self.old and self.old.to_json()
        )

    def execute(self, workers: Threads | Cluster, progress: Progress | None) -> PackReport:
        plan, staging, identity, run = self.plan, self.destination.staging, self.identity, self.run
        if label_map(self.recipe) and not (run.overwrite or self.old):
            self.destination.check_label_map_free(label_map(self.recipe))
        stats = PackStats(list(plan.skipped))
        check_losses(
            stats, plan.inputs, self.log.allowed(run.max_skipped), run.strict, self.log.remedy
        )
        for warning in plan.warnings:
            _log.warning("%s", warning)
        work = Nowhere() if run.dry_run else staging.begin(identity)
        job = ShardJob(self.recipe, work, self.recipe.options.compression, run.strict)
        try:
            receipts = Execution(self.source, plan, job, workers, progress).receipts()
            for receipt in receipts:
                stats.add(receipt.stats)
            check_losses(stats, plan.inputs, run.max_skipped, run.strict)
            if stats.skipped and run.max_skipped is None and not self.old:
                check_classes(self.source, plan, self.recipe, stats)
            if self.old and not any(receipt.entry.records for receipt in receipts):
                self._abandon()
                if stats.skipped and not run.dry_run:
                    (staging.home / SKIPPED).write(self._skipped_file(stats))
                return self._report([], stats, None)
            manifest = new_manifest(self.recipe, plan, receipts, stats, self.old)
        except (DataError, UsageError):
            self._abandon()
            raise
        if lost := {shard.split for shard in plan.shards} - set(manifest.splits):
            plan.warnings.append(f"All of {listed(sorted(lost))} was skipped, so it is missing.")
        if stats.suspects:
            names = listed(sorted(stats.suspects), _NAMED_SUSPECTS)
            plan.warnings.append(f"These were packed, but are probably garbled: {names}.")
        if run.dry_run:
            return self._report(receipts, stats, manifest)
        return self._commit(identity, manifest, receipts, stats)

    def _further_fields(self) -> list[str]:
        given, schema = self.source.parts[0].schema, self.recipe.schema
        taken = {*schema.roles.values(), *schema.describing, *schema.object_keys, SOURCE_ID}
        taken |= {schema.name_key or "", getattr(schema.get("label"), "names_key", "") or ""}
        stored = map(self.recipe.key_for, given)
        return [key for key in stored if key in schema and key not in taken | schema.helper_keys]

    def _abandon(self) -> None:
        if not self.run.dry_run:
            self.destination.staging.abandon(self.identity)

    def _skipped_file(self, stats: PackStats) -> bytes:
        home = self.destination.staging.home
        return skipped_csv(stats.skipped, (home / SKIPPED).read_if_present() if self.old else None)

    def _commit(
        self, identity: str, manifest: Manifest, receipts: list[Receipt], stats: PackStats
    ) -> PackReport:
        destination = self.destination
        kept = {shard.name for split in manifest.splits.values() for shard in split.shards}
        receipts = [receipt for receipt in receipts if receipt.entry.name in kept]
        files = {}
        if stats.skipped:
            files[destination.companion(SKIPPED)] = self._skipped_file(stats)
        if content := label_map(self.recipe):
            files[destination.companion("label_map.pbtxt")] = content
        report = self._report(receipts, stats, manifest)
        sidecars = {
            r.entry.name: [
                "offsets",
                *["checkpoints"] * r.has_seek_points,
                *["outlines"] * r.has_outlines,
            ]
            for r in receipts
        }
        destination.commit(
            identity, manifest, sidecars, files, report.to_dict(), is_append=bool(self.old)
        )
        return report

    def _report(
        self, receipts: list[Receipt], stats: PackStats, manifest: Manifest | None
    ) -> PackReport:
        source, destination = self.source, self.destination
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
            split["class_counts"].update(receipt.stats.classes)
        described = manifest or self.old
        names = list(described.splits) if described else []
        which = f", split={names[0]!r}" if len(names) > 1 else ""
        return PackReport(
            str(destination.location),
            source.kind,
            sum(receipt.entry.records for receipt in receipts),
            stats.skipped,
            splits,
            self.recipe.classes.names,
            dict(Counter(stats.changes).most_common()),
            stats.examples,
            dict(+self.log.passed_over),
            list(self.log.notes),
            self.plan.warnings,
            str(destination.staging.home / destination.companion(SKIPPED))
            if stats.skipped and not self.run.dry_run
            else None,
            f"data = tfreel.open({str(destination.location)!r}{which})",
            self.run.dry_run,
            described.schema.roles if described else {},
            self.options,
            self.command,
            self._further_fields(),
        )
