import enum
from collections.abc import Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Buffer: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]
_Rows: TypeAlias = NDArray[np.int64]
_Offsets: TypeAlias = NDArray[np.uint64]

MAX_PAYLOAD_SIZE: int
MAX_PIXELS: int
MAX_BANDS: int
JPEG_DECODER: str
PNG_DECODER: str
WEBP_DECODER: str

def has_avx512() -> bool: ...
def limit_instructions(most: int, /) -> None:
    """0 for portable code, 1 for AVX2 or NEON, 2 for all that there are."""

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

class Element(enum.Enum):
    UINT8 = 0
    INT8 = 1
    UINT16 = 2
    INT16 = 3
    FLOAT16 = 4
    BFLOAT16 = 5
    UINT32 = 6
    INT32 = 7
    FLOAT32 = 8
    INT64 = 9
    FLOAT64 = 10

class Interpolation(enum.Enum):
    BILINEAR = 0
    BICUBIC = 1
    NEAREST = 2
    NEAREST_EXACT = 3

class PadMode(enum.Enum):
    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3

class Drawn(enum.Enum):
    OK = 0
    TOO_SMALL = 1
    TOO_LARGE = 2

class StepKind(enum.Enum):
    RESIZE = 0
    RESIZE_SHORT_SIDE = 1
    CENTER_CROP = 2
    RANDOM_CROP = 3
    RANDOM_RESIZED_CROP = 4
    FLIP = 5
    LETTERBOX = 6
    COVER = 7
    VERTICAL_FLIP = 8
    PAD = 9
    AFFINE = 10
    ERASE = 11
    IOU_CROP = 12
    ZOOM_OUT = 13
    SCALE_JITTER = 14
    SHORTEST_SIZE = 15
    SANITIZE = 16
    EFFECT = 17
    COLOUR = 18
    ROTATE = 19
    SHEAR_X = 20
    SHEAR_Y = 21
    TRANSLATE_X = 22
    TRANSLATE_Y = 23
    SEQUENCE = 24
    SHUFFLE = 25
    CHOICE = 26

class OpKind(enum.Enum):
    RESAMPLE = 0
    WARP = 1
    REMAP = 2
    PAD = 3
    BLUR = 4
    SHARPNESS = 5
    PAINT = 6
    ERASE = 7
    ERASE_OUTPUT = 8
    TURN_VECTORS = 9
    CONTRAST = 10
    AUTOCONTRAST = 11
    EQUALIZE = 12
    BRIGHTNESS = 13
    SOLARIZE = 14
    SOLARIZE_ADD = 15
    POSTERIZE = 16
    INVERT = 17
    SATURATION = 18
    HUE = 19
    GREY = 20
    PERMUTE = 21

class Effect:
    bends: bool
    takes_floats: bool
    needs_cpu: bool

def effect(name: str) -> Effect: ...

class Step:
    def __init__(self, **fields: Any) -> None: ...

class Axis:
    source: int
    size: int
    begin: int
    end: int
    start: float
    stop: float
    flipped: bool
    def nearest(self) -> _Rows: ...

class Op:
    kind: OpKind
    amount: float
    interpolation: Interpolation
    y: Axis
    x: Axis
    size: tuple[int, int]
    source_size: tuple[int, int]
    matrix: list[float]
    area: tuple[int, int, int, int]
    is_whole: bool

class PictureKind(enum.Enum):
    IMAGE = 0
    MASK = 1
    DENSE = 2
    INSTANCE = 3

class Motion:
    def __init__(
        self,
        kind: PictureKind,
        names: Sequence[str],
        fill: float,
        interpolation: Interpolation,
        vector_axes: int,
        scale: Sequence[float],
        /,
    ) -> None: ...

class Ops:
    source_size: tuple[int, int]
    def list(self) -> Sequence[Op]: ...
    def shape_after(self, channels: int, element: Element, /) -> tuple[int, int, int] | None: ...
    def adapted(self, motion: Motion, height: int, width: int, /) -> Ops: ...

class Steps:
    def __init__(self, steps: Sequence[Step], /) -> None: ...
    def draw(
        self, height: int, width: int, seed: int, boxes: Sequence[Sequence[float]], /
    ) -> Ops | Drawn: ...
    def draw_for(
        self,
        frame: Sequence[int],
        seed: int,
        boxes: Sequence[Sequence[float]],
        motion: Motion,
        size: Sequence[int],
        /,
    ) -> Ops | Drawn: ...

def move_boxes(
    ops: Ops, boxes: Sequence[Sequence[float]], /
) -> tuple[NDArray[np.float32], _Rows]: ...
def move_points(ops: Ops, points: NDArray[np.float32], flip_order: Sequence[int]) -> None: ...

class Mosaic:
    def __init__(
        self, height: int, width: int, chance: float, scale: Sequence[float], filled: Step, /
    ) -> None: ...
    def count(self, seed: int, /) -> int: ...

class BoxOrder(enum.Enum):
    XYXY = 0
    YXYX = 1
    XYWH = 2

class ObjectColumns:
    def __init__(
        self,
        box_keys: Sequence[str],
        order: BoxOrder,
        fractions: bool,
        fields: Sequence[Column],
        point_keys: Sequence[str],
        point_count: int,
        flip_order: Sequence[int],
        mask_key: str,
        moves: Sequence[bool],
        /,
    ) -> None: ...

class Output:
    def __init__(
        self,
        shape: Sequence[int],
        planar: bool,
        element: Element,
        levels: Sequence[int],
        factors: Sequence[float],
    ) -> None: ...

def probe_image(data: _Buffer, /) -> tuple[bool, int, int, int, int, bool, bool] | None: ...
def check_image(data: _Buffer, /) -> tuple[Decoded, str, bool, bool, bytes]: ...
def decode_image(
    data: _Buffer,
    channels: int,
    element: Element,
    ops: Ops,
    out: NDArray[Any],
    allow_reduced: bool,
    seek_points: bytes,
    /,
) -> tuple[Decoded, str, bool]: ...
def run_ops(
    pixels: NDArray[Any], shape: Sequence[int], element: Element, ops: Ops, out: NDArray[Any], /
) -> None: ...
def mix_up(
    batch: NDArray[Any], count: int, element: Element, own: float, other: float, /
) -> None: ...

class Shard:
    @staticmethod
    def of_file(
        path: bytes,
        offsets: _Offsets,
        is_fixed: bool,
        preload: bool,
        seek_point_path: bytes,
        seek_point_table: int | None,
        /,
    ) -> Shard | None: ...
    @staticmethod
    def noted_size(shard_size: int, /) -> int: ...
    @staticmethod
    def of_links(path: bytes, offsets: NDArray[np.uint64], seek_points: bytes, /) -> Shard: ...
    @staticmethod
    def stamp_of(paths: bytes, /) -> int: ...
    def read_link(self, record: int, /) -> tuple[bytes, bytes] | None: ...
    @staticmethod
    def of_bytes(data: _Buffer, offsets: _Offsets, /) -> Shard: ...

class ShardTable:
    def __init__(self, counts: Sequence[int], /) -> None: ...
    def attach(self, index: int, shard: Shard | None) -> None: ...
    def translate(
        self, index: int, keys: list[tuple[str, str]], class_key: str, classes: list[int], /
    ) -> None: ...
    def read_seek_points(self, row: int, crc: int, key: bytes, /) -> bytes: ...
    def is_attached(self, index: int, /) -> bool: ...
    def shard_of(self, row: int, /) -> int: ...
    def shards_of(self, rows: _Rows, /) -> list[int]: ...
    def rewritten(self, rows: _Rows, /) -> list[int]: ...
    def offset_of(self, row: int, /) -> int | None: ...
    def read_frame(self, row: int, /) -> bytes | None: ...

class ColumnKind(enum.Enum):
    INTS = 0
    FLOATS = 1
    FIXED_BYTES = 2
    BYTES = 3

class Column:
    def __init__(self, key: str, kind: ColumnKind, row_size: int, /) -> None: ...

class RawLayout:
    def __init__(
        self, height: int, width: int, planar: bool, size_keys: Sequence[str], /
    ) -> None: ...

class PictureColumn:
    def __init__(
        self,
        key: str,
        channels: int,
        raw: RawLayout | None,
        outputs: Sequence[Output],
        element: Element,
        motion: Motion,
        is_optional: bool,
    ) -> None: ...

class Program:
    def __init__(
        self,
        columns: Sequence[Column],
        pictures: Sequence[PictureColumn] = (),
        views: Sequence[Steps] = (),
        kept_keys: Sequence[str] = (),
        keep_payloads: bool = False,
        allow_reduced: bool = False,
        objects: ObjectColumns | None = None,
        mosaic: Mosaic | None = None,
        pads: bool = False,
        keeps_ops: bool = False,
    ) -> None: ...

class Job:
    failures: int
    spills: int
    seeks: int
    @overload
    def __init__(
        self,
        program: Program,
        handed: Sequence[Sequence[Any]],
        seeds: Sequence[int],
        outputs: Sequence[NDArray[Any] | None],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self,
        program: Program,
        table: ShardTable,
        rows: _Rows,
        seeds: NDArray[np.uint64] | None,
        outputs: Sequence[NDArray[Any] | None],
        partners: _Rows | None = None,
    ) -> None: ...
    def supply(self, row: int, framed: bytes, /) -> None: ...
    def amend(self, payloads: list[bytes], /) -> None: ...
    def draft(
        self,
        row: int,
        head: bytes,
        key: bytes,
        file: bytes,
        offset: int | None = None,
        size: int | None = None,
    ) -> None: ...
    def objects(self, view: int, /) -> list[list[Any] | None]: ...
    def sent_size(self, row: int, output: int, /) -> tuple[int, int]: ...
    def run(self, begin: int = 0, end: int = ...) -> None: ...
    def drawn(self, row: int, view: int, /) -> tuple[Ops, _Rows]: ...
    def failed(self, row: int, /) -> bool: ...
    def source_size(self, row: int, /) -> list[int]: ...
    def features(self, row: int, /) -> list[Any]: ...
    def take_spills(self, row: int, /) -> list[tuple[int, tuple[int, ...], NDArray[np.uint8]]]: ...
    def payload(self, row: int, /) -> bytes: ...
    def strings(self, column: int, /) -> list[bytes]: ...

KERNELS: list[str]
GROUP_SIZE: int
_Launch: TypeAlias = tuple[int, int, int, int]

class StagedBatch:
    decoded: int
    def __init__(self, job: Job, limit: int, /) -> None: ...
    def pad(self, output: int, height: int, width: int, /) -> None: ...
    def drop(self, row: int, /) -> None: ...
    def mix(self, output: int, own: float, other: float, box: Sequence[int] | None) -> None: ...
    def upload_size(self) -> int: ...
    def write(
        self, upload: NDArray[np.uint8], addresses: Sequence[int], /
    ) -> list[tuple[int, int, int, int, list[_Launch]]]: ...

def kernel_source() -> list[str]: ...
def run_kernel(launch: _Launch, memory: int, is_reversed: bool, /) -> None: ...
def dlpack_capsule(
    address: int,
    shape: Sequence[int],
    code: int,
    bits: int,
    device: tuple[int, int],
    owner: object,
    /,
) -> object: ...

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

_Patch: TypeAlias = tuple[NDArray[np.uint8], int, int, tuple[int, int]]

def fill_polygons(polygons: Sequence[Sequence[float]], height: int, width: int, /) -> _Patch: ...
def encode_patch(
    pixels: NDArray[np.uint8], top: int, left: int, size: tuple[int, int], /
) -> bytes: ...
def decode_patch(png: bytes, /) -> _Patch | None: ...
