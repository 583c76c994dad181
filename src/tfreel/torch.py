"""The loader for PyTorch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Never, NoReturn

import numpy as np

from tfreel._batching.collate import Batch, map_arrays
from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError, import_extra
from tfreel._executors.cuda.card import Card
from tfreel._executors.cuda.device import Lane
from tfreel._loading import loader
from tfreel._loading.pipeline import Pipeline
from tfreel._transforms.base import BuiltinStep, Transform
from tfreel._transforms.output import BFLOAT16, PixelFormat, is_bfloat16

__all__ = ["Loader", "targets"]

_torch = import_extra("torch", "torch", "tfreel.torch")
# By torchvision's names: the roles and the stored keys under which a batch may have them.
_TARGETS = {
    "boxes": ("boxes",),
    "labels": ("box_labels", "image/object/class/label", "objects/label"),
    "masks": ("masks", "image/object/mask"),
    "keypoints": ("keypoints",),
    "area": ("image/object/area",),
    "iscrowd": ("image/object/is_crowd",),
}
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


def _torch_type(dtype: np.dtype[Any]) -> Any:
    return _torch.bfloat16 if dtype == BFLOAT16 else _torch.from_numpy(np.empty(0, dtype)).dtype


def _from_numpy(array: Any) -> Any:
    if array.dtype == BFLOAT16:
        return _torch.from_numpy(array.view(np.int16)).view(_torch.bfloat16)
    try:
        return _torch.from_numpy(array)
    except ValueError:  # a reversed view, from a transform
        return _torch.from_numpy(array.copy())


def _process_group() -> tuple[int, int] | None:
    distributed = _torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


class _NoBatchSampler:
    """Lightning expects one wherever it finds a `sampler`, and Accelerate skips batches with it."""

    def __bool__(self) -> bool:
        return False

    def __len__(self) -> NoReturn:
        raise UsageError(
            "This loader has no batch sampler, so skip_first_batches cannot wrap it. It resumes by "
            "itself: call accelerator.register_for_checkpointing(loader) before save_state and "
            "load_state, or use loader.load_state_dict."
        )

    __iter__ = __len__


@dataclass(frozen=True)
class _TorchCard(Card):
    """Its arrays come from PyTorch's allocator, which then knows of all the memory in use."""

    framework_uploads: ClassVar[bool] = True

    def number(self) -> int:
        return _torch.cuda.current_device() if self.index is None else self.index

    def empty(self, lane: Lane, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        device = _torch.device("cuda", lane.device.number)
        with _torch.cuda.stream(_torch.cuda.ExternalStream(lane.stream_handle, device)):
            tensor = _torch.empty(shape, dtype=_torch_type(dtype), device=device)
        return tensor, tensor.data_ptr()


def targets(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The list of targets that torchvision's detection models take, from a batch that is a dict.

    Example:
        losses = model(batch["image"], tfreel.torch.targets(batch))

    Args:
        batch: With the fields "boxes" and "box_labels", and perhaps "masks" and "keypoints".

    Returns:
        For each image: "boxes" and "labels", and "masks", "keypoints", "area" and "iscrowd" if the
        batch has them. The spare rows of `PadBoxes` are left out.
    """
    if not isinstance(batch, Mapping) or "boxes" not in batch:
        raise UsageError("targets takes a dict with 'boxes'. Make the loader with as_tuple=False.")
    stored = {name: next((k for k in keys if k in batch), None) for name, keys in _TARGETS.items()}
    if not stored["labels"]:
        raise UsageError("targets needs the field 'box_labels'. Add it to fields=[...].")
    found = []
    for row, labels in enumerate(batch[stored["labels"]]):
        target = {name: batch[key][row] for name, key in stored.items() if key}
        if not isinstance(batch["boxes"], list):
            target = {name: value[: int((labels >= 0).sum())] for name, value in target.items()}
        found.append(target)
    return found


class Loader(loader.Loader):
    """`tfreel.Loader` with PyTorch's habits: tuples of NCHW tensors, and torch.distributed's rank.

    Tensors share the batch's memory. With `device`, batches arrive there. If the CPU decodes them,
    a final `Normalize` still runs there, so that only a quarter of the bytes are uploaded.

    Args:
        data: What `tfreel.open` or `tfreel.stream` gives.
        batch_size: For one rank.
        shuffle: True permutes all records. A number shuffles the shards, and within such windows.
        seed: Of the order and of every step's draws.
        fields: The keys or roles to deliver; by default all.
        as_tuple: Gives tuples, by default of the image and its label. False gives dicts.
        transform: A list of steps from `tfreel.transforms`, and of functions (sample, rng).
        channels_first: Gives images as NCHW. False gives NHWC.
        one_hot: Gives labels as float32 vectors.
        last: What becomes of an epoch's last, short step: "keep", "drop" or "pad".
        sampling: "balanced", or one weight a record, to draw with replacement.
        repeats: Each drawn record fills this many positions in a row, with different draws.
        rank: The default is torch.distributed's, or else 0.
        world_size: The default is torch.distributed's, or else 1.
        hosts: Keeps each of this many hosts to its own shards.
        on_error: "raise", or "skip" to replace a damaged record.
        reduced_decode: Lets a large JPEG be decoded at a smaller scale.
        threads: By default the CPUs that this process may use, divided among the host's ranks.
        processes: Runs the steps written in Python in this many worker processes.
        prefetch: How many batches are made ahead.
        device: Any of PyTorch's. "cuda" is the current one when a pass begins.
        decode: Where decoding and the native steps run: "auto", "cpu" or "gpu".
        pad_to_multiple: Pads images and masks, below and to the right, to the batch's largest size
            rounded up to this. The field "_size" holds each one's own height and width.
        buckets: Sizes, as (height, width). Each record goes to the one nearest to its aspect ratio,
            and is resized to cover it and cropped in the middle, before `transform`. A step takes
            one bucket, the same on every rank.
    """

    batch_sampler = _NoBatchSampler()
    prefetch_factor = None  # or Accelerate fails over its own default before it gets that far

    def __init__(
        self,
        data: Dataset | Stream,
        batch_size: int,
        *,
        shuffle: bool | int = False,
        seed: int = 0,
        fields: Sequence[str] | None = None,
        as_tuple: bool = True,
        transform: Sequence[Transform] | None = None,
        channels_first: bool = True,
        one_hot: bool = False,
        last: str = "keep",
        sampling: str | Sequence[float] | np.ndarray[Any, Any] | None = None,
        repeats: int = 1,
        rank: int | None = None,
        world_size: int | None = None,
        hosts: int = 1,
        on_error: str = "raise",
        reduced_decode: bool = True,
        threads: int | None = None,
        processes: int | None = None,
        prefetch: int | None = None,
        device: Any = None,
        decode: str = "auto",
        pad_to_multiple: int | None = None,
        buckets: Sequence[tuple[int, int]] | None = None,
        **unknown: Never,
    ) -> None:
        options = loader.options_in(locals())
        for keyword, advice in _DATA_LOADER_KEYWORDS.items():
            if keyword in unknown:
                raise TypeError(f"{keyword} is DataLoader's keyword, not this loader's. {advice}")
        self._stated_rank, self._follows_group = rank, world_size is None
        group = (self._follows_group and _process_group()) or (0, 1)
        options["rank"] = group[0] if rank is None else rank
        options["world_size"] = group[1] if world_size is None else world_size
        self.device: Any = None if device is None else _torch.device(device)
        super().__init__(data, batch_size, **options, **unknown)
        self._upload_stream: Any = None

    @property
    def sampler(self) -> "Loader":
        """Lightning and many training loops call `loader.sampler.set_epoch`."""
        return self

    def _group(self) -> tuple[int, int]:
        if not self._follows_group or not (group := _process_group()):
            return super()._group()
        return group[0] if self._stated_rank is None else self._stated_rank, group[1]

    def _card(self, device: Any) -> Card | None:
        is_cuda = self.device is not None and self.device.type == "cuda"
        return _TorchCard(self.device.index, self.rank) if is_cuda else None

    def _compiled(self, steps: list[BuiltinStep]) -> Pipeline:
        whole = super()._compiled(steps)
        if self.device is None or not whole.why_on_cpu or not whole.ends_in_look_up:
            return whole
        pipeline = super()._compiled(steps[:-1])
        pipeline.deferred = whole.program.last_stages[0].format
        return pipeline

    def _normalized(self, images: Any, form: PixelFormat) -> Any:
        """By the core's own table, so that the values are the same on every device."""
        channels = images.shape[1 if form.is_planar else 3]
        table = _from_numpy(form.levels(channels)).to(images.device, non_blocking=True)
        starts = _torch.arange(0, 256 * channels, 256, dtype=_torch.int32, device=images.device)
        places = images + (starts[:, None, None] if form.is_planar else starts)
        return table.index_select(0, places.reshape(-1)).view(images.shape)

    def _tensors(self, batch: Batch, pipeline: Pipeline, user: Any) -> Batch:
        """`user` is the CUDA stream that will read them."""
        images = pipeline.images_in(batch) if pipeline.deferred else []

        def delivered(array: Any) -> Any:
            tensor = array
            if isinstance(array, np.ndarray) and (
                array.dtype.kind in "biufc" or is_bfloat16(array)
            ):
                tensor = _from_numpy(array)
                if self.device is not None:
                    source = tensor if user is None else tensor.pin_memory()
                    tensor = source.to(self.device, non_blocking=user is not None)
                if pipeline.deferred and any(array is image for image in images):
                    tensor = self._normalized(tensor, pipeline.deferred)
            if user is not None and getattr(tensor, "is_cuda", False):
                tensor.record_stream(user)  # or its memory could be reused while the model reads it
            return tensor

        return map_arrays(delivered, batch, list)

    def _convert(self, batch: Batch, pipeline: Pipeline) -> Any:
        if self.device is None or self.device.type != "cuda":
            return self._tensors(batch, pipeline, None)
        user = _torch.cuda.current_stream(self.device)
        if not pipeline.why_on_cpu:  # the tensors are there, and finished
            return self._tensors(batch, pipeline, user)
        # On a stream of its own, the upload overlaps the previous step's kernels.
        self._upload_stream = self._upload_stream or _torch.cuda.Stream(self.device)
        with _torch.cuda.stream(self._upload_stream):
            batch = self._tensors(batch, pipeline, user)
        user.wait_stream(self._upload_stream)
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_upload_stream": None}
