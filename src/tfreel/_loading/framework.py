"""What the loaders of PyTorch, Keras and TensorFlow have in common."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.stream import Stream
from tfreel._errors import UsageError
from tfreel._loading import ranks
from tfreel._loading.loader import Loader
from tfreel._loading.passes import Passes
from tfreel._transforms.base import Transform

# By data and order, the passes of each loader that has shared its seed with other ranks.
_sharing: defaultdict[str, list[Passes]] = defaultdict(list)


class LoaderOptions(TypedDict, total=False):
    """The options of `tfreel.Loader` that mean the same in every framework."""

    shuffle: bool | int
    fields: Sequence[str] | Mapping[str, str] | None
    as_tuple: bool
    transform: Sequence[Transform] | None
    channels_first: bool
    one_hot: bool
    last: str
    sampling: str | Sequence[float] | np.ndarray[Any, Any] | None
    repeats: int
    rank: int | None
    world_size: int | None
    hosts: int
    on_error: str
    reduced_decode: bool
    threads: int | None
    processes: int | None
    prefetch: int | None
    decode: str
    pad_to_multiple: int | None
    buckets: Sequence[tuple[int, int]] | None


class FrameworkLoader(Loader):
    """Unless it is given a seed, it follows its framework's."""

    def __init__(
        self,
        data: Dataset | Stream,
        batch_size: int,
        seed: int | None,
        draw_seed: Callable[[], int],
        **options: Any,
    ) -> None:
        self._drawn_seed = draw_seed() if seed is None else None
        self._seeded_for: object = None
        super().__init__(data, batch_size, seed=seed or 0, **{"as_tuple": True, **options})

    def _own_seed(self) -> int:
        assert self._drawn_seed is not None
        return self._drawn_seed

    def _is_alone(self) -> bool:
        return self.world_size == 1

    def _settle_seed(self) -> None:
        """This comes as late as it can, since Lightning makes its process group only in `fit`."""
        situation = "alone" if self._is_alone() else "group" if ranks.can_share() else "apart"
        if self._drawn_seed is None or self._seeded_for in (situation, "group"):
            return
        self._seeded_for = situation
        if situation == "group":
            earlier = _sharing[name := self._order_key]
            trained = sum(passes.has_trained for passes in earlier)
            since = list(itertools.takewhile(lambda passes: not passes.has_trained, earlier[::-1]))
            # One rank may look at a batch of one loader that the others never make.
            others = len(since) - any(passes.main or not passes.has_iterator for passes in since)
            self._seed = ranks.shared_seed(f"{name}/{trained}/{others}", self._own_seed())
            earlier.append(self._passes)
        else:
            self._seed = self._own_seed() if situation == "alone" else 0

    def __iter__(self) -> Iterator[Any]:
        if not self._passes.has_iterator and ranks.can_share():
            self._prepare(is_look=True)  # now, so that `zip(a, b)` is told from a look at `a`
        self._passes.has_iterator = True
        return super().__iter__()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._drawn_seed = None


class KerasLoader(FrameworkLoader):
    """For TensorFlow and Keras, to which a list is one value and a tuple's third part a weight."""

    _views = tuple
    _weighs_fillers = True

    def _find_division(self) -> ranks.Division:
        if self._stated == (None, None) and ranks.is_divided_by_framework():
            return ranks.Division()
        return super()._find_division()

    def _is_alone(self) -> bool:
        return super()._is_alone() and not ranks.is_divided_by_framework()

    def _convert(self, batch: Any, pipeline: Any) -> Any:
        batch = super()._convert(batch, pipeline)
        if pipeline.selection.ends_in_weight:
            # Keras weighs a dense target, such as a mask, pixel by pixel.
            weights, shape = batch[-1].astype(np.float32), getattr(batch[1], "shape", ())
            if len(shape) > 2:
                sides = shape[2:] if len(shape) > 3 and self._options.channels_first else shape[1:3]
                weights = weights[:, None, None] * np.ones(sides, np.float32)
            return (*batch[:-1], weights)
        return batch

    def examples(self) -> list[Any]:
        """Returns a batch of one record for each bucket, from which types and shapes are learnt."""
        if not (requests := self._pipeline.example_requests()):
            raise UsageError("There are no records to learn the batches' types and shapes from.")
        return [self._convert(self._pipeline.make(own), self._pipeline) for own in requests]

    def batches_from(self, epoch: int, step: int) -> Generator[Any, None, None]:
        """That batch and all that follow it, epoch after epoch. The loader's own place stays."""
        self._prepare()
        schedule = self._sampler(epoch).schedule
        start = schedule.step(min(step, len(schedule)) - 1, 0).end if step else 0
        for number in itertools.count(epoch):
            with contextlib.closing(self._run(self._sampler(number, start))) as batches:
                yield from (batch for batch, _ in batches)
            start = 0
