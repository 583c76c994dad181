"""The loader that stands in for a DataLoader."""

import sys
from typing import Any, NoReturn, Unpack

from tfreel._batching.collate import Batch, map_arrays
from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError
from tfreel._executors.cuda.card import Card
from tfreel._loading.framework import FrameworkLoader, LoaderOptions
from tfreel._loading.pipeline import Pipeline
from tfreel._text import check_count
from tfreel._torch.targets import CROWD_KEYS
from tfreel._torch.tensors import TorchCard, as_tensor, draw_seeds, normalized, torch
from tfreel._transforms.base import BuiltinStep

_USE_THE_DATASET = (
    "Use torch.utils.data.DataLoader(tfreel.torch.Dataset(data, transform=steps), batch_size), "
    "which runs the same steps in the core. Hugging Face's Trainer takes that Dataset itself."
)
_DATA_LOADER_KEYWORDS = {
    "num_workers": "Leave it out to use every CPU, or set threads=. Python steps take processes=.",
    "drop_last": "Use last='drop'.",
    "pin_memory": "Use device='cuda', which uploads through pinned memory.",
    "prefetch_factor": "Use prefetch=, in batches.",
    "persistent_workers": "Leave it out: built-in steps need no worker processes.",
    "collate_fn": "For MixUp or CutMix, put tfreel.transforms.MixUp or CutMix last in transform=. "
    "Fields of varying length batch as lists by themselves.",
    "sampler": "Use shuffle= or sampling=. For a sampler of your own, give a DataLoader "
    "tfreel.torch.Dataset.",
    "generator": "Use seed=.",
}


def _draw_seed() -> int:
    return int(draw_seeds(1)[0])


class _NoBatchSampler:
    """Lightning expects one wherever it finds a `sampler`, and Accelerate skips batches with it."""

    def __bool__(self) -> bool:
        return False

    def __len__(self) -> NoReturn:
        raise UsageError(f"This loader has no batch sampler to wrap. {_USE_THE_DATASET}")

    __iter__ = __len__


class _Sampler:
    """What training loops ask of a DistributedSampler."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader

    def __len__(self) -> int:
        """Returns how many samples this rank gets in an epoch."""
        return self._loader._sample_count()  # noqa: SLF001

    def set_epoch(self, epoch: int) -> None:
        """Further passes before the next call get draws that no other epoch has."""
        self._loader._passes.choose(check_count("epoch", epoch, 0), counts_laps=True)  # noqa: SLF001


class Loader(FrameworkLoader):
    """`tfreel.Loader` with PyTorch's habits: tuples of NCHW tensors, and torch's seed.

    Tensors share the batch's memory. With `device`, batches arrive there. If the CPU decodes them,
    a final `Normalize` still runs there, so that only a quarter of the bytes are uploaded.

    Args:
        data: What `tfreel.open` or `tfreel.stream` gives.
        batch_size: For one rank.
        seed: By default it follows `torch.manual_seed`, and a process group takes its first rank's.
        device: Any of PyTorch's. "cuda" is the current one when a pass begins.
        **options: Those of `tfreel.Loader`. `as_tuple` and `channels_first` are on by default.
    """

    _widens_masks = True
    batch_sampler = _NoBatchSampler()
    prefetch_factor = None  # or Accelerate fails over its own default before it gets that far

    def __init__(
        self,
        data: Dataset | Stream,
        batch_size: int,
        *,
        seed: int | None = None,
        device: Any = None,
        **options: Unpack[LoaderOptions],
    ) -> None:
        for keyword, advice in _DATA_LOADER_KEYWORDS.items():
            if keyword in options:
                raise TypeError(f"{keyword} is DataLoader's keyword, not this loader's. {advice}")
        self.device: Any = None if device is None else torch.device(device)
        self._upload_streams: dict[Any, Any] = {}
        self._torch_seed = torch.initial_seed()
        options.setdefault("channels_first", True)
        fields = options.get("fields")
        is_listed = isinstance(fields, list | tuple) and not options.get("as_tuple", True)
        if is_listed and "boxes" in (fields or ()):  # `targets` must know which boxes are crowds
            crowds = (key for key in CROWD_KEYS if key in getattr(data, "schema", ()))
            options["fields"] = list(dict.fromkeys([*(fields or ()), *crowds]))
        super().__init__(data, batch_size, seed, _draw_seed, **options)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Refuses `Accelerator.prepare`, whose only contact with this loader is `isinstance`.

        It would pass the loader over, and then step schedules and gather metrics wrongly.
        """
        caller = sys._getframe(1)  # noqa: SLF001
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        if (package, caller.f_code.co_name) == ("accelerate", "prepare"):
            raise UsageError(f"Accelerate can only prepare a real DataLoader. {_USE_THE_DATASET}")
        return type(self)

    def __getitem__(self, index: int) -> NoReturn:
        raise TypeError(f"A loader gives batches, and is no dataset. {_USE_THE_DATASET}")

    @property
    def sampler(self) -> _Sampler:
        """Has `set_epoch`, which Lightning calls, and the number of this rank's samples."""
        return _Sampler(self)

    def _sample_count(self) -> int:
        steps, schedule = len(self), self._sampler(self.epoch).schedule
        uneven = range(steps) if self._options.buckets else range(steps)[-2:]
        counts = (len(schedule.step(step, self._lane).positions) for step in uneven)
        return (steps - len(uneven)) * self.batch_size + sum(counts)

    def _own_seed(self) -> int:
        if torch.initial_seed() != self._torch_seed:  # a DataLoader would follow that seed too
            self._torch_seed, self._drawn_seed = torch.initial_seed(), _draw_seed()
        return super()._own_seed()

    def _card(self, device: Any) -> Card | None:
        is_cuda = self.device is not None and self.device.type == "cuda"
        return TorchCard(self.device.index, self.rank) if is_cuda else None

    def _compiled(self, steps: list[BuiltinStep]) -> Pipeline:
        whole = super()._compiled(steps)
        if self.device is None or not whole.why_on_cpu or not whole.ends_in_look_up:
            return whole
        pipeline = super()._compiled(steps[:-1])
        pipeline.deferred = whole.program.last_stages[0].format
        return pipeline

    def _tensors(self, batch: Batch, pipeline: Pipeline, user: Any) -> Batch:
        """`user` is the CUDA stream that will read them."""
        images = pipeline.images_in(batch) if pipeline.deferred else []

        def delivered(array: Any) -> Any:
            if not isinstance(tensor := as_tensor(array), torch.Tensor):
                return array
            if self.device is not None:
                tensor = tensor.to(self.device, non_blocking=user is not None)
            if pipeline.deferred and any(array is image for image in images):
                tensor = normalized(tensor, pipeline.deferred)
            if user is not None:
                tensor.record_stream(user)  # or its memory could be reused while the model reads it
            return tensor

        return map_arrays(delivered, batch, list)

    def _convert(self, batch: Batch, pipeline: Pipeline) -> Any:
        if self.device is None or self.device.type != "cuda":
            return self._tensors(batch, pipeline, None)
        user = torch.cuda.current_stream(self.device)
        if not pipeline.why_on_cpu:  # the tensors are there, and finished
            return self._tensors(batch, pipeline, user)
        # On a stream of its own, the upload overlaps the previous step's kernels. Entering a
        # stream makes its card the current one, so each card has its own.
        if user.device not in self._upload_streams:
            self._upload_streams[user.device] = torch.cuda.Stream(user.device)
        with torch.cuda.stream(upload := self._upload_streams[user.device]):
            batch = self._tensors(batch, pipeline, user)
        user.wait_stream(upload)
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_upload_streams": {}}
