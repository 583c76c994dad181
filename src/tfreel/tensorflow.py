"""The loader as a tf.data.Dataset."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream, stream_reader
from tfreel._errors import UsageError, import_extra
from tfreel._loading.loader import Loader, TupleViewLoader, options_in
from tfreel._transforms.base import Transform

__all__ = ["dataset"]

_tf = import_extra("tensorflow", "tensorflow", "tfreel.tensorflow")
_FIRST_RECORD_ONLY: dict[str, Any] = {
    "shuffle": False,
    "sampling": None,
    "rank": 0,
    "world_size": 1,
    "hosts": 1,
    "prefetch": 0,
    "processes": 0,
}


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


def _example_batch(data: Dataset | Stream, options: dict[str, Any]) -> Any:
    """A batch of one record, from which the types and shapes are learnt."""
    if isinstance(data, Stream):
        schema = data.schema
        data = Stream(stream_reader(data).for_a_look(), lambda: schema)
    batch = next(iter(TupleViewLoader(data, 1, **(options | _FIRST_RECORD_ONLY))), None)
    if batch is None:
        raise UsageError("There are no records to make a tf.data.Dataset from.")
    return batch


def _static_rows(loader: Loader, last: str, has_buckets: bool) -> int | None:
    """The batch size, if every batch is known to be full."""
    data, step = loader.dataset, loader.batch_size * loader.world_size
    divides_evenly = isinstance(data, Dataset) and len(data) % step == 0 and not has_buckets
    return loader.batch_size if divides_evenly or last != "keep" else None


def dataset(
    data: Dataset | Stream,
    batch_size: int,
    *,
    shuffle: bool | int = False,
    seed: int = 0,
    fields: Sequence[str] | None = None,
    as_tuple: bool = True,
    transform: Sequence[Transform] | None = None,
    channels_first: bool = False,
    one_hot: bool = False,
    last: str = "keep",
    sampling: str | Sequence[float] | np.ndarray[Any, Any] | None = None,
    repeats: int = 1,
    rank: int = 0,
    world_size: int = 1,
    hosts: int = 1,
    on_error: str = "raise",
    reduced_decode: bool = True,
    threads: int | None = None,
    processes: int | None = None,
    prefetch: int | None = None,
    pad_to_multiple: int | None = None,
    buckets: Sequence[tuple[int, int]] | None = None,
    **others: Any,
) -> Any:
    """`tfreel.Loader` as a tf.data.Dataset. Shapes are static, and each pass is the next epoch.

    Fields of varying length come as ragged tensors.

    Args:
        data: What `tfreel.open` or `tfreel.stream` gives.
        batch_size: For one rank.
        shuffle: True permutes all records. A number shuffles the shards, and within such windows.
        seed: Of the order and of every step's draws.
        fields: The keys or roles to deliver; by default all.
        as_tuple: Gives tuples, by default of the image and its label. False gives dicts.
        transform: A list of steps from `tfreel.transforms`, and of functions (sample, rng).
        channels_first: Gives images as NCHW instead of NHWC.
        one_hot: Gives labels as float32 vectors.
        last: What becomes of an epoch's last, short step: "keep", "drop" or "pad".
        sampling: "balanced", or one weight a record, to draw with replacement.
        repeats: Each drawn record fills this many positions in a row, with different draws.
        rank: Which of the `world_size` processes this is.
        world_size: How many processes divide each epoch among them.
        hosts: Keeps each of this many hosts to its own shards.
        on_error: "raise", or "skip" to replace a damaged record.
        reduced_decode: Lets a large JPEG be decoded at a smaller scale.
        threads: By default the CPUs that this process may use, divided among the host's ranks.
        processes: Runs the steps written in Python in this many worker processes.
        prefetch: How many batches are made ahead.
        pad_to_multiple: Pads images and masks, below and to the right, to the batch's largest size
            rounded up to this. The field "_size" holds each one's own height and width.
        buckets: Sizes, as (height, width). Each record goes to the one nearest to its aspect ratio,
            and is resized to cover it and cropped in the middle, before `transform`. A step takes
            one bucket, the same on every rank.
    """
    options = options_in(locals()) | others
    if options.get("device") not in (None, "cpu"):
        raise UsageError("A tf.data.Dataset lives on the host. Leave out device=.")
    loader = TupleViewLoader(data, batch_size, **options)
    rows = _static_rows(loader, last, bool(buckets))
    alone = [{"buckets": [size]} for size in buckets or ()]
    examples = [_example_batch(data, options | bucket) for bucket in alone or [{}]]
    specs = [_map_fields(lambda values: _spec(values, rows), example) for example in examples]
    signature = _tf.nest.map_structure(
        lambda first, *rest: first.most_specific_common_supertype(rest), *specs
    )

    def batches() -> Iterator[Any]:
        for batch in loader:
            yield _map_fields(_as_tensor, batch)

    result = _tf.data.Dataset.from_generator(batches, output_signature=signature)
    if isinstance(data, Stream) or buckets:  # with buckets, epochs may differ in length
        return result
    return result.apply(_tf.data.experimental.assert_cardinality(len(loader)))
