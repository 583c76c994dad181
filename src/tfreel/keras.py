"""The loader for Keras, on any backend."""

from typing import Any

import numpy as np

from tfreel._dataset import dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError, import_extra
from tfreel._loading.loader import Loader

__all__ = ["Dataset"]

_PyDataset: Any = import_extra("keras", "keras", "tfreel.keras").utils.PyDataset


def _for_keras(part: Any) -> Any:
    if isinstance(part, list):
        return tuple(part)  # views are a model's several inputs
    return part.astype(np.float32) if part.dtype == bool else part


class Dataset(_PyDataset):
    """Takes `tfreel.Loader`'s arguments, and gives `model.fit` tuples and a known length.

    With fields=["image", "label", "_valid"], padding and skipped records get a weight of zero.
    `workers` above 1 lets Keras prepare batches ahead.
    """

    def __init__(
        self, data: dataset.Dataset, batch_size: int, *, workers: int = 1, **options: Any
    ) -> None:
        super().__init__(workers=workers)
        if isinstance(data, Stream):
            raise UsageError("A stream has no random access, which Keras needs. Use tfreel.open.")
        self.loader = Loader(data, batch_size, **{"as_tuple": True, **options})

    def __len__(self) -> int:
        return len(self.loader)

    def __getitem__(self, step: int) -> Any:
        batch = self.loader.batch(self.loader.epoch, step)
        values = batch if isinstance(batch, tuple) else batch.values()
        names = self.loader._pipeline.selection.names or batch
        views = self.loader._pipeline.view_fields(names)
        arrays = (v[0] if name in views else v for name, v in zip(names, values, strict=True))
        if not all(isinstance(value, np.ndarray) for value in arrays):
            raise UsageError(
                "Keras takes only arrays. Choose numeric fields with fields=[...], "
                "and pad boxes with tfreel.transforms.PadBoxes."
            )
        if isinstance(batch, tuple):
            return tuple(map(_for_keras, batch))
        return {k: tuple(v) if isinstance(v, list) else v for k, v in batch.items()}

    def on_epoch_end(self) -> None:
        self.loader.set_epoch(self.loader.epoch + 1)
