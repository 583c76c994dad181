"""Fixes every item's split, fold, position and shard before anything is converted."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.manifest import Manifest
from tfreel._errors import UsageError
from tfreel._images.similar import content_hash
from tfreel._packing.options import Options, check_split_name
from tfreel._packing.rewriter import changes_pixels
from tfreel._packing.splitting import Numbers, deal, join_groups
from tfreel._packing.survey import Existing, Survey, value_hash
from tfreel._sources.items import Skip
from tfreel._storage import Location
from tfreel._text import format_size, listed, suggestion

DUPLICATE = "duplicate"
MAX_SHARDS = 99_999  # the five digits of a shard's name
_SIZE_SAMPLE = 12
_RECORD_OVERHEAD = 150
_WORRYING_GROWTH, _WORRYING_SIZE = 4, 1 << 20


class Request(NamedTuple):
    """Options that concern this run, and are not recorded."""

    only_split: str | None
    as_split: str | None
    shards: int | None
    drop_duplicates: bool
    file_name: str | None  # if the destination is one file


class ShardPlan(NamedTuple):
    split: str
    name: str
    indices: Numbers


@dataclass
class Plan:
    shards: list[ShardPlan] = field(default_factory=list)
    folds: Numbers | None = None  # by item
    skipped: list[Skip] = field(default_factory=list)
    inputs: int = 0
    already_packed: int = 0
    warnings: list[str] = field(default_factory=list)

    def digest(self) -> str:
        digest = hashlib.blake2b(b"" if self.folds is None else self.folds.tobytes())
        for shard in self.shards:
            digest.update(shard.name.encode() + shard.indices.tobytes())
        return digest.hexdigest()


def _key(purpose: str, seed: int) -> int:
    return content_hash(f"{purpose} {seed}".encode())


class Planner:
    def __init__(self, survey: Survey, options: Options, request: Request) -> None:
        self._survey, self._source = survey, survey.source
        self._options, self._request = options, request
        self._plan = Plan()
        self._existing: Existing | None = None
        self._group_key = self._options.group_by
        self._names = [split or "train" for split in self._source.splits]
        self._splits = np.array(self._source.split_codes, np.int64)
        self._indices = np.arange(len(self._source), dtype=np.int64)

    def _code(self, split: str) -> int:
        if split not in self._names:
            self._names.append(split)
        return self._names.index(split)

    def _select(self) -> None:
        only, renamed = self._request.only_split, self._request.as_split
        self._splits = np.array([self._code(name) for name in self._names], np.int64)[self._splits]
        if only is not None:
            if only not in self._names:
                raise UsageError(
                    f"The source has no split {only!r}. It has {listed(set(self._names))}."
                )
            self._indices = np.flatnonzero(self._splits == self._code(only))
            self._source.passed_over["images of other splits"] += len(self._source) - len(
                self._indices
            )
        self._plan.skipped = [
            skip for split, skip in self._source.skipped if only in (None, split or "train")
        ]
        if renamed is not None:
            self._splits[:] = self._code(renamed)

    def _pass_over_packed(self, folder: Location, manifest: Manifest) -> None:
        """An item is there already if a record has its name and its picture."""
        keys = manifest.schema.name_key, manifest.schema.roles.get("image"), self._group_key
        self._existing = old = Existing.read(folder, keys)
        stored_name = getattr(self._survey.encoder, "stored_name", str.encode)
        names = (
            value_hash([stored_name(self._source.item(i).name)]) for i in self._indices.tolist()
        )
        is_suspect = np.isin(np.fromiter(names, np.uint64), old.hashes[:, 0]) | (keys[0] is None)
        is_dealt = bool(self._options.split or self._options.folds)
        suspects = self._indices if is_dealt else self._indices[is_suspect]
        self._stored = np.zeros((len(self._source), 3), np.uint64)
        self._stored[suspects] = hashes = self._survey.stored_hashes(suspects, keys)
        packed = suspects[np.isin(hashes[:, 0] ^ hashes[:, 1], old.hashes[:, 0] ^ old.hashes[:, 1])]
        self._plan.already_packed = len(packed)
        self._indices = np.setdiff1d(self._indices, packed)

    def _drop_duplicates(self) -> None:
        # Of copies in several splits, the one outside training is kept: a test set stays as it is.
        is_training = self._splits[self._indices] == self._code("train")
        indices = self._indices[np.argsort(is_training, kind="stable")]
        firsts = indices[self._survey.first_copies(indices)]
        for index, first in zip(
            indices[firsts != indices].tolist(), firsts[firsts != indices].tolist(), strict=True
        ):
            copy, kept = self._source.item(index), self._source.item(first)
            conflict = f", which is labelled {kept.label}" if kept.label != copy.label else ""
            self._plan.skipped.append(Skip(copy.name, f"{DUPLICATE}: of {kept.name}{conflict}"))
        self._indices = np.sort(indices[firsts == indices])

    def _group_hashes(self) -> Numbers:
        key, source = self._options.group_by, self._source
        known = list(source.fields) + list(
            getattr(source, "datasets", ()) and source.datasets[0].schema
        )  # type: ignore[attr-defined]
        if key not in known:
            raise UsageError(
                f"--group-by: there is no column {key!r}.{suggestion(key or '', known)} There are: {listed(known) or 'none'}."
            )
        if key not in source.fields or source.kind == "tfrecord":
            return self._survey.stored_hashes(self._indices, (key,))[:, 0]  # type: ignore[return-value]
        values = ((source.item(i).fields or {}).get(key) for i in self._indices.tolist())
        return np.fromiter(map(value_hash, values), np.uint64)  # type: ignore[return-value]

    def _deal(self) -> None:
        """Existing records take part as fixed items, so that their copies and groups follow them."""
        options, indices, old = self._options, self._indices, self._existing
        if old:
            keys = list(
                np.concatenate([old.hashes, self._stored[indices]]).T[
                    1 : 3 if options.group_by else 2
                ]
            )
        else:
            keys = [
                self._survey.source_hashes(indices),
                *([self._group_hashes()] if options.group_by else []),
            ]  # type: ignore[list-item]
        if options.group_by:
            # Items with no value in the column are not one group.
            is_blank = np.isin(keys[1], np.array([value_hash(None), value_hash([b""])], np.uint64))
            keys[1] = np.where(is_blank, np.arange(len(is_blank), dtype=np.uint64), keys[1])
        groups, before = join_groups(keys), len(old.splits) if old else 0
        strata = np.concatenate(
            [
                np.zeros(before, np.int64),
                np.array(self._source.stratum_codes, np.int64)[indices] + 1,
            ]
        )
        old_splits = (
            np.array([self._code(name) for name in old.split_names])[old.splits] if old else []
        )
        splits = np.concatenate([old_splits, self._splits[indices]]).astype(np.int64)
        is_new = np.arange(len(splits)) >= before

        def deal_among(
            chosen: Numbers, fixed: Numbers, shares: list[float], purpose: str
        ) -> Numbers:
            own_groups = np.unique(groups[chosen], return_inverse=True)[1]
            return deal(
                strata[chosen], own_groups, fixed[chosen], shares, _key(purpose, options.seed)
            )

        if options.split and not (old and self._request.as_split):
            present = {self._names[code] for code in np.unique(splits[is_new])}
            divided = next(iter(present)) if len(present) == 1 and not old else "train"
            if not old and (divided not in present or (present - {divided}) & set(options.split)):
                raise UsageError(
                    f"The source has its own splits: {listed(sorted(present))}. Choose the one to divide with --only-split."
                )
            codes = np.array([self._code(name) for name in options.split])
            is_free = is_new & (splits == self._code(divided))
            chosen = np.flatnonzero(is_free | (~is_new & np.isin(splits, codes)))
            fixed = np.where(is_new, -1, (splits[:, None] == codes).argmax(axis=1))
            splits[chosen] = codes[deal_among(chosen, fixed, list(options.split.values()), "split")]
            self._splits[indices] = splits[before:]
            if not old and (
                empty := [
                    name
                    for name, code in zip(options.split, codes, strict=True)
                    if code not in splits
                ]
            ):
                raise UsageError(
                    f"There are too few images or groups to give any to {listed(empty)}."
                )
        if options.folds:
            folds = np.concatenate([old.folds if old else [], np.full(len(indices), -1)]).astype(
                np.int64
            )
            for code in np.unique(splits):
                chosen = np.flatnonzero(splits == code)
                folds[chosen] = deal_among(
                    chosen, folds, [1 / options.folds] * options.folds, "fold"
                )
            self._plan.folds = np.zeros(len(self._source), np.int64)
            self._plan.folds[indices] = folds[before:]

    def _estimated_sizes(self) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
        options, indices = self._options, self._indices
        sizes = np.array(self._source.sizes, np.float64) + _RECORD_OVERHEAD
        if not changes_pixels(options) or not len(indices):
            return sizes
        sample = indices[
            np.linspace(0, len(indices) - 1, min(len(indices), _SIZE_SAMPLE)).astype(int)
        ]
        if options.size and options.encode == "raw" and not self._source.holds_arrays:
            pictures = len(self._source.image_keys) or 1
            mean = math.prod(options.size) * (options.channels or 3) * options.depth / 8 * pictures
        else:
            mean = self._survey.mean_stored_size(sample) or sizes[sample].mean()
        is_level = options.size or options.max_side or options.min_side
        estimate = np.full(len(sizes), mean) if is_level else sizes * (mean / sizes[sample].mean())
        given, stored = sizes[indices].sum(), estimate[indices].sum()
        if options.encode == "raw" and stored > max(_WORRYING_GROWTH * given, _WORRYING_SIZE):
            self._plan.warnings.append(
                f"Raw pixels will take about {format_size(stored)}, {stored / given:.0f} times the "
                f"input's {format_size(given)}. Without --encode raw, images stay compressed."
            )
        return estimate

    def _cut_shards(self, manifest: Manifest | None) -> None:
        options, request, sizes = self._options, self._request, self._estimated_sizes()
        present = [self._names[code] for code in np.unique(self._splits[self._indices])]
        if request.file_name and len(present) > 1:
            raise UsageError(
                f"{request.file_name} is one file, which holds one split, but there are {listed(present)}. "
                "Write to a folder, or choose with --only-split, or merge with --as-split."
            )
        if len({name.lower() for name in present}) < len(present):
            raise UsageError(
                f"The splits {listed(present)} differ only in case, as file names must not."
            )
        for split in sorted(
            map(check_split_name, present), key=lambda name: (name != "train", name == "test")
        ):
            indices = self._indices[self._splits[self._indices] == self._code(split)]
            if options.shuffle:
                positions = np.arange(len(indices), dtype=np.int64)
                indices = indices[
                    _native.permute(
                        positions, len(indices), len(indices), _key(split, options.seed)
                    )
                ]
            ends = np.cumsum(sizes[indices])
            count = min(request.shards or math.ceil(ends[-1] / options.shard_size), len(indices))
            first = (
                len(manifest.splits[split].shards) if manifest and split in manifest.splits else 0
            )
            if first + count > MAX_SHARDS and not request.file_name:
                raise UsageError(
                    f"That makes {first + count:,} shards, past the limit of {MAX_SHARDS:,}. Raise --shard-size."
                )
            if request.file_name or request.shards:
                pieces = np.array_split(indices, 1 if request.file_name else count)
            else:
                cuts = np.unique(
                    np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, side="right")
                )
                pieces = [piece for piece in np.split(indices, cuts) if len(piece)]
            for number, piece in enumerate(pieces, first):
                self._plan.shards.append(
                    ShardPlan(split, request.file_name or f"{split}-{number:05}.tfrecord", piece)
                )

    def plan(self, folder: Location, manifest: Manifest | None) -> Plan:
        """`manifest` is that of the dataset in `folder`, when appending to it."""
        self._select()
        if manifest:
            self._pass_over_packed(folder, manifest)
        self._plan.inputs = len(self._indices) + len(self._plan.skipped)
        if self._request.drop_duplicates:
            self._drop_duplicates()
        if len(self._indices) and (self._options.split or self._options.folds):
            self._deal()
        self._cut_shards(manifest)
        return self._plan
