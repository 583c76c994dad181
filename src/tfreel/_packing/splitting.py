"""Deals items to splits or folds: stratified, repeatable, and with groups kept whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfreel import _native

Numbers = NDArray[np.int64]


def join_groups(keys: Sequence[NDArray[np.uint64]]) -> Numbers:
    """For each item, the lowest index that a chain of equal keys connects it to."""
    groups = np.arange(len(keys[0]), dtype=np.int64)
    codes = [np.unique(key, return_inverse=True)[1] for key in keys]
    while True:
        before = groups
        for code in codes:
            lowest = np.full(len(groups), len(groups), np.int64)
            np.minimum.at(lowest, code, groups)
            groups = lowest[code]
        groups = groups[groups]
        if np.array_equal(before, groups):
            return groups


def _quota(count: int, deficit: NDArray[np.float64]) -> Numbers:
    """`count` whole items, given to the parts that are owed most."""
    owed = deficit.clip(0) if (deficit > 0).any() else np.ones_like(deficit)
    exact = owed / owed.sum() * count
    quota = np.floor(exact).astype(np.int64)
    quota[np.argsort(quota - exact, kind="stable")[: count - quota.sum()]] += 1
    return quota


def _runs(items: Numbers, keys: Numbers) -> list[Numbers]:
    """`items`, cut wherever their key changes."""
    return np.split(items, np.flatnonzero(np.diff(keys[items])) + 1) if len(items) else []


def deal(
    strata: Numbers, groups: Numbers, fixed: Numbers, shares: Sequence[float], key: int
) -> Numbers:
    """Each item's part. `fixed` is -1, or the part that an item has and its group must join."""
    count, weights = len(strata), np.array(shares)
    part_of_group = np.full(count, -1, np.int64)
    np.maximum.at(part_of_group, groups, fixed)
    parts = np.where(fixed >= 0, fixed, part_of_group[groups])
    sizes = np.bincount(groups, minlength=count)
    luck = _native.hash_counters(key, np.arange(count, dtype=np.int64))
    # What each part is owed of each stratum.
    deficits = np.outer(np.bincount(strata), weights)
    is_counted = (parts >= 0) & (parts < len(weights))
    np.subtract.at(deficits, (strata[is_counted], parts[is_counted]), 1)

    # Groups go first, the largest before the rest, each to the part that is furthest from full.
    grouped = np.flatnonzero((parts < 0) & (sizes[groups] > 1))
    grouped = grouped[np.lexsort((groups[grouped], luck[groups[grouped]], -sizes[groups[grouped]]))]
    overall = deficits.sum(axis=0)
    for members in _runs(grouped, groups):
        owed = deficits[strata[members]]
        need = owed.mean(axis=0) / owed.sum(axis=1).clip(1).mean()
        part = int(np.argmax((need + overall / max(overall.sum(), 1)) / weights))
        parts[members] = part
        np.subtract.at(deficits[:, part], strata[members], 1)
        overall[part] -= len(members)

    # Single items then fill what is still owed.
    single = np.flatnonzero(parts < 0)
    single = single[np.lexsort((luck[single], strata[single]))]
    carried = np.zeros(len(weights))  # so that many small classes still add up to the shares
    for members in _runs(single, strata):
        own = deficits[strata[members[0]]]
        quota = _quota(len(members), own + carried.clip(-0.999, 0.999))
        carried += own - quota
        parts[members] = np.repeat(np.arange(len(weights)), quota)
    return parts


@dataclass
class Pool:
    """The items to deal, after any records that are packed already.

    Those keep their places, and take part only so that their copies and groups follow them.
    """

    strata: Numbers
    groups: Numbers
    splits: Numbers
    folds: Numbers  # -1 where there is none yet
    is_new: NDArray[np.bool_]

    def _deal(self, chosen: Numbers, fixed: Numbers, shares: Sequence[float], key: int) -> Numbers:
        groups = np.unique(self.groups[chosen], return_inverse=True)[1]
        return deal(self.strata[chosen], groups, fixed[chosen], shares, key)

    def divide(self, divided: int, shares: dict[int, float], key: int) -> None:
        """Deals the new items of the split `divided` to the splits in `shares`."""
        targets = np.array(list(shares))
        takes_part = np.where(self.is_new, self.splits == divided, np.isin(self.splits, targets))
        fixed = np.where(self.is_new, -1, (self.splits[:, None] == targets).argmax(axis=1))
        chosen = np.flatnonzero(takes_part)
        self.splits[chosen] = targets[self._deal(chosen, fixed, list(shares.values()), key)]

    def fold(self, count: int, key: int) -> None:
        for split in np.unique(self.splits):
            chosen = np.flatnonzero(self.splits == split)
            self.folds[chosen] = self._deal(chosen, self.folds, [1 / count] * count, key)
