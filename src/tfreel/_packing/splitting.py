"""Deals items to splits or folds: stratified, repeatable, and with groups kept whole."""

from collections.abc import Sequence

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

    grouped = np.flatnonzero((parts < 0) & (sizes[groups] > 1))
    grouped = grouped[np.lexsort((groups[grouped], luck[groups[grouped]], -sizes[groups[grouped]]))]
    overall = deficits.sum(axis=0)
    for members in (
        np.split(grouped, np.flatnonzero(np.diff(groups[grouped])) + 1) if len(grouped) else ()
    ):
        # The part that is furthest from full, for its size.
        need = (
            deficits[strata[members]].mean(axis=0)
            / deficits[strata[members]].sum(axis=1).clip(1).mean()
        )
        part = int(np.argmax((need + overall / max(overall.sum(), 1)) / weights))
        parts[members] = part
        np.subtract.at(deficits, (strata[members], part), 1)
        overall[part] -= len(members)

    single = np.flatnonzero(parts < 0)
    single = single[np.lexsort((luck[single], strata[single]))]
    carried = np.zeros(len(weights))  # so that many small classes still add up to the shares
    for members in (
        np.split(single, np.flatnonzero(np.diff(strata[single])) + 1) if len(single) else ()
    ):
        own = deficits[strata[members[0]]]
        quota = _quota(len(members), own + carried.clip(-0.999, 0.999))
        carried += own - quota
        parts[members] = np.repeat(np.arange(len(weights)), quota)
    return parts
