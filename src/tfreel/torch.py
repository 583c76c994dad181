"""The loader for PyTorch."""

from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import import_extra
from tfreel._loading import loader
from tfreel._loading.pipeline import as_list
from tfreel.transforms import Normalize

__all__ = ["Loader"]

_torch = import_extra("torch", "torch", "tfreel.torch")
_DATA_LOADER_KEYWORDS = {
    "num_workers": "Leave it out to use every CPU, or set threads=.",
    "drop_last": "Use last='drop'.",
    "pin_memory": "Use device='cuda', which uploads through pinned memory.",
    "prefetch_factor": "Use prefetch=, in batches.",
    "persistent_workers": "Leave it out: there are no worker processes.",
    "collate_fn": "Leave it out: fields of varying length batch as lists.",
    "sampler": "Use shuffle= or sampling=. The ranks divide the data by themselves.",
    "generator": "Use seed=.",
}


def _is_uint16(tensor: Any) -> bool:
    return bool(tensor.element_size() == 2 and not tensor.dtype.is_signed)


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
        steps = as_list(options.pop("transform", None))
        is_deferred = self.device and steps and isinstance(steps[-1], Normalize)
        self._normalize: Normalize | None = steps.pop() if is_deferred else None
        options = {"as_tuple": True, "channels_first": True, **options}
        super().__init__(data, batch_size, transform=steps, **options)
        if self._normalize:
            self._selection.check_has_pictures()
        self._upload_stream: Any = None

    @property
    def sampler(self) -> "Loader":
        """Lightning and many training loops call `loader.sampler.set_epoch`."""
        return self

    def _normalized(self, images: Any) -> Any:
        assert self._normalize is not None
        shape = (-1, 1, 1) if self._options.channels_first else (-1,)
        self._normalize._levels(images.shape[-3 if self._options.channels_first else -1])  # checks
        mean, std = (
            _torch.tensor(values, dtype=_torch.float32, device=images.device).reshape(shape)
            for values in (self._normalize.mean, self._normalize.std)
        )
        white = 1 if images.is_floating_point() else 65535 if _is_uint16(images) else 255
        return (images.float() / white - mean) / std

    def _tensors(self, value: Any, name: str, user: Any) -> Any:
        if isinstance(value, list):
            return [self._tensors(item, name, user) for item in value]
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
            return value
        try:
            tensor = _torch.from_numpy(value)
        except ValueError:  # a reversed view, from a transform
            tensor = _torch.from_numpy(value.copy())
        if self.device is None:
            return tensor
        if user is None:
            tensor = tensor.to(self.device)
        else:
            tensor = tensor.pin_memory().to(self.device, non_blocking=True)
        if (
            self._normalize
            and self.dataset.schema.roles.get(name, name) in self._selection.spatial.images
        ):
            tensor = self._normalized(tensor)
        if user is not None:
            tensor.record_stream(user)  # or its memory could be reused while the model reads it
        return tensor

    def _convert_all(self, batch: Any, user: Any) -> Any:
        names = self._selection.names or batch
        values = batch if isinstance(batch, tuple) else batch.values()
        tensors = [
            self._tensors(value, name, user) for name, value in zip(names, values, strict=True)
        ]
        return (
            tuple(tensors) if isinstance(batch, tuple) else dict(zip(names, tensors, strict=True))
        )

    def _convert(self, batch: Any) -> Any:
        if self.device is None or self.device.type != "cuda":
            return self._convert_all(batch, None)
        # On a stream of its own, the upload overlaps the previous step's kernels.
        self._upload_stream = self._upload_stream or _torch.cuda.Stream(self.device)
        user = _torch.cuda.current_stream(self.device)
        with _torch.cuda.stream(self._upload_stream):
            batch = self._convert_all(batch, user)
        user.wait_stream(self._upload_stream)
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_upload_stream": None}
