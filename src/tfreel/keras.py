"""The loader for Keras, on any backend."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from tfreel._dataset import dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError, import_extra
from tfreel._loading.loader import TupleViewLoader, options_in
from tfreel._transforms.base import Transform

__all__ = ["Dataset"]

_keras: Any = import_extra("keras", "keras", "tfreel.keras")
_PyDataset: Any = _keras.utils.PyDataset
_Callback: Any = _keras.callbacks.Callback


class _Course(_Callback):
    """The batches of one `fit`, in the loader's own order.

    Keras shuffles the step numbers that it asks for, and reads ahead across its epochs' ends. But
    it trains on every batch that it takes, in turn, so the numbers can be ignored.
    """

    def __init__(self, loader: TupleViewLoader) -> None:
        super().__init__()
        self._loader, self._is_announced = loader, False
        self.batches: Generator[Any, None, None] | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        spread = _keras.distribution.distribution()
        if (
            getattr(spread, "auto_shard_dataset", False)
            and getattr(spread, "num_data_shards", 1) > 1
        ):
            raise UsageError(
                "Keras divides the steps among its processes, which callback() cannot follow. Give "
                "the distribution auto_shard_dataset=False, and the dataset rank= and world_size=."
            )
        self.batches = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_announced, length = True, len(self._loader)
        if self.batches is None and length:
            steps = self.params.get("steps") or length
            passes, part = divmod(epoch, -(-length // steps))  # Keras ends an epoch with the data
            self.batches = self._loader.batches_from(passes, part * steps)

    def on_train_end(self, logs: Any = None) -> None:
        self.batches = None

    def keras_begins_to_read(self) -> None:
        """Without an epoch of ours, it is for `evaluate` or `predict`, which go by step numbers."""
        if not self._is_announced:
            self.batches = None
        self._is_announced = False


class Dataset(_PyDataset):
    """`tfreel.Loader` for `model.fit`: it gives tuples, and has a known length.

    With fields=["image", "label", "_valid"], padding and skipped records get a weight of zero.

    Args:
        data: What `tfreel.open` gives.
        batch_size: For one rank.
        workers: Above 1, it lets Keras prepare batches ahead.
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
        prefetch: How many batches are made ahead.
        pad_to_multiple: Pads images and masks, below and to the right, to the batch's largest size
            rounded up to this. The field "_size" holds each one's own height and width.
        buckets: Sizes, as (height, width). Each record goes to the one nearest to its aspect ratio,
            and is resized to cover it and cropped in the middle, before `transform`. A step takes
            one bucket, the same on every rank.
    """

    def __init__(
        self,
        data: dataset.Dataset,
        batch_size: int,
        *,
        workers: int = 1,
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
        prefetch: int | None = None,
        pad_to_multiple: int | None = None,
        buckets: Sequence[tuple[int, int]] | None = None,
        **others: Any,
    ) -> None:
        options = options_in(locals()) | others
        super().__init__(workers=workers)
        if options.get("processes"):
            raise UsageError(
                "Keras asks for one batch at a time, so processes= has no pass to serve. Give "
                "model.fit tfreel.tensorflow.dataset(...), or tfreel.Loader(...).repeat()."
            )
        if options.get("device") not in (None, "cpu"):
            raise UsageError("Keras moves each batch to its device by itself. Leave out device=.")
        if isinstance(data, Stream):
            raise UsageError("A stream has no random access, which Keras needs. Use tfreel.open.")
        self.loader = TupleViewLoader(data, batch_size, **options)
        self._course: _Course | None = None

    def callback(self) -> Any:
        """For `fit(callbacks=[...])`: tells the dataset which epoch `fit` is in.

        With it, `initial_epoch`, `steps_per_epoch` and `BackupAndRestore` get the right batches.
        They come in the loader's order and are made ahead by its threads, so `workers` becomes 1.
        """
        self.workers = 1
        self._course = self._course or _Course(self.loader)
        return self._course

    def __len__(self) -> int:
        return len(self.loader)

    def __getitem__(self, step: int) -> Any:
        batches = self._course and self._course.batches
        batch = next(batches) if batches else self.loader.batch(self.loader.epoch, step)
        values = batch if isinstance(batch, tuple) else batch.values()
        arrays = (part[0] if isinstance(part, tuple) else part for part in values)
        if not all(isinstance(value, np.ndarray) for value in arrays):
            raise UsageError(
                "Keras takes only arrays. Choose numeric fields with fields=[...], "
                "and pad boxes with tfreel.transforms.PadBoxes."
            )
        if isinstance(batch, tuple):
            return tuple(
                p.astype(np.float32) if getattr(p, "dtype", None) == np.bool_ else p for p in batch
            )
        return batch

    def on_epoch_begin(self) -> None:
        if self._course:
            self._course.keras_begins_to_read()

    def on_epoch_end(self) -> None:
        self.loader.set_epoch(self.loader.epoch + 1)
