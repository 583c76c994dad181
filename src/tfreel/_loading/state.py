"""What a loader saves, and the checks of it when it is loaded."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._sampling.sampler import Position
from tfreel._text import check_count

_AFRESH = "To start an epoch afresh, use set_epoch(state['epoch'])."


class State(NamedTuple):
    seed: int
    epoch: int
    position: Position

    def to_dict(self, fingerprint: str, maps: int) -> dict[str, Any]:
        place: dict[str, Any] = {"samples": self.position}
        if isinstance(self.position, tuple):
            place = {"samples": sum(self.position), "buckets": list(self.position)}
        head = {"version": 1, "seed": self.seed, "epoch": self.epoch}
        return head | place | {"fingerprint": fingerprint, "maps": maps}

    @classmethod
    def of(
        cls, state: object, fingerprints: Collection[str], maps: int, size: int, buckets: int
    ) -> "State":
        if not isinstance(state, Mapping) or state.get("version") != 1:
            raise UsageError("This is not a state that this version's Loader.state_dict() gives.")
        if state.get("fingerprint") not in fingerprints:
            raise UsageError(
                "This state is from other data, or other shuffle, sampling, repeats, hosts, "
                f"buckets or transform options. {_AFRESH}"
            )
        if state.get("maps", maps) != maps:  # states of release 1.0 do not say
            raise UsageError(
                "This state is from data with another number of maps, which changes the steps' "
                f"draws. {_AFRESH}"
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
