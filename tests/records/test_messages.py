"""The corner cases of Example and TensorProto. Where parsers differ, protobuf's reading holds."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfreel._records.example import parse, payload_kind
from tfreel._records.tensor import parse_tensor


def part(tag, *content):
    data = b"".join(content)
    return bytes([tag, len(data)]) + data


def entry(key, *feature):
    return part(0x0A, part(0x0A, key), part(0x12, *feature))


def example(*feature):
    return part(0x0A, entry(b"a", *feature))


def ints(*content):
    return part(0x1A, *content)


def packed(*values):
    return part(0x0A, bytes(values))


ONE, UNKNOWN = ints(packed(1)), b"\x78\x01"
CASES = {
    "one": (bytes.fromhex("0a0c0a0a0a016112051a030a0101"), [1]),
    "negative": (example(ints(packed(*[255] * 9, 1))), [-1]),
    "float": (bytes.fromhex("0a0f0a0d0a0161120812060a040000803f"), [1.0]),
    "empty string": (bytes.fromhex("0a0b0a090a016112040a020a00"), [b""]),
    "empty list": (example(ints()), []),
    "no kind": (example(), None),
    "unpacked": (example(ints(b"\x08\x01\x08\x02")), [1, 2]),
    "unpacked floats": (example(part(0x12, b"\x0d", struct.pack("<f", 2.5))), [2.5]),
    "two runs": (example(ints(packed(1), packed(2))), [1, 2]),
    "mixed runs": (example(ints(b"\x08\x01", packed(2), b"\x08\x03")), [1, 2, 3]),
    "last key wins": (example(ONE) + example(ints(packed(2))), [2]),
    "last key has no kind": (example(ONE) + example(), None),
    "value first": (part(0x0A, part(0x0A, part(0x12, ONE), part(0x0A, b"a"))), [1]),
    "entry without value": (part(0x0A, part(0x0A, part(0x0A, b"a"))), None),
    "unknown in Example": (example(ONE) + UNKNOWN, [1]),
    "unknown in Features": (part(0x0A, UNKNOWN, entry(b"a", ONE)), [1]),
    "unknown in Feature": (example(UNKNOWN, ONE, UNKNOWN), [1]),
    "unknown in list": (example(part(0x0A, part(0x0A, b"x"), UNKNOWN)), [b"x"]),
    "last kind wins": (example(ONE, part(0x0A, part(0x0A, b"x"))), [b"x"]),
    "same kind twice": (example(ONE, ints(packed(2))), [1, 2]),
    "five-byte varint": (example(ints(packed(255, 255, 255, 255, 15))), [2**32 - 1]),
}


@pytest.mark.parametrize(("payload", "expected"), CASES.values(), ids=CASES)
def test_example(payload, expected):
    ((key, value),) = parse(payload).items()
    assert (key, value if value is None else list(value)) == ("a", expected)


def test_malformed_examples_are_refused():
    assert parse(example(part(0x12, part(0x0A, bytes(5))))) is None
    assert parse(example(ints(packed(128)))) is None
    assert parse(example(ONE)[:-1]) is None
    assert parse(b"") == {}


def test_a_feature_list_is_kept_beside_a_context_key_of_the_same_name():
    payload = example(ONE) + part(0x12, entry(b"a", part(0x0A, ONE), part(0x0A)))
    features = parse(payload)
    first, second = features["feature_lists/a"]
    assert (features["a"].tolist(), first.tolist(), second) == ([1], [1], None)
    assert payload_kind(payload) == "SequenceExample"


@pytest.mark.parametrize(
    ("stored", "dtype", "expected"),
    [
        ("08 04 12 08 12 02 08 02 12 02 08 02 22 04 01 02 03 04", "uint8", [[1, 2], [3, 4]]),
        ("08 01 12 00 22 04 00 00 80 3f", "float32", 1.0),
        ("08 07 12 04 12 02 08 02 42 02 61 62 42 01 63", "object", [b"ab", b"c"]),
        ("08 09 12 02 12 00", "int64", []),
        ("08 01 12 04 12 02 08 03 2a 04 00 00 80 3f", "float32", [1, 1, 1]),
        ("08 01 12 04 12 02 08 02", "float32", [0, 0]),
        ("08 01 12 00 2a 08 00 00 80 3f 00 00 00 40", "float32", 1.0),
        ("08 03 12 00 3a 0a ff ff ff ff ff ff ff ff ff 01", "int32", -1),
        ("08 0a 12 04 12 02 08 02 22 02 01 00", "bool", [True, False]),
        ("08 0e 12 00 22 02 80 3f", "float32", 1.0),
        ("08 13 12 00 6a 02 80 78", "float16", 1.0),
    ],
)
def test_tensor(stored, dtype, expected):
    tensor = parse_tensor(bytes.fromhex(stored))
    assert (tensor.dtype, tensor.tolist()) == (np.dtype(dtype), expected)


def test_impossible_tensors_are_refused():
    assert parse_tensor(bytes.fromhex("08 04 12 04 12 02 08 03 22 02 01 02")) is None
    assert parse_tensor(bytes.fromhex("08 01 12 09 12 07 08 80 80 80 80 80 01")) is None


@given(st.sampled_from([1, 3, 7, 9, 14, 19]), st.binary(max_size=24))
def test_any_bytes_are_a_tensor_or_not(code, rest):
    assert isinstance(parse_tensor(bytes([8, code, 0x12]) + rest), np.ndarray | None)
