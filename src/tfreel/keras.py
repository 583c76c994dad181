"""The loader for Keras, on any backend."""

from typing import Any

import numpy as np

from tfreel._dataset import dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError, import_extra
from tfreel._loading.loader import TupleViewLoader

__all__ = ["Dataset"]

_PyDataset: Any = import_extra("keras", "keras", "tfreel.keras").utils.PyDataset


class Dataset(_PyDataset):
    """Takes `tfreel.Loader`'s arguments, and gives `model.fit` tuples and a known length.

    With fields=["image", "label", "_valid"], padding and skipped records get a weight of zero.
    `workers` above 1 lets Keras prepare batches ahead.
    """

    def __init__(
        self, data: dataset.Dataset, batch_size: int, *, workers: int = 1, **options: Any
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
        self.loader = TupleViewLoader(data, batch_size, **{"as_tuple": True, **options})

    def __len__(self) -> int:
        return len(self.loader)

    def __getitem__(self, step: int) -> Any:
        batch = self.loader.batch(self.loader.epoch, step)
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

    def on_epoch_end(self) -> None:
        self.loader.set_epoch(self.loader.epoch + 1)
