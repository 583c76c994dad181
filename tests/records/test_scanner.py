"""Framing and compression: nothing is lost in silence, and damage costs only what it hit."""

import gzip
import io
import itertools
import struct
import sys
import zlib

import numpy as np
import pytest
from support import run_python

import tfreel
from tfreel import _native
from tfreel._dataset.stream import stream_reader
from tfreel._records.scanner import Block, Gap, RecordScanner

PAYLOADS = [b"hello", b"", b"a longer record than the others", b"last"]
FRAMES = [_native.frame(payload) for payload in PAYLOADS]
PLAIN = b"".join(FRAMES)
ENDS = list(itertools.accumulate(map(len, FRAMES)))
COMPRESSORS = [gzip.compress, zlib.compress]


def walk(data):
    found = list(RecordScanner(io.BytesIO(data), len(data)))
    payloads = [p for block in found if isinstance(block, Block) for _, p in block.payloads()]
    return payloads, [gap for gap in found if isinstance(gap, Gap)]


def header(length):
    crc = _native.crc32c(struct.pack("<Q", length))
    return struct.pack("<QI", length, ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def test_frames_are_those_that_tensorflow_writes():
    assert FRAMES[0].hex() == "0500000000000000eab2043e68656c6c6fbb1f1c19"
    assert FRAMES[1].hex() == "000000000000000029039807d8ea82a2"


def test_every_flipped_bit_costs_exactly_the_record_that_it_hit():
    for at, bit in itertools.product(range(len(PLAIN)), range(8)):
        damaged = bytearray(PLAIN)
        damaged[at] ^= 1 << bit
        hit = sum(at >= end for end in ENDS)
        payloads, gaps = walk(bytes(damaged))
        assert payloads == PAYLOADS[:hit] + PAYLOADS[hit + 1 :]
        assert [gap[:3] for gap in gaps] == [(ENDS[hit] - len(FRAMES[hit]), ENDS[hit], hit)]


def test_every_cut_inside_a_record_is_seen():
    for size in range(1, len(PLAIN)):
        payloads, gaps = walk(PLAIN[:size])
        assert payloads == PAYLOADS[: sum(size >= end for end in ENDS)]
        assert len(gaps) == (size not in ENDS)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_every_cut_of_a_compressed_file_is_seen(compress):
    data = compress(PLAIN)
    for size in range(1, len(data)):
        payloads, gaps = walk(data[:size])
        assert gaps
        assert payloads == PAYLOADS[: len(payloads)]
    assert payloads == PAYLOADS  # only the trailer was cut


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_no_flipped_bit_of_a_compressed_file_changes_data_in_silence(compress):
    data = compress(PLAIN)
    for at, bit in itertools.product(range(len(data)), range(8)):
        damaged = bytearray(data)
        damaged[at] ^= 1 << bit
        payloads, gaps = walk(bytes(damaged))
        assert set(payloads) <= set(PAYLOADS)
        assert gaps or payloads == PAYLOADS


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_members_and_streams_are_joined_wherever_they_are_split(compress):
    for at in range(len(PLAIN)):
        data = compress(PLAIN[:at]) + compress(b"") + compress(PLAIN[at:])
        assert walk(data) == (PAYLOADS, [])


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
@pytest.mark.parametrize("junk", [b"\n", bytes(40), b"some other bytes"])
def test_junk_at_the_end_is_reported_after_every_record(compress, junk):
    payloads, gaps = walk(compress(PLAIN) + junk)
    assert (payloads, len(gaps)) == (PAYLOADS, 1)


@pytest.mark.parametrize("size", [559_903, 35_615, 40_056])
def test_a_length_that_looks_like_a_magic_number_is_plain(size):
    assert walk(_native.frame(bytes(size))) == ([bytes(size)], [])


@pytest.mark.parametrize(("level", "window"), [(0, 15), (1, 15), (5, 15), (9, 15), (6, 9)])
def test_every_zlib_header_is_known(level, window):
    assert walk(zlib.compress(PLAIN, level, window)) == (PAYLOADS, [])


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_a_file_of_no_records_has_no_damage(compress):
    assert walk(compress(b"")) == ([], [])


def test_bytes_missing_from_a_record_do_not_cost_the_next():
    payloads, gaps = walk(PLAIN[: ENDS[1] + 20] + PLAIN[ENDS[1] + 30 :])
    assert (payloads, len(gaps)) == ([b"hello", b"", b"last"], 1)


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("levels", [16, 256])
def test_reading_goes_on_after_a_hole_in_a_compressed_stream(compress, levels):
    rng = np.random.default_rng(0)
    originals = [rng.integers(0, levels, 2000 + i, np.uint8).tobytes() for i in range(200)]
    data = bytearray(compress(b"".join(map(_native.frame, originals))))
    data[40_000:41_000] = b"\xff" * 1000
    payloads, gaps = walk(bytes(data))
    assert gaps
    assert payloads == [payload for payload in originals if payload in payloads]
    assert payloads[:15] == originals[:15]
    assert not any("follow its end" in gap.reason for gap in gaps)
    # Short matches carry the unknown bytes on, so compressible records may be lost for good.
    assert levels < 256 or len(payloads) >= 180


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (gzip.compress(b"<html>Not found</html>"), "HTML page"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"PK\x03\x04" + bytes(40) + PLAIN, "zip archive"),
        (b"inner.tfrecord".ljust(257, b"\0") + b"ustar".ljust(255, b"\0") + PLAIN, "tar archive"),
        (b"name,label\na.jpg,1\n", "text"),
        (b"", "empty"),
    ],
    ids=["lfs", "html", "gzipped html", "zip", "stored zip", "tar", "text", "empty"],
)
def test_another_kind_of_file_is_called_what_it_is(tmp_path, content, name):
    path = tmp_path / "a.tfrecord"
    path.write_bytes(content)
    for read in (tfreel.open, tfreel.stream, tfreel.inspect, tfreel.show):
        with pytest.raises(tfreel.DataError, match=rf"a\.tfrecord.*{name}"):
            read(path)
    assert name in tfreel.verify(path).faults[0].problem


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_declared_sizes_take_no_memory(tmp_path):
    limit = _native.MAX_PAYLOAD_SIZE
    files = {
        "large": header(limit) + bytes(100),
        "too-large": header(2**62) + bytes(100),
        "large-gzip": gzip.compress(header(limit) + bytes(100)),
        "bomb": gzip.compress(bytes(1 << 24)) * 10,
    }
    for name, content in files.items():
        (tmp_path / f"{name}.tfrecord").write_bytes(content)
    code = """
import glob, resource, sys, tfreel
tfreel.open, tfreel.stream, tfreel.verify
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (120 << 20),) * 2)
for path in glob.glob(sys.argv[1] + "/*"):
    try:
        tfreel.open(path)
    except tfreel.CorruptRecordError:
        print("refused")
"""
    assert run_python(code, tmp_path).split() == ["refused"] * 4


@pytest.mark.parametrize("past", range(-1, 10))
def test_a_gzip_trailer_across_a_read_boundary_hides_no_member(past):
    def member(size):
        return gzip.compress(_native.frame(bytes(size)), compresslevel=0)

    # TensorFlow loses what follows a member whose trailer crosses 256 KiB.
    end = (256 << 10) + past
    first = member(2 * end - len(member(end)))
    assert len(first) == end
    records = tfreel.stream(io.BytesIO(first + gzip.compress(b"") + gzip.compress(PLAIN)))
    assert len(list(stream_reader(records).entries())) == 1 + len(PAYLOADS)
