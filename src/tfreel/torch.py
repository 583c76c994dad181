"""The loader for PyTorch."""

from typing import Any

import numpy as np

from tfreel._batching.collate import Batch
from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import import_extra
from tfreel._loading import loader
from tfreel._loading.pipeline import Pipeline

__all__ = ["Loader"]

_torch = import_extra("torch", "torch", "tfreel.torch")
_DATA_LOADER_KEYWORDS = {
    "num_workers": "Leave it out to use every CPU, or set threads=. Python steps take processes=.",
    "drop_last": "Use last='drop'.",
    "pin_memory": "Use device='cuda', which uploads through pinned memory.",
    "prefetch_factor": "Use prefetch=, in batches.",
    "persistent_workers": "Leave it out: built-in steps need no worker processes.",
    "collate_fn": "For MixUp or CutMix, put tfreel.transforms.MixUp or CutMix last in transform=. "
    "Fields of varying length batch as lists by themselves.",
    "sampler": "Use shuffle= or sampling=. The ranks divide the data by themselves.",
    "generator": "Use seed=.",
}


class Loader(loader.Loader):
    """`tfreel.Loader` with PyTorch's habits: tuples of NCHW tensors, and torch.distributed's rank.

    Tensors share the batch's memory. With `device`, batches arrive there, and a final `Normalize`
    runs there too, so that only a quarter of the bytes are uploaded.
    """

    batch_sampler = None  # Lightning expects one wherever it finds a `sampler`

    def __init__(
        self, data: Dataset | Stream, batch_size: int, *, device: Any = None, **options: Any
    ) -> None:
        for keyword, advice in _DATA_LOADER_KEYWORDS.items():
            if keyword in options:
                raise TypeError(f"{keyword} is DataLoader's keyword, not this loader's. {advice}")
        distributed = _torch.distributed
        if (
            "world_size" not in options
            and distributed.is_available()
            and distributed.is_initialized()
        ):
            options = {
                "rank": distributed.get_rank(),
                "world_size": distributed.get_world_size(),
                **options,
            }
        self.device = None if device is None else _torch.device(device)
        super().__init__(data, batch_size, **{"as_tuple": True, "channels_first": True, **options})
        self._upload_stream: Any = None

    @property
    def sampler(self) -> "Loader":
        """Lightning and many training loops call `loader.sampler.set_epoch`."""
        return self

    def _tensor(self, array: Any, is_bfloat16: bool, user: Any) -> Any:
        if array.dtype.kind not in "biufc":
            return array
        try:
            tensor = _torch.from_numpy(array)
        except ValueError:  # a reversed view, from a transform
            tensor = _torch.from_numpy(array.copy())
        if is_bfloat16 and array.dtype == np.uint16:
            tensor = tensor.view(_torch.bfloat16)
        if user is None:
            return tensor if self.device is None else tensor.to(self.device)
        tensor = tensor.pin_memory().to(self.device, non_blocking=True)
        tensor.record_stream(user)  # or its memory could be reused while the model reads it
        return tensor

    def _tensors(self, batch: Batch, pipeline: Pipeline, user: Any) -> Batch:
        halves = pipeline.bfloat16_fields(batch)

        def field(name: str, value: Any) -> Any:
            return loader.map_arrays(lambda array: self._tensor(array, name in halves, user), value)

        return pipeline.map_fields(field, batch)

    def _convert(self, batch: Batch, pipeline: Pipeline) -> Any:
        if self.device is None or self.device.type != "cuda":
            return self._tensors(batch, pipeline, None)
        # On a stream of its own, the upload overlaps the previous step's kernels.
        self._upload_stream = self._upload_stream or _torch.cuda.Stream(self.device)
        user = _torch.cuda.current_stream(self.device)
        with _torch.cuda.stream(self._upload_stream):
            batch = self._tensors(batch, pipeline, user)
        user.wait_stream(self._upload_stream)
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_upload_stream": None}
