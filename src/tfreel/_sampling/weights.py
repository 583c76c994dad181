"""Builds the order that a loader's options ask for."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.columns import as_rows
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.labels import Labels, label_key
from tfreel._dataset.shards import Rows
from tfreel._errors import UsageError
from tfreel._sampling.order import Order

_ROUNDS = 12
_LEAST_FACTOR = 0.1  # of the mean weight, so that every photo is still seen


def _repeat_factors(owners: Rows, classes: Rows, size: int) -> NDArray[np.float64]:
    """For boxes. A photo of a rare class mostly shows common ones too, so one weight a class fails.

    Each round moves the draws towards the photos whose boxes are of classes that are still scarce.
    """
    boxes = np.bincount(owners, minlength=size)
    weights, has_boxes = np.ones(size), boxes > 0
    for _ in range(_ROUNDS):
        drawn = np.bincount(classes, weights[owners])
        scarcity = np.bincount(owners, (drawn.mean() / drawn)[classes], size)
        weights[has_boxes] *= scarcity[has_boxes] / boxes[has_boxes]
        weights[has_boxes] = (weights[has_boxes] / weights[has_boxes].mean()).clip(_LEAST_FACTOR)
    return weights


def balanced_weights(data: Dataset, labels: Labels) -> NDArray[np.float64]:
    """Every class is drawn equally often. A record with several labels counts as its rarest."""
    numbers, owners = labels
    if data.schema.class_key == data.schema.roles.get("box_labels") and (numbers >= 0).any():
        classes = np.unique(numbers[numbers >= 0], return_inverse=True)[1]
        return _repeat_factors(owners[numbers >= 0], classes, len(data))
    _, classes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    weights = np.zeros(len(data))
    np.maximum.at(weights, owners, (numbers >= 0) / counts[classes])
    return weights


def _given_weights(sampling: Any) -> NDArray[np.float64]:
    try:
        return np.asarray(sampling, np.float64)
    except (TypeError, ValueError):
        raise UsageError(
            f"sampling is 'balanced' or one weight a record, not {sampling!r:.60}."
        ) from None


def _cumulative_weights(data: Dataset, sampling: Any) -> NDArray[np.float64]:
    is_balanced = isinstance(sampling, str) and sampling == "balanced"
    if is_balanced and not label_key(data.schema):
        raise UsageError(
            "sampling='balanced' needs class labels. Pass one weight a record instead."
        )
    weights = balanced_weights(data, Labels.read(data)) if is_balanced else _given_weights(sampling)
    is_usable = np.isfinite(weights).all() and (weights >= 0).all() and weights.any()
    if weights.shape != (len(data),) or not is_usable:
        raise UsageError(f"sampling needs {len(data):,} weights: none negative, and not all zero.")
    totals = np.cumsum(weights / weights.max())
    return totals / totals[-1]


def shard_counts(data: Dataset) -> tuple[Any, Any]:
    """How many of the records each shard has, and their indices shard by shard."""
    rows, starts = reader_of(data).pool, reader_of(data).shards.starts
    if isinstance(rows, range) and rows.step > 0:
        return np.diff(np.clip(-((rows.start - starts) // rows.step), 0, len(rows))), None
    by_shard = np.argsort(as_rows(rows), kind="stable")
    return np.diff(np.searchsorted(as_rows(rows)[by_shard], starts)), by_shard


def make_order(
    data: Dataset, shuffle: bool | int, sampling: Any, hosts: int, repeats: int
) -> Order:
    order = Order(len(data), shuffle, hosts=hosts, repeats=repeats)
    if not len(data):
        return order
    if mixture := reader_of(data).mixture:
        if sampling is not None or hosts > 1:
            raise UsageError(
                "A mixture draws by its own weights, so it takes no sampling or hosts."
            )
        pool, spans = (
            Dataset(reader_of(data).unmixed()),
            itertools.pairwise(mixture.starts.tolist()),
        )
        sources = (make_order(pool[a:b], shuffle or True, None, 1, 1) for a, b in spans)
        return order._replace(shuffle=shuffle or True, mixture=mixture, sources=tuple(sources))
    respects_shards = hosts > 1 or not isinstance(shuffle, bool)
    if sampling is not None:
        if respects_shards:
            raise UsageError("sampling draws from all records, so it takes no window and no hosts.")
        order = order._replace(cumulative_weights=_cumulative_weights(data, sampling))
    if not respects_shards:
        return order
    counts, by_shard = shard_counts(data)
    # Loose files have no order in which they are cheaper to read, so each is a shard of its own.
    is_loose = [file.is_loose and shuffle is not False for file in reader_of(data).shards.files]
    counts = np.repeat(np.where(is_loose, 1, counts), np.where(is_loose, counts, 1))
    return order._replace(shard_counts=counts, by_shard=by_shard)
