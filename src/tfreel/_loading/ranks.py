"""Which of a distributed run's processes this is, and how they come to share a seed.

No framework is imported here. One that the program has not imported has no process group either.
"""

import json
import os
import sys
import time
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._text import check_count

# Each of these may also start jobs that have nothing to do with one another.
_OTHER_LAUNCHERS = {
    "SLURM_STEP_NUM_TASKS": "srun",
    "OMPI_COMM_WORLD_SIZE": "mpirun",
    "PMI_SIZE": "mpiexec",
}
_WAIT_FOR_RANK_ZERO = 10  # seconds
_has_seen_group = False


class Division(NamedTuple):
    rank: int = 0
    world_size: int = 1
    doubt: str = ""  # why the loader must not train, until it is told or a process group exists


def _torch_group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    is_ready = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if is_ready else None


def _variable(name: str) -> int | None:
    return int(text) if (text := os.environ.get(name, "")).isdecimal() else None


def _found_division() -> Division | None:
    global _has_seen_group
    if group := _torch_group():
        _has_seen_group = True
        return Division(group.get_rank(), group.get_world_size())
    if (jax := sys.modules.get("jax")) and getattr(jax.distributed, "is_initialized", bool)():
        return Division(jax.process_index(), jax.process_count())
    if _has_seen_group:  # it has been taken down, and the launcher's variables outlive it
        return Division()
    rank, world_size = _variable("RANK"), _variable("WORLD_SIZE")
    return Division(rank, world_size) if rank is not None and world_size else None


def is_in_step() -> bool:
    """Whether other processes may wait for this one at every step."""
    return bool((found := _found_division()) and found.world_size > 1)


def _tensorflow_workers() -> int:
    cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
    return len(cluster.get("chief", ())) + len(cluster.get("worker", ()))


def _doubt_about_launcher() -> str:
    counts = {launcher: _variable(name) or 1 for name, launcher in _OTHER_LAUNCHERS.items()}
    for launcher, count in (counts | {"TF_CONFIG": _tensorflow_workers()}).items():
        if count > 1:
            return (
                f"This is one of {count} processes under {launcher}, and there is no process group "
                "to follow. If they train one model, make the group first, or give the loader "
                "rank= and world_size=. If each needs all the data, give it world_size=1."
            )
    return ""


def divide(rank: int | None, world_size: int | None) -> Division:
    """Completes what the user has stated from the process group or the launcher."""
    if world_size is None:
        found = _found_division() or Division(doubt=_doubt_about_launcher())
    elif rank is not None or check_count("world_size", world_size) == 1:
        found = Division(0, check_count("world_size", world_size))
    elif (group := _found_division()) and group.world_size == world_size:
        found = group
    else:
        doubt = f"There is no process group of {world_size} to take the rank from. Give rank= too."
        found = Division(0, world_size, doubt)
    if rank is None:
        return found
    return found._replace(rank=check_count("rank", rank, 0, found.world_size - 1))


def lane_of(division: Division, hosts: int) -> int:
    """Returns which of a step's positions a rank takes. A host's are every `hosts`-th."""
    if division.world_size % hosts:
        raise UsageError(
            f"world_size ({division.world_size}) must be a multiple of hosts ({hosts})."
        )
    host, local_rank = divmod(division.rank, division.world_size // hosts)
    return local_rank * hosts + host


def is_divided_by_framework() -> bool:
    """Whether Keras or tf.distribute will deal the batches of one dataset out to its processes."""
    keras = sys.modules.get("keras")
    spread = keras and keras.distribution.distribution()
    is_spread = getattr(spread, "auto_shard_dataset", False) and spread.num_processes > 1  # type: ignore[union-attr]
    return is_spread or _tensorflow_workers() > 1


def can_share() -> bool:
    return bool(_torch_group())


def shared_seed(name: str, own: int) -> int:
    """Returns the seed that all the group's ranks get under this name.

    It goes through the group's store, where the first to write wins, so no rank depends on another
    coming. The others give rank 0 some time, which makes a seeded run repeatable.
    """
    group, key = _torch_group(), f"tfreel/seed/{name}"
    store = group.distributed_c10d._get_default_store()  # noqa: SLF001
    deadline = time.monotonic() + _WAIT_FOR_RANK_ZERO
    while group.get_rank() and not store.check([key]) and time.monotonic() < deadline:
        time.sleep(0.01)
    return int(store.compare_set(key, "", str(own)))
