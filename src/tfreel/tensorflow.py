"""The loader as a tf.data.Dataset."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError, import_extra
from tfreel._loading.loader import Loader

__all__ = ["dataset"]

_tf = import_extra("tensorflow", "tensorflow", "tfreel.tensorflow")


def _as_tensor(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values
    if all(isinstance(value, str | bytes) for value in values):
        return np.array(values, object)
    if all(isinstance(value, np.ndarray) for value in values):
        flat = np.concatenate(values)
    elif all(isinstance(v, list) and all(isinstance(s, str | bytes) for s in v) for v in values):
        flat = _tf.constant([string for value in values for string in value], _tf.string)
    else:
        raise UsageError(
            "A field with missing values or nested lists has no tensor. Use fields=[...]."
        )
    return _tf.RaggedTensor.from_row_lengths(flat, [len(value) for value in values])


def _map(function: Any, batch: Any) -> Any:
    if isinstance(batch, tuple):
        return tuple(map(function, batch))
    return {name: function(values) for name, values in batch.items()}


def dataset(data: Dataset | Stream, batch_size: int, **options: Any) -> Any:
    """Takes `tfreel.Loader`'s arguments. Shapes are static, and each pass is the next epoch.

    Fields of varying length come as ragged tensors.
    """
    loader = Loader(data, batch_size, **{"as_tuple": True, **options})
    if isinstance(data, Stream) and data._pipe is not None:
        data = copy.copy(data)  # the shapes are learnt from what is already buffered
        data._pipe = iter(())
    probe = Loader(data, 1, **{"as_tuple": True, **options, **_ONE_RECORD})
    first = next(iter(probe), None)
    if first is None:
        raise UsageError("There are no records to make a tf.data.Dataset from.")
    size = loader._order.size
    is_even = size and size % (batch_size * loader.world_size) == 0
    rows = batch_size if is_even or options.get("last") in ("drop", "pad") else None

    def spec(values: Any) -> Any:
        tensor = _as_tensor(values)
        if isinstance(tensor, np.ndarray):
            dtype = _tf.string if tensor.dtype == object else tensor.dtype
            return _tf.TensorSpec((rows, *tensor.shape[1:]), dtype)
        return _tf.RaggedTensorSpec((rows, None, *tensor.shape[2:]), tensor.dtype, ragged_rank=1)

    def batches() -> Iterator[Any]:
        for batch in loader:
            yield _map(_as_tensor, batch)

    result = _tf.data.Dataset.from_generator(batches, output_signature=_map(spec, first))
    return result.apply(_tf.data.experimental.assert_cardinality(len(loader))) if size else result


_ONE_RECORD = {
    "shuffle": False,
    "sampling": None,
    "rank": 0,
    "world_size": 1,
    "hosts": 1,
    "prefetch": 0,
}
