import enum
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Buffer: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]
_Rows: TypeAlias = NDArray[np.int64]
_Offsets: TypeAlias = NDArray[np.uint64]

MAX_PAYLOAD_SIZE: int
MAX_PIXELS: int
MASK_PADDING: int
JPEG_DECODER: str
PNG_DECODER: str

def force_portable(portable: bool, /) -> None: ...
def has_crc_instructions() -> bool: ...
def has_vector_instructions() -> bool: ...

class ScanStop(enum.Enum):
    NEED_MORE = 0
    BAD_HEADER = 1
    TOO_LARGE = 2
    BAD_PAYLOAD = 3

def crc32c(data: _Buffer, previous: int = 0) -> int: ...
def read_header(data: _Buffer, /) -> int | None: ...
def find_header(data: _Buffer, /) -> int | None: ...
def frame(payload: _Buffer, /) -> bytes: ...
def scan(data: _Buffer, check_payloads: bool, /) -> tuple[_Offsets, ScanStop]: ...
def parse_example(
    payload: _Buffer, /
) -> tuple[dict[str, Any], dict[str, Any] | None, bool] | None: ...
def find_malformed(data: _Buffer, offsets: _Offsets, /) -> list[int]: ...
def encode_record(features: dict[str, Any], /) -> bytes: ...
def encode_columns(columns: dict[str, Any], rows: int, /) -> tuple[bytes, _Rows]: ...

class Decoded(enum.Enum):
    OK = 0
    UNSUPPORTED = 1
    IRREGULAR = 2
    SUSPECT = 3
    DAMAGED = 4

class StepKind(enum.Enum):
    RESIZE = 0
    RESIZE_SHORT_SIDE = 1
    CENTER_CROP = 2
    RANDOM_CROP = 3
    RANDOM_RESIZED_CROP = 4
    FLIP = 5
    LETTERBOX = 6
    COVER = 7

class Step:
    def __init__(
        self, kind: StepKind, height: int, width: int, values: Sequence[float], /
    ) -> None: ...

class Axis:
    source: int
    size: int
    begin: int
    end: int
    start: float
    stop: float
    low: int
    high: int
    flipped: bool

class CropPlan:
    y: Axis
    x: Axis
    fill: int
    def on_source(self, height: int, width: int, /) -> CropPlan: ...

def make_plan(steps: Sequence[Step], height: int, width: int, seed: int, /) -> CropPlan | None: ...
def probe_image(data: _Buffer, /) -> tuple[bool, int, int, int, int, bool, bool] | None: ...
def check_image(data: _Buffer, /) -> tuple[Decoded, str, bool, bool, bytes]: ...
def decode_image(
    data: _Buffer,
    plan: CropPlan,
    out: NDArray[np.uint8],
    is_mask: bool,
    allow_reduced: bool,
    seek_points: bytes,
    /,
) -> tuple[Decoded, str, bool]: ...
def render(
    pixels: NDArray[np.uint8], plan: CropPlan, out: NDArray[np.uint8], is_mask: bool, /
) -> None: ...

class Shard:
    @staticmethod
    def of_file(
        path: bytes,
        offsets: _Offsets,
        is_fixed: bool,
        preload: bool,
        seek_point_path: bytes,
        seek_point_table: int,
        /,
    ) -> Shard | None: ...
    @staticmethod
    def of_bytes(data: _Buffer, offsets: _Offsets, /) -> Shard: ...

class ShardTable:
    def __init__(self, counts: Sequence[int], /) -> None: ...
    def attach(self, index: int, shard: Shard | None) -> None: ...
    def is_attached(self, index: int, /) -> bool: ...
    def shard_of(self, row: int, /) -> int: ...
    def shards_of(self, rows: _Rows, /) -> list[int]: ...
    def offset_of(self, row: int, /) -> int | None: ...
    def read_frame(self, row: int, /) -> bytes | None: ...

class ColumnKind(enum.Enum):
    INTS = 0
    FLOATS = 1
    FIXED_BYTES = 2
    BYTES = 3

class Column:
    def __init__(self, key: str, kind: ColumnKind, row_size: int, /) -> None: ...
    @staticmethod
    def of_image(
        key: str,
        is_raw: bool,
        shape: Sequence[int],
        is_mask: bool,
        planar: bool,
        levels: Sequence[float],
        stored_size: Sequence[int],
        stored_planar: bool,
        size_keys: Sequence[str],
        /,
    ) -> Column: ...

class Recipe:
    def __init__(
        self,
        columns: Sequence[Column],
        steps: Sequence[Step],
        allow_reduced: bool,
        keep_payloads: bool,
        /,
    ) -> None: ...

class Job:
    failures: int
    cuts: int
    def __init__(
        self,
        recipe: Recipe,
        table: ShardTable,
        rows: _Rows,
        seeds: NDArray[np.uint64] | None,
        outputs: list[NDArray[Any]],
    ) -> None: ...
    def run(self) -> None: ...
    def failed(self, row: int, /) -> bool: ...
    def plan(self, row: int, /) -> CropPlan: ...
    def payload(self, row: int, /) -> bytes: ...
    def strings(self, column: int, /) -> list[bytes]: ...

class WorkQueue:
    def submit(self, ticket: int, job: Job, chunk_rows: int, always_report: bool, /) -> None: ...
    def serve(self) -> int | None: ...
    def wait(self, ticket: int, milliseconds: int, /) -> bool: ...
    def close(self) -> None: ...

class MemoryPool:
    def __init__(self, size: int, spares: int, /) -> None: ...
    def take(self) -> NDArray[np.uint8]: ...

def hash_counters(key: int, counters: _Rows, /) -> NDArray[np.uint64]: ...
def permute(positions: _Rows, size: int, window: int, key: int, /) -> _Rows: ...
