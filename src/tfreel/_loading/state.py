"""What a loader saves, and the checks of it when it is loaded."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._loading.passes import Place
from tfreel._sampling.sampler import Position
from tfreel._text import check_count

_log = logging.getLogger("tfreel")
_VERSION = 2
_AFRESH = "To start an epoch afresh, use set_epoch(state['epoch'])."


def _position(state: Mapping[str, Any], size: int, buckets: int) -> Position:
    samples = check_count("The state's samples", state.get("samples"), 0, size)
    if not (buckets and samples):
        return samples
    counts = [check_count("The state's buckets", n, 0, size) for n in state.get("buckets", ())]
    if len(counts) != buckets or sum(counts) != samples:
        raise UsageError(f"This state does not say where each bucket stands. {_AFRESH}")
    return tuple(counts)


class State(NamedTuple):
    seed: int
    place: Place

    def to_dict(self, fingerprint: str) -> dict[str, Any]:
        epoch, lap, position, is_over = self.place
        saved: dict[str, Any] = {"epoch": epoch, "samples": position}
        if is_over:
            saved = {"epoch": epoch + 1, "samples": 0, "after_last_batch": True}
        elif isinstance(position, tuple):
            saved |= {"samples": sum(position), "buckets": list(position)}
        if lap:
            saved["lap"] = lap
        return {"version": _VERSION, "seed": self.seed, **saved, "fingerprint": fingerprint}

    @classmethod
    def of(cls, state: object, fingerprint: str, size: int, buckets: int) -> "State":
        if not isinstance(state, Mapping) or state.get("version") not in (1, _VERSION):
            raise UsageError("This is not a state that this version's Loader.state_dict() gives.")
        if state["version"] == 1:
            _log.warning(
                "This state is from tfreel 1.0 or 1.1. The records go on in its order, with other "
                "random draws. It cannot be checked against this loader's data and options."
            )
        elif state.get("fingerprint") != fingerprint:
            raise UsageError(
                "This state is from other data, or other shuffle, sampling, repeats, hosts, "
                f"buckets or transform options. {_AFRESH}"
            )
        seed = check_count("The state's seed", state.get("seed"), -(2**63))
        is_over = bool(state.get("after_last_batch"))
        epoch = check_count("The state's epoch", state.get("epoch"), 1 if is_over else 0)
        lap = check_count("The state's lap", state.get("lap", 0), 0, epoch)
        if is_over:
            return cls(seed, Place(epoch - 1, lap, is_over=True))
        return cls(seed, Place(epoch, lap, _position(state, size, buckets)))
