"""Fixes every item's split, fold, position and shard before anything is converted."""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.manifest import Manifest
from tfreel._errors import Skip, UsageError
from tfreel._images.similar import are_alike, content_hash
from tfreel._packing import sharding
from tfreel._packing.class_choice import BoolArray
from tfreel._packing.config import PackConfig, check_split_name
from tfreel._packing.exclusions import last_part
from tfreel._packing.history import History
from tfreel._packing.splitting import Numbers, Pool, join_groups
from tfreel._packing.survey import Existing, Survey, largest_source_id, value_hash
from tfreel._packing.tiles import in_cutting_order
from tfreel._sources.log import Log
from tfreel._storage import Location
from tfreel._text import count_of, listed, suggestion

DUPLICATE = "duplicate"
_PATIENTS = re.compile(
    r"(patient|subject|participant|study|case|lesion|video)[-_ ]?(id|uid|no|number|name)?", re.I
)
_COLUMNS = _NAME, _PICTURE, _LABEL, _GROUP = range(4)  # of the hashes that appending compares


def _shown(label: object) -> str:
    return listed(label) if isinstance(label, list) else str(label)


class ShardPlan(NamedTuple):
    split: str
    name: str
    indices: Numbers


@dataclass
class Plan:
    shards: list[ShardPlan] = field(default_factory=list)
    folds: Numbers | None = None  # by item
    skipped: list[Skip] = field(default_factory=list)
    inputs: int = 0  # with those that are already packed
    first_serial: int = 1  # of the ids that images with boxes are given
    history: History = field(default_factory=History)
    warnings: list[str] = field(default_factory=list)

    def digest(self) -> str:
        digest = hashlib.blake2b(b"" if self.folds is None else self.folds.tobytes())
        for shard in self.shards:
            digest.update(shard.name.encode() + shard.indices.tobytes())
        return digest.hexdigest()


class Planner:
    """Narrows `_indices` to the items to write, and moves them between splits."""

    def __init__(self, survey: Survey, config: PackConfig, file_name: str | None, log: Log) -> None:
        """`file_name` is the destination's, if that is one file."""
        options = config.records
        self._survey, self._source, self._log = survey, survey.source, log
        summary = self._source.summary
        self._options, self._request = options, config.selection
        self._shard_count, self._file_name = config.run.shards, file_name
        self._is_dealt = bool(options.split or options.folds)
        self._reading = config.source
        is_off = options.group_by == "none" and "none" not in self._source.parts[0].schema
        self._group_by = None if is_off else options.group_by
        self._plan = Plan()
        self._names: list[str] = []  # of the splits, by their codes
        codes = np.array([self._code(name or "train") for name in summary.splits], np.int64)
        self._splits = codes[np.array(summary.split_codes, np.int64)]  # by item
        self._indices: Numbers = np.arange(len(self._source), dtype=np.int64)
        # When appending:
        self._existing: Existing | None = None
        self._hashes = np.zeros((0, len(_COLUMNS)), np.uint64)  # by item, as it would be stored
        self._packed: Numbers = np.zeros(0, np.int64)

    def plan(
        self,
        folder: Location,
        manifest: Manifest | None,
        left_out: BoolArray,
        excluded: list[int],
        history: History,
    ) -> Plan:
        """`manifest` is that of the dataset in `folder`, when appending to it."""
        self._indices, self._plan.history = self._indices[~left_out], history
        if excluded:
            self._exclude(excluded)
        if not len(self._indices) and not manifest:
            raise UsageError(
                "--exclude and --keep-classes leave no image, so there is nothing to write."
            )
        self._pass_over(History.of(manifest).removed)
        self._select()
        self._plan.inputs = len(self._indices) + len(self._plan.skipped)
        if self._group_by:
            self._check_group_column(self._group_by)
        elif self._is_dealt and not (self._options.group_by or manifest):
            self._check_no_patients()
        if manifest:
            self._pass_over_packed(folder, manifest)
            self._plan.first_serial = largest_source_id(folder) + 1
        if (self._request.drop_duplicates or History.of(manifest).drops_duplicates) and len(
            self._indices
        ):
            self._drop_duplicates()
        self._pass_over(History.of(manifest).copies)  # whose originals need not be in this source
        if self._is_dealt and len(self._indices):
            self._deal()
        self._cut_shards(manifest)
        return self._plan

    def _code(self, split: str) -> int:
        if split not in self._names:
            self._names.append(split)
        return self._names.index(split)

    def _key(self, purpose: str) -> int:
        return content_hash(f"{purpose} {self._options.seed}".encode())

    def _present_splits(self) -> list[str]:
        return [self._names[code] for code in np.unique(self._splits[self._indices])]

    def _remove(self, removed: Numbers) -> list[tuple[str, str]]:
        """Returns what a later append will know these items by."""
        self._indices = np.setdiff1d(self._indices, removed)
        names = (last_part(self._source.item(index).name) for index in removed.tolist())
        marks = zip(names, self._survey.thumbnails(removed), strict=True)
        return [(name, thumbnail) for name, thumbnail in marks if thumbnail]

    def _exclude(self, named: list[int]) -> None:
        excluded = np.intersect1d(self._indices, named)
        self._log.passed_over["images that --exclude lists"] += len(excluded)
        self._plan.history = self._plan.history.then(
            History(removed=self._remove(excluded.astype(np.int64)))
        )

    def _pass_over(self, marks: list[tuple[str, str]]) -> None:
        if not marks:
            return
        thumbnails = defaultdict(list)
        for name, thumbnail in marks:
            thumbnails[name].append(bytes.fromhex(thumbnail))
        names = ((i, last_part(self._source.item(i).name)) for i in self._indices.tolist())
        suspects = {index: thumbnails[name] for index, name in names if name in thumbnails}
        found = zip(
            suspects, self._survey.thumbnails(np.array(list(suspects), np.int64)), strict=True
        )
        removed = [
            i
            for i, own in found
            if own and any(are_alike(bytes.fromhex(own), t) for t in suspects[i])
        ]
        self._log.passed_over["images that an earlier pack has removed"] += len(removed)
        self._indices = np.setdiff1d(self._indices, np.array(removed, np.int64))

    def _select(self) -> None:
        only, source = self._request.only_split, self._source
        if only is not None:
            if only not in self._names:
                raise UsageError(f"The source has no split {only!r}. It has {listed(self._names)}.")
            is_own = self._splits[self._indices] == self._code(only)
            self._log.passed_over["images of other splits"] += int((~is_own).sum())
            self._indices = self._indices[is_own]
        self._plan.skipped = [
            skip for split, skip in self._log.skipped if only in (None, split or "train")
        ]
        # A dataset that was opened as one is one, where it is divided or written to one file.
        is_one = source.is_one_dataset and (self._options.split or self._file_name)
        if self._request.as_split:
            self._splits[:] = self._code(self._request.as_split)
        elif self._request.resplit or (is_one and len(self._present_splits()) > 1):
            self._splits[:] = self._code("train")

    def _check_group_column(self, key: str) -> None:
        known = [name for name in self._source.parts[0].schema if not name.startswith("\0")]
        if key not in known:
            raise UsageError(
                f"--group-by: there is no column {key!r}.{suggestion(key, known)} "
                f"There are: {listed(known) or 'none'}."
            )

    def _stored_group_key(self) -> str | None:
        return self._group_by and self._survey.recipe.key_for(self._group_by)

    def _check_no_patients(self) -> None:
        """A model that has trained on a patient's other images is not tested by the rest."""
        for key in filter(_PATIENTS.fullmatch, self._source.parts[0].schema):
            stored = self._survey.recipe.key_for(key)
            if (
                1
                < len(np.unique(self._survey.stored_hashes(self._indices, (stored,))))
                < len(self._indices)
            ):
                raise self._reading.two_readings(
                    f"Rows share their {key!r}, and would be dealt to different splits or folds.",
                    {
                        "To keep them together": {"group_by": key},
                        "To deal them one by one": {"group_by": "none"},
                    },
                )

    def _pass_over_packed(self, folder: Location, manifest: Manifest) -> None:
        """An item is there already if a record has its name and its picture."""
        schema, suspects = manifest.schema, self._indices
        if "image" not in schema.roles:
            raise UsageError(
                f"{folder} holds no images, so --append cannot tell which records are new. "
                "Merge the two into a new folder: tfreel pack OLD NEW DEST."
            )
        label_key = schema.roles.get("label") or schema.class_key
        keys = schema.name_key, schema.roles["image"], label_key, self._stored_group_key()
        self._existing = old = Existing.read(folder, keys)
        # Hashing needs a conversion, which a new name spares unless the item has to be dealt.
        if schema.name_key and not self._is_dealt:
            hashes = self._survey.stored_hashes(suspects, (schema.name_key,))[:, 0]
            suspects = suspects[np.isin(hashes, old.hashes[:, _NAME])]
        self._hashes = np.zeros((len(self._source), len(_COLUMNS)), np.uint64)
        self._hashes[suspects] = self._survey.stored_hashes(suspects, keys)
        own, known = (h[:, _NAME] ^ h[:, _PICTURE] for h in (self._hashes[suspects], old.hashes))
        self._packed = suspects[np.isin(own, known)]
        self._log.passed_over["files that are already packed"] += len(self._packed)
        self._indices = np.setdiff1d(self._indices, self._packed)
        is_same = np.isin(own ^ self._hashes[suspects, _LABEL], known ^ old.hashes[:, _LABEL])
        if len(relabelled := np.setdiff1d(self._packed, suspects[is_same])):
            self._plan.warnings.append(
                f"{count_of(len(relabelled), 'file')} already packed, such as "
                f"{self._source.item(int(relabelled[0])).name}, had other labels then. --append "
                "keeps those. To change them, pack again with --overwrite."
            )

    def _drop_duplicates(self) -> None:
        """The copy kept is one already packed, or else one outside training: a test set stays."""
        new, known = self._indices, len(self._packed)
        ranks = np.concatenate([np.full(known, -1), self._splits[new] == self._code("train")])
        indices = np.concatenate([self._packed, new])
        best = indices[self._survey.best_copies(indices, ranks)][known:]
        is_copy, conflicts, renamed = best != new, [], self._source.classes.renamed or {}
        for index, first in zip(new[is_copy].tolist(), best[is_copy].tolist(), strict=True):
            copy, kept = self._source.item(index), self._source.item(first)
            labels = [
                sorted(renamed.get(n) or n for n in i.classes) or i.label for i in (copy, kept)
            ]
            conflict = f", which is labelled {_shown(labels[1])}" if labels[0] != labels[1] else ""
            conflicts += [f"{copy.name} and {kept.name}"] * bool(conflict)
            self._plan.skipped.append(Skip(copy.name, f"{DUPLICATE}: of {kept.name}{conflict}"))
        if conflicts:
            self._plan.warnings.append(
                f"{count_of(len(conflicts), 'dropped copy', 'dropped copies')} had other labels "
                f"than the one that is kept, such as {conflicts[0]}. Check which is right."
            )
        self._plan.history = self._plan.history.then(History(copies=self._remove(new[is_copy])))

    def _groups(self) -> Numbers:
        """What must stay together: copies of a picture, and equal values in --group-by's column."""
        column, tiling = self._group_by, self._source.tiling
        # The tiles of a scene stay together, and blank tiles must not tie all scenes to each other.
        scenes = (tiling.scenes[self._indices] if tiling else self._indices).astype(np.uint64)
        copies = scenes
        if not tiling:
            copies = self._survey.best_copies(self._indices, np.zeros_like(self._indices)).astype(
                np.uint64
            )
        keys = []
        if self._existing:
            old = np.arange(len(self._existing.hashes), dtype=np.uint64)
            keys.append(np.concatenate([old, copies + np.uint64(len(old))]))
            hashes = np.concatenate([self._existing.hashes, self._hashes[self._indices]])
            pictures, values = hashes[:, _PICTURE], hashes[:, _GROUP]
            if tiling:
                pictures = np.concatenate([pictures[: len(self._existing.hashes)], scenes])
        else:
            pictures = copies
            values = pictures
            if column:
                values = self._survey.stored_hashes(self._indices, (self._stored_group_key(),))[
                    :, 0
                ]
        if not column:
            return join_groups([pictures, *keys])
        # Items with no value in the column are not one group.
        is_blank = np.isin(values, np.array([value_hash(None), value_hash([b""])], np.uint64))
        values = np.where(is_blank, np.arange(len(values), dtype=np.uint64), values)
        return join_groups([pictures, values, *keys])

    def _pool(self) -> Pool:
        old, indices = self._existing, self._indices
        splits = folds = np.zeros(0, np.int64)
        if old:
            splits = np.array([self._code(name) for name in old.split_names])[old.splits]
            folds = old.folds
        # The old records are a stratum of their own, so the new items get the shares exactly.
        strata = np.array(self._source.summary.stratum_codes, np.int64)[indices] + 1
        return Pool(
            strata=np.concatenate([np.zeros_like(splits), strata]),
            groups=self._groups(),
            splits=np.concatenate([splits, self._splits[indices]]),
            folds=np.concatenate([folds, np.full_like(indices, -1)]),
            is_new=np.arange(len(splits) + len(indices)) >= len(splits),
        )

    def _split_to_divide(self, shares: dict[str, float]) -> str:
        present = set(self._present_splits())
        if self._existing:
            return "train"
        if len(present) == 1:
            return present.pop()
        if "train" not in present or (present - {"train"}) & set(shares):
            raise UsageError(
                f"The source has its own splits: {listed(sorted(present))}. "
                "Pool them with --resplit, or choose the one to divide with --only-split."
            )
        return "train"

    def _deal(self) -> None:
        shares, folds, pool = self._options.split, self._options.folds, self._pool()
        empty = []
        if shares and not (self._existing and self._request.as_split):
            divided = self._code(self._split_to_divide(shares))
            by_code = {self._code(name): share for name, share in shares.items()}
            pool.divide(divided, by_code, self._key("split"))
            self._splits[self._indices] = pool.splits[pool.is_new]
            empty += [name for name in shares if self._code(name) not in pool.splits]
        if folds:
            pool.fold(folds, self._key("fold"))
            self._plan.folds = np.zeros(len(self._source), np.int64)
            self._plan.folds[self._indices] = pool.folds[pool.is_new]
            empty += [f"fold {n}" for n in np.setdiff1d(np.arange(folds), pool.folds)]
        if empty and not self._existing:
            raise UsageError(f"There are too few images or groups to give any to {listed(empty)}.")

    def _splits_to_write(self) -> list[str]:
        present, file_name = self._present_splits(), self._file_name
        if file_name and len(present) > 1:
            raise UsageError(
                f"{file_name} is one file, which holds one split, but there are {listed(present)}. "
                "Write to a folder, or choose with --only-split, or merge with --as-split."
            )
        return sorted(map(check_split_name, present), key=lambda s: (s != "train", s == "test"))

    def _cut_shards(self, manifest: Manifest | None) -> None:
        options, splits = self._options, self._splits_to_write()
        existing = {name: len(s.shards) for name, s in manifest.splits.items()} if manifest else {}
        if len({name.lower() for name in (*splits, *existing)}) < len(
            names := {*splits, *existing}
        ):
            raise UsageError(
                f"The splits {listed(sorted(names))} differ only in case, as file names must not."
            )
        sizes = sharding.stored_sizes(self._survey, options, self._indices)
        given = sharding.given_sizes(self._survey)[self._indices].sum()
        warning = sharding.raw_size_warning(given, sizes[self._indices].sum())
        if warning and options.encode == "raw":
            self._plan.warnings.append(warning)
        for split in splits:
            indices = self._indices[self._splits[self._indices] == self._code(split)]
            if options.shuffle:
                count = len(indices)
                positions = np.arange(count, dtype=np.int64)
                indices = indices[_native.permute(positions, count, count, self._key(split))]
                if self._source.tiling:
                    indices = in_cutting_order(indices, self._source.tiling)
            if self._file_name:
                self._plan.shards.append(ShardPlan(split, self._file_name, indices))
                continue
            first = existing.get(split, 0)
            pieces = sharding.cut(indices, sizes, options.shard_size, self._shard_count, first)
            for number, piece in enumerate(pieces, first):
                self._plan.shards.append(ShardPlan(split, f"{split}-{number:05}.tfrecord", piece))
