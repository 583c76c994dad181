"""Builds the order that a loader's options ask for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.columns import as_rows
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.labels import Labels, label_key
from tfreel._errors import UsageError
from tfreel._sampling.order import Order


def _balanced_weights(data: Dataset) -> NDArray[np.float64]:
    """Every class is drawn equally often. A record with several counts as its rarest."""
    if not label_key(data.schema):
        raise UsageError(
            "sampling='balanced' needs class labels. Pass one weight a record instead."
        )
    numbers, owners = Labels.read(data)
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
    weights = _balanced_weights(data) if is_balanced else _given_weights(sampling)
    is_usable = np.isfinite(weights).all() and (weights >= 0).all() and weights.any()
    if weights.shape != (len(data),) or not is_usable:
        raise UsageError(f"sampling needs {len(data):,} weights: none negative, and not all zero.")
    totals = np.cumsum(weights / weights.max())
    return totals / totals[-1]


def shard_counts(data: Dataset) -> tuple[Any, Any]:
    """How many of the records each shard has, and their indices shard by shard."""
    rows, starts = reader_of(data).rows, reader_of(data).shards.starts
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
    respects_shards = hosts > 1 or not isinstance(shuffle, bool)
    if sampling is not None:
        if respects_shards:
            raise UsageError("sampling draws from all records, so it takes no window and no hosts.")
        order = order._replace(cumulative_weights=_cumulative_weights(data, sampling))
    if not respects_shards:
        return order
    counts, by_shard = shard_counts(data)
    return order._replace(shard_counts=counts, by_shard=by_shard)
