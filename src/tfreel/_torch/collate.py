"""Takes a batch apart into samples, and lets `default_collate` join them again without a copy."""

from typing import Any

from tfreel._batching.collate import Batch
from tfreel._torch.sending import outgoing
from tfreel._torch.tensors import torch
from tfreel._transforms.adapters import Finished
from tfreel._transforms.stages import ViewList

_collation = torch.utils.data._utils.collate  # noqa: SLF001


class _TupleRow(tuple[Any, ...]):
    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


class _DictRow(dict[str, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


def _parts(column: Any) -> list[Any]:
    if isinstance(column, ViewList):
        return list(map(list, zip(*(_parts(view) for view in column), strict=True)))
    if not isinstance(column, torch.Tensor):
        return [part.value if isinstance(part, Finished) else part for part in column]
    # A class is a Python number, as ImageFolder's is. A float would be collated as a double.
    is_number = column.ndim == 1 and column.dtype in (torch.int64, torch.bool)
    return column.tolist() if is_number else list(column.unbind())


def rows_of(batch: Batch) -> list[Any]:
    columns = batch.values() if isinstance(batch, dict) else batch
    rows = zip(*(_parts(column) for column in columns), strict=True)
    if isinstance(batch, dict):
        return [_DictRow(zip(batch, row, strict=True)) for row in rows]
    return list(map(_TupleRow, rows))


def _whole(values: list[Any]) -> Any:
    """Returns the tensor whose rows these are, in their order, if there is one."""
    whole = getattr(values[0], "_base", None)
    if whole is None or whole.shape[:1] != (len(values),):
        return None
    pairs = zip(values, whole.unbind(), strict=True)
    is_same = all(
        getattr(value, "_base", None) is whole and value.is_set_to(row) for value, row in pairs
    )
    return outgoing(whole) if is_same else None


def _collated(rows: list[Any], *, collate_fn_map: Any) -> Any:
    def column(key: Any) -> Any:
        whole = _whole(values := [row[key] for row in rows])
        return _collation.collate(values, collate_fn_map=collate_fn_map) if whole is None else whole

    if isinstance(rows[0], dict):
        return {key: column(key) for key in rows[0]}
    return [column(number) for number in range(len(rows[0]))]


# This is how PyTorch's manual extends `default_collate` to a type of one's own.
_collation.default_collate_fn_map.update({_TupleRow: _collated, _DictRow: _collated})
