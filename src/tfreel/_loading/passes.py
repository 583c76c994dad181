"""Which epoch each pass over a loader is, and where the loader stands.

Loops leave passes early, look at one batch, and nest one pass in another. All are told apart here
by what they do, since none of them says what it is for.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tfreel._sampling.sampler import Position


class Place(NamedTuple):
    """A point of the training run."""

    epoch: int = 0
    lap: int = 0  # how many passes came before this one since a trainer last named the epoch
    position: Position = 0
    is_over: bool = False  # the epoch's last batch has been delivered


@dataclass(eq=False)
class Pass:
    start: Place
    place: Place
    era: object  # shared by the passes since the loader's place was last set
    may_be_a_look: bool = False
    inner: int = 0  # its number among the passes inside the main one, or 0 for a main pass
    overtook: "Pass | None" = None  # a pass that was still open, but seemed to be abandoned
    has_outlived_others: bool = False
    batches: int = 0
    is_open: bool = True
    is_exhausted: bool = False

    @property
    def variant(self) -> tuple[int, ...]:
        """Tells its order and draws apart from those of other passes with its epoch's number."""
        return (self.start.lap, self.inner) if self.start.lap or self.inner else ()

    @property
    def is_training(self) -> bool:
        return self.batches > 1 or self.is_exhausted


class Passes:
    def __init__(self) -> None:
        self.has_trained = self.has_iterator = False
        self._counts_laps = False
        self._loaded: Place | None = None
        self._move_to(Place())

    def __getstate__(self) -> dict[str, Any]:
        """The iterator of an open pass stays behind, so in the copy that pass has been left."""
        return vars(self) | {"main": self.main and replace(self.main, is_open=False)}

    def _move_to(self, place: Place) -> None:
        self._first, self._era = place, object()
        self.main: Pass | None = None
        self._inner_count, self._is_overtaken = 0, False

    def _after(self, place: Place) -> Place:
        return Place(place.epoch + 1, place.lap + 1 if self._counts_laps else 0)

    @property
    def place(self) -> Place:
        if self.main is None:
            return self._first
        return self._after(self.main.start) if self.main.is_exhausted else self.main.place

    @property
    def epoch(self) -> int:
        has_ended = self.main and not self.main.is_open and self.place.is_over
        return self.place.epoch + 1 if has_ended else self.place.epoch

    def load(self, place: Place) -> None:
        self._loaded = place
        self._move_to(self._after(place) if place.is_over else place)

    def choose(self, epoch: int, *, counts_laps: bool) -> None:
        """A trainer that counts laps may go through the loader several times in one epoch."""
        if self._loaded and self._loaded.epoch - self._loaded.lap != epoch:
            self._loaded = None
        self._counts_laps = counts_laps
        self._move_to(self._loaded or Place(epoch))

    def begin(self, earlier: Pass | None) -> Pass:
        """`earlier` was the main pass when this one's iterator was made.

        That tells `zip(loader, loader)` from a look whose iterator is still held.
        """
        main, overtook, may_be_a_look = self.main, None, False
        if main is None:
            start, may_be_a_look = self._first, True
        elif not (main.batches or main.is_open or main.is_exhausted):  # it failed at once
            start, may_be_a_look = main.start, main.may_be_a_look
        elif main.may_be_a_look and not main.is_training and (main is earlier or not main.is_open):
            start = main.start
        elif main.is_open and not self._is_overtaken:
            self._inner_count += 1
            start = Place(main.start.epoch, main.start.lap)
            return Pass(start, start, self._era, inner=self._inner_count)
        else:
            start, self._loaded, may_be_a_look = self._after(main.start), None, main.is_training
            overtook = main if main.is_open else None
        self.main = Pass(start, start, self._era, may_be_a_look, overtook=overtook)
        self._inner_count, self._is_overtaken = 0, False
        return self.main

    def go_on(self, own: Pass) -> None:
        """A pass that goes on was not left, so one that has taken its place is inside it."""
        if own.era is not self._era or own.inner:
            return
        if self.main is not None and self.main is not own:
            self._inner_count += 1
            self.main.inner, self.main = self._inner_count, own
        own.has_outlived_others, self._is_overtaken = self._inner_count > 0, False

    def deliver(self, own: Pass, position: Position, *, is_last: bool) -> None:
        own.batches += 1
        own.place = own.start._replace(position=position, is_over=is_last)
        self._note_training(own)

    def end(self, own: Pass, *, is_exhausted: bool) -> None:
        own.is_open, own.is_exhausted = False, is_exhausted
        self._note_training(own)
        if own is self.main and own.overtook and own.overtook.is_open and not own.is_training:
            self.main, self._inner_count, self._is_overtaken = own.overtook, 1, True
        # An iterator that is held but no longer used must not keep the epoch from advancing.
        elif own.inner and own.is_training and own.era is self._era and self.main:
            self._is_overtaken = not self.main.has_outlived_others

    def _note_training(self, own: Pass) -> None:
        if own is self.main and own.is_training:
            self.has_trained, self._loaded = True, None
