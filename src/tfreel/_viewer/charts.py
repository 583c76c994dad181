"""Histograms and confusion matrices. Each bar and cell has the condition for its records."""

import math
from collections import Counter
from typing import Any

import numpy as np

from tfreel._viewer.columns import Column, Columns, Mask
from tfreel._viewer.expression import spelled

_MOST_CHARTS, _MOST_BARS, _BINS, _MOST_CLASSES = 40, 20, 20, 24
Bar = tuple[str, int, str]  # its text, its count and its condition


def _edges(least: float, most: float, is_whole: bool) -> list[float]:
    """Returns round numbers, of which the last is above `most`."""
    unit = 10.0 ** math.floor(math.log10(most / _BINS - least / _BINS))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= most / _BINS - least / _BINS)
    step = max(step, 1.0) if is_whole else step
    counts = range(math.floor(least / step) - 1, math.floor(most / step) + 3)
    return sorted({float(f"{n * step:.15g}") for n in counts})


def _written(number: float) -> str:
    return repr(number).removesuffix(".0")


def _bins(name: str, numbers: Any) -> list[Bar]:
    edges = _edges(float(numbers.min()), float(numbers.max()), numbers.dtype.kind != "f")
    # They are counted as the conditions will compare them.
    below = [np.count_nonzero(numbers < edge) for edge in edges]
    found = zip(
        map(_written, edges), map(_written, edges[1:]), np.diff(below).tolist(), strict=False
    )
    bars = [(f"{a} to {b}", count, f"{a} <= {name} < {b}") for a, b, count in found]
    used = [place for place, bar in enumerate(bars) if bar[1]]
    return bars[used[0] : used[-1] + 1] if used else []


def _histogram(title: str, column: Column, chosen: Mask) -> dict[str, Any] | None:
    name, is_list = spelled(title), column.owners is not None
    used = column.known & (chosen[column.owners] if is_list else chosen)
    values: Any = column.texts if column.classes or column.numbers is None else column.numbers
    values, is_numeric = values[used], values.dtype != object
    if is_numeric:
        values = values[np.isfinite(values)]
    elif is_list:  # a record counts once for each of its classes
        values = [text for _, text in set(zip(column.owners[used].tolist(), values, strict=True))]  # type: ignore[index]
    few = not is_numeric or len(np.unique(values[:1000])) <= _MOST_BARS
    counts = Counter(values.tolist() if is_numeric else values) if few else Counter()
    if not is_numeric and len(counts) > max(_MOST_BARS, len(values) // 2):
        return None  # such as file names
    has_bins = is_numeric and len(values) and (not few or len(counts) > _MOST_BARS)
    pairs = sorted(counts.items()) if is_numeric else counts.most_common(_MOST_BARS)
    bars: list[Bar] = (
        _bins(name, values)
        if has_bins
        else [
            (
                f"{value:.4g}" if isinstance(value, float) else str(value),
                count,
                f"{value!r} in {name}" if is_list else f"{name} == {value!r}",
            )
            for value, count in pairs
        ]
    )
    missing = 0 if is_list else int(np.count_nonzero(chosen & ~column.known))
    return {
        "name": title,
        "hasBins": bool(has_bins),
        "bars": bars,
        "others": 0 if is_numeric else len(counts) - len(bars),
        "missing": missing and ("missing", missing, f"{name} == None"),
        "mean": float(values.mean(dtype=np.float64)) if has_bins else None,
    }


def _may_be_classes(column: Column, classes: list[str]) -> bool:
    if column.owners is not None or column.numbers is None or column.numbers.dtype == bool:
        return False
    numbers = column.numbers[column.known]
    is_in_range = len(numbers) and 0 <= numbers.min() <= numbers.max() < len(classes)
    return column.classes == classes or bool(
        is_in_range and not column.classes and not (numbers % 1).any()
    )


def _confusion(columns: Columns, pair: list[str], chosen: Mask, classes: list[str]) -> Any:
    used = chosen & columns[pair[0]].known & columns[pair[1]].known
    rows, across = (np.asarray(columns[name].numbers)[used].astype(np.int64) for name in pair)
    is_named = np.maximum(rows, across) < len(classes)
    rows, across = rows[is_named], across[is_named]
    is_wrong = rows != across
    # Of many classes, those with the most mistakes are shown.
    weights = np.bincount(np.r_[rows, across], np.tile(is_wrong + 1e-9, 2), len(classes))
    present = np.count_nonzero(weights)
    shown = np.sort(np.argsort(-weights, kind="stable")[: min(present, _MOST_CLASSES)])
    places = np.full(len(classes), len(shown))
    places[shown], side = np.arange(len(shown)), len(shown) + 1
    counts = np.bincount(places[rows] * side + places[across], minlength=side**2)

    def condition(name: str, number: int) -> str:
        return f"{spelled(name)} == {classes[number] if columns[name].classes else number!r}"

    return {
        "pair": pair,
        "classes": [classes[number] for number in shown],
        "hidden": int(present) - len(shown),
        "counts": counts.reshape(side, side)[:-1, :-1].tolist(),
        "conditions": [[condition(name, number) for number in shown.tolist()] for name in pair],
        "compared": len(rows),
        "wrong": int(is_wrong.sum()),
        "whereWrong": " != ".join(map(spelled, pair)),
    }


def charts(columns: Columns, chosen: Mask, pair: list[str], skipped: set[str]) -> dict[str, Any]:
    """`pair` may name the columns of the matrix. The `skipped` get no histogram."""
    names = [name for name in columns.names if name not in skipped][:_MOST_CHARTS]
    found = dict(zip(names, columns.read(names), strict=True))
    classes = found["label"].classes if "label" in found else None
    choices = [name for name in names if classes and _may_be_classes(found[name], classes)]
    choices.sort(key=lambda name: (name != "label", not found[name].classes))
    has_two = len(choices) > 1 and (found[choices[1]].classes or choices[1] in columns.added)
    matrix = None
    if classes and has_two:
        pair = [name if name in choices else choices[n] for n, name in enumerate(pair)]
        matrix = _confusion(columns, pair, chosen, classes) | {"choices": choices}
    histograms = (_histogram(name, column, chosen) for name, column in found.items())
    return {
        "records": int(chosen.sum()),
        "histograms": list(filter(None, histograms)),
        "matrix": matrix,
    }
