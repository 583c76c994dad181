"""The dataset that stands in for ImageFolder, under PyTorch's own DataLoader."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._batching.collate import Batch, map_arrays
from tfreel._batching.fields import Fields
from tfreel._dataset import dataset
from tfreel._dataset.catalog import Data
from tfreel._dataset.labels import label_key
from tfreel._errors import UsageError
from tfreel._executors.executor import Executor
from tfreel._loading.pipeline import Pipeline, PipelineOptions
from tfreel._sampling.sampler import BatchRequest
from tfreel._threads import local_rank_count, thread_count
from tfreel._tools import opening
from tfreel._torch.collate import rows_of
from tfreel._torch.tensors import as_tensor, draw_seeds, torch
from tfreel._transforms.base import BuiltinStep, name_of
from tfreel._transforms.conversion import steps_from_any


def _no_redraw(slot: int, attempt: int) -> tuple[int, int]:
    raise AssertionError("A damaged record is only replaced where skips are counted.")


class _Makers:
    """One process's pipelines, by the most rows that they make, and their idle threads."""

    def __init__(self) -> None:
        self.process, self.lock = os.getpid(), threading.Lock()
        self.pipelines: dict[int, Pipeline] = {}
        self.executor: tuple[Pipeline, Executor] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Makers, ()


class Dataset(torch.utils.data.Dataset):
    """A dataset for PyTorch's own `DataLoader`, and so for any sampler, Accelerate and `Trainer`.

    A batch's samples are made together in the core. Their draws follow torch's generator.

    Example:
        data = tfreel.torch.Dataset("photos", [T.RandomResizedCrop(224), T.Normalize()])
        loader = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=2)

    Args:
        data: What `tfreel.open` gives or takes.
        transform: A list of steps, or a pipeline of torchvision, timm or Albumentations.
        fields: The keys or roles in a sample's tuple; by default the image and its label. A dict
            such as {"pixel_values": "image", "labels": "label"} names them, and gives dicts.
        split: The one to open, if `data` is a path.
        target_transform: A function of the last part of a tuple, as `ImageFolder` has.
        threads: By default the CPUs that this process may use, divided among the host's ranks and
            their workers.
    """

    def __init__(
        self,
        data: dataset.Dataset | Data,
        transform: Any = None,
        *,
        fields: Sequence[str] | Mapping[str, str] | None = None,
        split: str | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        threads: int | None = None,
    ) -> None:
        if isinstance(data, dataset.Dataset) and split is not None:
            raise UsageError("This data is open already. Give the split to tfreel.open.")
        self.data = data if isinstance(data, dataset.Dataset) else opening.open(data, split)
        self._fields = Fields.of(fields, as_tuple=True)
        if target_transform and not self._fields.as_tuple:
            raise UsageError("target_transform is for tuples. For dicts, add a step to transform.")
        self.target_transform = target_transform
        self._threads = threads and thread_count(threads)
        self.transform = transform

    @property
    def transform(self) -> Any:
        """The steps, as they were given. Assigning to this replaces them."""
        return self._transform

    @transform.setter
    def transform(self, transform: Any) -> None:
        steps = steps_from_any(transform)
        pipeline = self._compiled(steps, 1)
        if mixers := pipeline.program.batch_steps:
            raise UsageError(
                f"{name_of(mixers[0])} works across a batch, and a Dataset gives samples. Use "
                "torchvision's in the DataLoader's collate_fn, or use tfreel.torch.Loader."
            )
        self._transform, self._steps, self._makers = transform, steps, _Makers()
        self._makers.pipelines[1] = pipeline

    @property
    def classes(self) -> list[str] | None:
        """The classes' names, in the order of their numbers."""
        return self.data.classes

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's number, by its name."""
        return {name: number for number, name in enumerate(self.classes or ())}

    @cached_property
    def targets(self) -> list[Any]:
        """The label of every record, read without decoding an image."""
        key = self.data.schema.roles.get("label") or label_key(self.data.schema)
        if key is None:
            raise AttributeError("These records have no labels, and so no targets.")
        return self.data.column(key).tolist()

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"<tfreel.torch.Dataset of {self.data!r}>"

    def explain(self) -> str:
        """Each stage, where it runs and why, with the remedy if it is slow."""
        return self._compiled(self._steps, 1).explain()

    def _compiled(self, steps: list[BuiltinStep], rows: int) -> Pipeline:
        workers = getattr(torch.utils.data.get_worker_info(), "num_workers", 1)
        threads = thread_count(self._threads, (local_rank_count() or 1) * workers)
        options = PipelineOptions(
            rows,
            self._fields,
            channels_first=True,
            widens_masks=True,
            threads=threads,
            allows_any_sizes=True,
        )
        return Pipeline(self.data, steps, options, None)

    def _request(self, indices: Sequence[int], pipeline: Pipeline) -> BatchRequest:
        reader, program = dataset.reader_of(self.data), pipeline.program
        rows = np.array([reader.row(index) for index in indices], np.int64)
        numbers = np.array([int(index) % len(self) for index in indices], np.int64)
        seeds = partners = None
        if program.needs_seeds:
            # Ranks that are seeded alike must not crop their different records alike.
            seeds = _native.hash_counters(0, draw_seeds(len(rows)) ^ numbers)
        if program.mosaic:
            partners = reader.rows_at(draw_seeds(3 * len(rows)) % len(self)).reshape(-1, 3)
        if reader.mixture:
            numbers = reader.mixture.as_sequence(numbers)
        return BatchRequest(reader.shards, rows, numbers, None, seeds, _no_redraw, 0, partners)

    def _made(self, request: BatchRequest, pipeline: Pipeline) -> Batch:
        makers = self._makers
        is_parallel = min(len(request), pipeline.options.threads) > 1
        if not (is_parallel and makers.lock.acquire(blocking=False)):
            return pipeline.make(request)
        try:
            # It is put back only after a success, since Ctrl-C would leave a batch in it.
            idle, makers.executor = makers.executor, None
            is_own = idle and idle[0] is pipeline
            executor = idle[1] if idle and is_own else pipeline.executor(with_processes=False)
            executor.submit(request)
            batch = executor.take()
            makers.executor = pipeline, executor
            return batch
        finally:
            makers.lock.release()

    def _samples(self, indices: Sequence[int]) -> list[Any]:
        if not len(indices):
            return []
        if self._makers.process != os.getpid():
            self._makers = _Makers()
        pipelines, room = self._makers.pipelines, 1 << (len(indices) - 1).bit_length()
        if room not in pipelines:
            pipelines[room] = self._compiled(self._steps, room)
        request = self._request(indices, pipeline := pipelines[room])
        shards = dataset.reader_of(self.data).shards
        shards.require(request.all_rows)
        batch = self._made(request, pipeline)
        shards.check_unchanged(request.all_rows)
        samples = rows_of(map_arrays(as_tensor, batch))
        if change := self.target_transform:
            return [type(sample)((*sample[:-1], change(sample[-1]))) for sample in samples]
        return samples

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Returns the samples at these indices. A DataLoader calls it for each batch."""
        if type(self).__getitem__ is not Dataset.__getitem__:  # a subclass has its say
            return [self[index] for index in indices]
        return self._samples(indices)

    def __getitem__(self, index: int) -> Any:
        (sample,) = self._samples([index])
        return dict(sample) if isinstance(sample, dict) else tuple(sample)
