"""Writes the shards of a plan, and records what came of it."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np

from tfreel._dataset.manifest import Manifest, SplitEntry
from tfreel._errors import UsageError
from tfreel._packing.encoding import Numbered, PackStats, Piece, encode_items, encode_rows
from tfreel._packing.plan import Plan, ShardPlan
from tfreel._packing.recipe import Recipe
from tfreel._packing.shard_task import Receipt, ShardJob, write_whole_shard
from tfreel._packing.splitting import Numbers
from tfreel._packing.workers import Cluster, Threads
from tfreel._schema.label_maps import format_label_map
from tfreel._sources.arrays import ArrayItems
from tfreel._sources.source import Source

Progress = Callable[[int, int], None]

_PIECE_BYTES, _PIECE_ITEMS = 1 << 20, 128
_ARRAY_PIECE_BYTES = 4 << 20
_RAW_GROWTH = 10  # of a typical JPEG


@dataclass
class Execution:
    source: Source
    plan: Plan
    job: ShardJob
    workers: Threads | Cluster
    progress: Progress | None

    def _numbered(self, indices: Numbers) -> Iterator[Numbered]:
        folds, source = self.plan.folds, self.source
        return (
            Numbered(
                source.item(i), self.plan.first_serial + i, None if folds is None else int(folds[i])
            )
            for i in indices.tolist()
        )

    def _encode(self, recipe: Recipe, indices: Numbers) -> Piece:
        items, piece = self.source.items, None
        if isinstance(items, ArrayItems):
            piece = encode_rows(recipe, items, indices, self.plan.folds)
        return piece or encode_items(recipe, self._numbered(indices))

    def _piece_length(self, shard: ShardPlan) -> int:
        """Long enough to be worth a task, short enough to bound memory and keep threads busy."""
        source, options = self.source, self.job.recipe.options
        size = np.frombuffer(source.summary.sizes, np.int64)[shard.indices].mean() + 1
        if isinstance(source.items, ArrayItems) and not options.changes_pixels:
            return max(1, int(_ARRAY_PIECE_BYTES / size))
        if options.size:
            size = max(size, options.size[0] * options.size[1])
        elif options.encode == "raw":
            size *= _RAW_GROWTH
        return max(1, int(min(_PIECE_ITEMS, _PIECE_BYTES / size, len(shard.indices) / 16)))

    def _pieces(self, shard: ShardPlan) -> Iterator[Piece]:
        chunks = np.array_split(shard.indices, -(-len(shard.indices) // self._piece_length(shard)))
        return self.workers.map(self._encode, self.job.recipe, chunks)

    def _write(self, shards: list[ShardPlan], advance: Callable[[int], None]) -> list[Receipt]:
        """Each shard is synced or uploaded while the next is converted."""
        completions: list[Future[Receipt]] = []

        def pieces_of(shard: ShardPlan) -> Generator[Piece, None, None]:
            yield from self._pieces(shard)
            if completions:  # only one at a time is under way, since Ctrl-C has to wait for it
                completions[-1].result()

        with ThreadPoolExecutor(1, thread_name_prefix="tfreel") as storage:
            storage.submit(int).result()  # a thread that Ctrl-C catches starting is not awaited
            for shard in shards:
                with contextlib.closing(pieces_of(shard)) as pieces:
                    completions.append(storage.submit(self.job.write(shard.name, pieces, advance)))
        return [completion.result() for completion in completions]

    def receipts(self) -> list[Receipt]:
        """Writes the shards that an earlier run of this plan has not finished."""
        work, shards = self.job.work, self.plan.shards
        present = work.children()
        finished = {
            s.name: Receipt.load(work, s.name)
            for s in shards
            if {s.name, f"{s.name}.receipt"} <= present.keys()
        }
        total = sum(len(shard.indices) for shard in shards)
        done = sum(len(shard.indices) for shard in shards if shard.name in finished)

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if self.progress:
                self.progress(done, total)

        advance(0)
        due = [shard for shard in shards if shard.name not in finished]
        if isinstance(self.workers, Cluster):
            tasks = ((shard.name, list(self._numbered(shard.indices))) for shard in due)
            for receipt in self.workers.map(write_whole_shard, self.job, tasks):
                if not (work / receipt.entry.name).exists():
                    raise UsageError(
                        "The workers wrote where this machine cannot see. "
                        "Use a shared folder or a URL."
                    )
                finished[receipt.entry.name] = receipt
                advance(receipt.entry.records + len(receipt.stats.skipped))
        else:
            finished |= {receipt.entry.name: receipt for receipt in self._write(due, advance)}
        return [finished[shard.name] for shard in shards]


def new_manifest(
    recipe: Recipe, plan: Plan, receipts: list[Receipt], stats: PackStats, old: Manifest | None
) -> Manifest:
    splits = Manifest.from_json(old.to_json()).splits if old else {}
    for shard, receipt in zip(plan.shards, receipts, strict=True):
        split = splits.setdefault(shard.split, SplitEntry())
        split.shards.append(receipt.entry)
        counts = {
            name: split.class_counts.get(name, 0) + n for name, n in receipt.stats.classes.items()
        }
        split.class_counts = dict(sorted((split.class_counts | counts).items()))
    splits = {name: split for name, split in splits.items() if split.records}
    schema, history = recipe.final_schema(stats.shapes, old), plan.history.to_json()
    return Manifest(asdict(recipe.options), schema, recipe.classes.names, splits, history)


def label_map(recipe: Recipe) -> bytes | None:
    names, schema = recipe.classes.names, recipe.schema
    has_boxes = schema.class_key == schema.roles.get("box_labels", "")
    return format_label_map(names).encode(errors="replace") if has_boxes and names else None
