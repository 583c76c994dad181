"""The loader for Keras, on any backend."""

import random
from collections.abc import Generator, Iterator
from typing import Any, Unpack

import numpy as np

from tfreel._dataset import dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError, import_extra
from tfreel._loading.framework import KerasLoader, LoaderOptions

__all__ = ["Dataset"]

_keras: Any = import_extra("keras", "keras", "tfreel.keras")
_PyDataset: Any = _keras.utils.PyDataset
_Callback: Any = _keras.callbacks.Callback


def _draw_seed() -> int:
    """Keras takes its own default seeds from Python's generator."""
    return random.getrandbits(63)


def _for_keras(batch: Any) -> Any:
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


class _Course(_Callback):
    """The batches of one `fit`, in the loader's own order.

    Keras shuffles the step numbers that it asks for, and reads ahead across its epochs' ends. But
    it trains on every batch that it takes, in turn, so the numbers can be ignored.
    """

    def __init__(self, loader: KerasLoader) -> None:
        super().__init__()
        self._loader, self._is_announced = loader, False
        self.batches: Generator[Any, None, None] | None = None
        self._place = 0, 0  # the loader's epoch and step after the last of Keras's epochs

    def on_train_begin(self, logs: Any = None) -> None:
        spread = _keras.distribution.distribution()
        if (
            getattr(spread, "auto_shard_dataset", False)
            and getattr(spread, "num_data_shards", 1) > 1
        ):
            raise UsageError(
                "Keras divides the steps among its processes, which callback() cannot follow. Give "
                "the distribution auto_shard_dataset=False, and the dataset will divide the data."
            )
        self.batches = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_announced, length = True, len(self._loader)
        if self.batches is None and length:
            if epoch:  # a fit from epoch 0 goes on from where the one before it ended
                steps = self.params.get("steps") or length
                passes, part = divmod(epoch, -(-length // steps))
                self._place = passes, part * steps
            self.batches = self._loader.batches_from(*self._place)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        (passes, step), length = self._place, len(self._loader)
        step += self.params.get("steps") or length
        self._place = (
            (passes, step) if step < length else (passes + 1, 0)
        )  # Keras ends with the data

    def on_train_end(self, logs: Any = None) -> None:
        self.batches = None

    def keras_begins_to_read(self) -> None:
        """Without an epoch of ours, it is for `evaluate` or `predict`, which go by step numbers."""
        if not self._is_announced:
            self.batches = None
        self._is_announced = False


class Dataset(_PyDataset):
    """`tfreel.Loader` for `model.fit`: it gives tuples, and has a known length.

    With last="pad", a third part gives the rows that only fill a batch a weight of zero.

    Args:
        data: What `tfreel.open` gives.
        batch_size: For one rank.
        workers: Above 1, it lets Keras prepare batches ahead.
        seed: By default it follows `keras.utils.set_random_seed`.
        **options: Those of `tfreel.Loader`, apart from `device` and `processes`.
    """

    def __init__(
        self,
        data: dataset.Dataset,
        batch_size: int,
        *,
        workers: int = 1,
        seed: int | None = None,
        **options: Unpack[LoaderOptions],
    ) -> None:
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
        self.loader = KerasLoader(data, batch_size, seed, _draw_seed, **options)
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
        return _for_keras(next(batches) if batches else self.loader.batch(self.loader.epoch, step))

    def __iter__(self) -> Iterator[Any]:
        """For a loop of one's own, in which nothing calls `on_epoch_end`. Keras asks by number."""
        return map(_for_keras, self.loader)

    def on_epoch_begin(self) -> None:
        if self._course:
            self._course.keras_begins_to_read()

    def on_epoch_end(self) -> None:
        self.loader.set_epoch(self.loader.epoch + 1)
