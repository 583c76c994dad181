"""Files that decoders disagree on.

Those in data/ are test patterns from libjpeg-turbo: sampled 4x2, arithmetic, and of two components.
"""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import encoded, picture, save, write_records

import tfreel
from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images import codec
from tfreel._images.convert import ImageOptions, convert
from tfreel._images.steps import draw_ops
from tfreel.transforms import RandomResizedCrop

DATA = Path(__file__).with_name("data")
JPEG = encoded(picture(0, 128, 128), "JPEG")
needs_decoder = pytest.mark.skipif(not _native.JPEG_DECODER, reason="built without libjpeg-turbo")


def halved(data):
    return data[: len(data) * 2 // 3] + b"\xff\xd9"


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def test_a_short_jpeg_is_refused_when_made_grey():
    with pytest.raises(ImageError, match="damaged JPEG"):
        convert(halved(JPEG), ImageOptions(channels=1))
    with pytest.raises(ImageError, match="damaged JPEG"):
        codec.decode(halved(JPEG), 1)


@needs_decoder
def test_a_short_cmyk_jpeg_is_refused():
    file = io.BytesIO()
    Image.fromarray(picture(0, 128, 128)).convert("CMYK").save(file, "JPEG")
    assert convert(file.getvalue(), ImageOptions()).changes == ["CMYK made RGB"]
    with pytest.raises(ImageError, match="damaged JPEG"):
        convert(halved(file.getvalue()), ImageOptions())


@needs_decoder
def test_data_left_after_the_last_block_is_named(tmp_path):
    suspect, harmless = JPEG[:-2] + b"left over" * 9 + JPEG[-2:], JPEG[:20] + b"gap" + JPEG[20:]
    save(tmp_path / "in/a/suspect.jpg", suspect)
    save(tmp_path / "in/a/harmless.jpg", harmless)
    report = tfreel.pack(tmp_path / "in", tmp_path / "out")
    assert (report.written, len(report.warnings)) == (2, 1)
    assert report.warnings[0].endswith("garbled: a/suspect.jpg.")
    with pytest.raises(tfreel.DataError, match=r"suspect\.jpg.*left over"):
        tfreel.pack(tmp_path / "in", tmp_path / "strict", strict=True)
    foreign = write_records(tmp_path / "x.tfrecord", [{"image": harmless}, {"image": suspect}])
    assert [fault.record for fault in tfreel.verify(foreign).faults] == [1]
    assert tfreel.open(foreign)[1]["image"].shape == (128, 128, 3)


@needs_decoder
def test_a_fill_byte_within_a_scan_is_no_damage():
    clean = encoded(picture(0, 128, 128), "JPEG", quality=100)
    at = clean.rindex(b"\xff\x00")
    filled = clean[:at] + b"\xff" + clean[at:]
    assert np.array_equal(codec.decode(filled), codec.decode(clean))
    assert convert(filled, ImageOptions()).shape == (128, 128, 3)


def test_two_colour_components_are_refused():
    with pytest.raises(ImageError, match="unreadable JPEG"):
        convert((DATA / "two.jpg").read_bytes(), ImageOptions())


@needs_decoder
def test_arithmetic_coding_is_not_kept():
    data = (DATA / "arithmetic.jpg").read_bytes()
    assert convert(data, ImageOptions()).changes == ["JPEG encoded anew"]


def test_a_reduced_crop_of_410_has_its_own_colours():
    data = (DATA / "410.jpg").read_bytes()
    for seed in range(20):
        plan = draw_ops([RandomResizedCrop(16)._step()], 241, 323, seed)
        reduced, full = (codec.decode(data, ops=plan, reduced=r) for r in (True, False))
        assert np.abs(reduced.astype(int) - full).max() < 12


STREAM = zlib.compress(bytes(41 * 40))
PALETTE, PIXELS = chunk(b"PLTE", bytes(12)), chunk(b"IDAT", STREAM)
ODD_CHUNKS = {
    "window": PALETTE + chunk(b"IDAT", b"\x08\x1d" + STREAM[2:]),
    "ragged palette": chunk(b"PLTE", bytes(13)) + PIXELS,
    "two palettes": PALETTE + PALETTE + PIXELS,
    "name": PALETTE + chunk(b"ab12") + PIXELS,
}


@pytest.mark.parametrize("name", ODD_CHUNKS)
def test_a_png_that_tensorflow_refuses_is_encoded_anew(name):
    def changes(chunks):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 40, 40, 8, 3, 0, 0, 0))
        data = b"\x89PNG\r\n\x1a\n" + header + chunks + chunk(b"IEND")
        return convert(data, ImageOptions()).changes

    assert changes(PALETTE + PIXELS) == []
    assert changes(ODD_CHUNKS[name]) == ["PNG encoded anew"]
