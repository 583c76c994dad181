"""Memory for batches, reused once the caller has let go of it: new memory is slow to touch."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native

_SPARE_BYTES = 64 << 20
_FEWEST_SPARES, _MOST_SPARES = 3, 20
_MOST_SIZES = 16


class BatchMemory:
    def __init__(self, batch_size: int, row_bytes: int, arrays: int, buckets: int) -> None:
        """A batch takes about `row_bytes` a row, in at most that many arrays of one size."""
        batches = min(
            max(_SPARE_BYTES // (batch_size * row_bytes + 1), _FEWEST_SPARES), _MOST_SPARES
        )
        batches = -(-batches // buckets)  # each bucket has memory of its own
        self._pool = functools.lru_cache(_MOST_SIZES)(
            lambda size: _native.MemoryPool(batch_size * size, batches * arrays)
        )

    def take(self, row_bytes: int) -> NDArray[np.uint8]:
        return self._pool(row_bytes).take()

    def array(self, rows: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        row_bytes = math.prod(shape) * dtype.itemsize
        return self.take(row_bytes)[: rows * row_bytes].view(dtype).reshape(rows, *shape)
