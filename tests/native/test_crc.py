import numpy as np
import pytest

from tfreel import _native


@pytest.fixture(params=["chosen", "portable"])
def path(request):
    _native.limit_instructions(0 if request.param == "portable" else 2)
    yield
    _native.limit_instructions(2)


def bitwise_crc(data):
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ 0x82F63B78 * (state & 1)
    return state ^ 0xFFFFFFFF


def test_known_values(path):
    known = {b"": 0, b"123456789": 0xE3069283, b"hello": 0x9A71BB4C, bytes(32): 0x8A9136AA}
    assert {data: _native.crc32c(data) for data in known} == known
    assert _native.frame(b"hello").hex() == "0500000000000000eab2043e68656c6c6fbb1f1c19"


@pytest.mark.parametrize("size", [1, 7, 8, 383, 384, 385, 3071, 3072, 3073, 9999])
def test_lengths_around_each_lane_size(path, size):
    data = np.random.default_rng(size).bytes(size + 1)[1:]
    expected = bitwise_crc(data)
    assert _native.crc32c(data) == expected
    assert _native.crc32c(data[size // 3 :], _native.crc32c(data[: size // 3])) == expected
