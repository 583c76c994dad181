"""The loader as a tf.data.Dataset."""

from collections.abc import Callable, Iterator
from typing import Any, Unpack

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import DataError, UsageError, import_extra
from tfreel._images.pixels import exactly
from tfreel._loading.framework import KerasLoader, LoaderOptions

__all__ = ["dataset"]

_tf = import_extra("tensorflow", "tensorflow", "tfreel.tensorflow")


def _draw_seed() -> int:
    with _tf.init_scope():
        return int(_tf.random.uniform((), 0, 2**63 - 1, _tf.int64))


def _are_strings(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str | bytes) for value in values)


def _as_tensor(values: Any) -> Any:
    """One field of a batch, as an array or a ragged tensor."""
    if isinstance(values, np.ndarray):
        return values
    if _are_strings(values):
        return np.array(values, object)
    if all(isinstance(row, np.ndarray) for row in values):
        flat = np.concatenate(values)
    elif all(_are_strings(row) for row in values):
        flat = _tf.constant([string for row in values for string in row], _tf.string)
    else:
        raise UsageError(
            "A field with missing values or nested lists has no tensor. Use fields=[...]."
        )
    return _tf.RaggedTensor.from_row_lengths(flat, [len(row) for row in values])


def _spec(values: Any, rows: int | None) -> Any:
    tensor = _as_tensor(values)
    if not isinstance(tensor, np.ndarray):
        return _tf.RaggedTensorSpec((rows, None, *tensor.shape[2:]), tensor.dtype, ragged_rank=1)
    dtype = _tf.string if tensor.dtype == object else tensor.dtype
    return _tf.TensorSpec((rows, *tensor.shape[1:]), dtype)


def _map_fields(function: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, dict):
        return {name: _map_fields(function, values) for name, values in batch.items()}
    is_nested = isinstance(batch, tuple)  # the batch itself, or a field's views
    return tuple(_map_fields(function, part) for part in batch) if is_nested else function(batch)


def _check_fits(spec: Any, values: Any) -> None:
    """TensorFlow would cast them without a word."""
    is_numbered = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    if is_numbered and exactly(values, spec.dtype.as_numpy_dtype) is None:
        raise DataError(
            f"A batch holds {values.dtype} where the first records have {spec.dtype.name}. "
            "If these "
            "are masks, open the data with schema={'mask': tfreel.Mask(dtype='uint16')}."
        )


def _static_rows(loader: KerasLoader, last: str, has_buckets: bool) -> int | None:
    """The batch size, if every batch is known to be full."""
    data, step = loader.dataset, loader.batch_size * loader.world_size
    divides_evenly = isinstance(data, Dataset) and len(data) % step == 0 and not has_buckets
    return loader.batch_size if divides_evenly or last != "keep" else None


def dataset(
    data: Dataset | Stream,
    batch_size: int,
    *,
    seed: int | None = None,
    **options: Unpack[LoaderOptions],
) -> Any:
    """`tfreel.Loader` as a tf.data.Dataset. Shapes are static, and each pass is the next epoch.

    Fields of varying length come as ragged tensors. With last="pad", a third part gives the rows
    that only fill a batch a weight of zero.

    Args:
        data: What `tfreel.open` or `tfreel.stream` gives.
        batch_size: For one rank.
        seed: By default it follows `tf.random.set_seed`.
        **options: Those of `tfreel.Loader`, apart from `device`.
    """
    if options.get("device") not in (None, "cpu"):
        raise UsageError("A tf.data.Dataset lives on the host. Leave out device=.")
    loader, buckets = (
        KerasLoader(data, batch_size, seed, _draw_seed, **options),
        options.get("buckets"),
    )
    rows = _static_rows(loader, options.get("last", "keep"), bool(buckets))
    examples = loader.examples()
    specs = [_map_fields(lambda values: _spec(values, rows), example) for example in examples]
    signature = _tf.nest.map_structure(
        lambda first, *rest: first.most_specific_common_supertype(rest), *specs
    )

    def batches() -> Iterator[Any]:
        for batch in loader:
            tensors = _map_fields(_as_tensor, batch)
            _tf.nest.map_structure(_check_fits, signature, tensors)
            yield tensors

    result = _tf.data.Dataset.from_generator(batches, output_signature=signature)
    if isinstance(data, Stream) or buckets:  # with buckets, epochs may differ in length
        return result
    return result.apply(_tf.data.experimental.assert_cardinality(len(loader)))
