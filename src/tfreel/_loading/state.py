"""What a loader saves, and the checks of it when it is loaded."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._sampling.sampler import Position
from tfreel._text import check_count

_log = logging.getLogger("tfreel")
_VERSION = 2
_AFRESH = "To start an epoch afresh, use set_epoch(state['epoch'])."


class State(NamedTuple):
    seed: int
    epoch: int
    position: Position

    def to_dict(self, fingerprint: str) -> dict[str, Any]:
        place: dict[str, Any] = {"samples": self.position}
        if isinstance(self.position, tuple):
            place = {"samples": sum(self.position), "buckets": list(self.position)}
        head = {"version": _VERSION, "seed": self.seed, "epoch": self.epoch}
        return head | place | {"fingerprint": fingerprint}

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
        epoch = check_count("The state's epoch", state.get("epoch"), 0)
        samples = check_count("The state's samples", state.get("samples"), 0, size)
        if not (buckets and samples):
            return cls(seed, epoch, samples)
        counts = [check_count("The state's buckets", n, 0, size) for n in state.get("buckets", ())]
        if len(counts) != buckets or sum(counts) != samples:
            raise UsageError(f"This state does not say where each bucket stands. {_AFRESH}")
        return cls(seed, epoch, tuple(counts))
