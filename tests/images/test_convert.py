import io
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps
from support import encoded, picture

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images import codec
from tfreel._images.convert import ImageOptions, convert

JPEG, PNG = encoded(picture(0, 64, 64), "JPEG"), encoded(picture())


def converted(data, **options):
    result = convert(data, ImageOptions(**options))
    if result.format == "raw":
        return np.frombuffer(result.data, result.dtype).reshape(result.shape), result
    return codec.decode(result.data, result.shape[2], result.dtype), result


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def exif(orientation):
    block = Image.Exif()
    block[274] = orientation
    return block


def as_pillow_shows(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return np.array(Image.alpha_composite(white, image.convert("RGBA")))[..., :3].astype(int)


@pytest.mark.parametrize(
    "data",
    [
        JPEG,
        PNG,
        JPEG + b"after the end",
        encoded(picture(), "JPEG", progressive=True),
        encoded(picture(), "JPEG", exif=exif(9)),
        encoded(picture(channels=1), "JPEG"),
        encoded(np.dstack([picture(), np.full((24, 32), 255, np.uint8)])),
    ],
    ids=range(7),
)
def test_bytes_that_all_decoders_agree_on_are_kept(data):
    _, result = converted(data)
    assert (result.data, result.changes) == (data, [])


def without_last_scan():
    data = encoded(picture(), "JPEG", progressive=True)
    return data[: data.rindex(b"\xff\xda")] + b"\xff\xd9"


@pytest.mark.parametrize(
    "data",
    [
        without_last_scan(),
        pytest.param(
            JPEG.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
            marks=pytest.mark.skipif(not _native.JPEG_DECODER, reason="Pillow does not object"),
        ),
        PNG[:-12],
        PNG[:-13] + bytes([PNG[-13] ^ 1]) + PNG[-12:],
        PNG[:33] + chunk(b"NEWS") + PNG[33:],
        PNG[:-12] + chunk(b"eXIf", exif(6).tobytes()[6:]) + PNG[-12:],
        *(encoded(picture(), kind) for kind in ("BMP", "GIF", "TIFF", "WEBP")),
    ],
    ids="scans stray no-end checksum critical late-exif bmp gif tiff webp".split(),  # noqa: SIM905
)
def test_other_files_are_stored_anew_and_counted(data):
    pixels, result = converted(data)
    assert result.data != data
    assert len(result.changes) == 1
    assert np.abs(pixels - as_pillow_shows(data)).mean() <= (2 if result.format == "jpeg" else 0)


@pytest.mark.parametrize("options", [{}, {"size": (8, 8)}, {"channels": 4}, {"depth": 16}])
@pytest.mark.parametrize(
    "data", [JPEG[:-200], JPEG[:-200] + b"\xff\xd9", PNG[:200]], ids=["cut", "closed", "png"]
)
def test_a_cut_file_is_refused_on_every_path(data, options):
    with pytest.raises(ImageError, match=r"^(damaged|unreadable) (JPEG|PNG)"):
        converted(data, **options)


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
def test_too_many_pixels_are_refused_from_the_header(kind):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0))
    bmp = encoded(picture(), "BMP")
    bmp = bmp[:18] + struct.pack("<ii", 60000, 60000) + bmp[26:]
    with pytest.raises(ImageError, match=r"too large.*megapixels"):
        converted(PNG[:8] + header + PNG[33:] if kind == "PNG" else bmp)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_photos_are_stored_upright(kind, orientation):
    data = encoded(picture(0, 48, 64), kind, exif=exif(orientation))
    shown = as_pillow_shows(data)
    assert np.abs(converted(data)[0] - shown).mean() < 2
    small = Image.fromarray(shown.astype(np.uint8)).resize((20, 30), Image.Resampling.BILINEAR)
    assert np.abs(converted(data, size=(30, 20), encode="png")[0] - np.int16(small)).mean() < 3


def test_transparency_is_laid_on_white_unless_it_is_kept():
    rgba = np.array([[[200, 0, 0, 0], [0, 0, 0, 128], [1, 2, 3, 255]]], np.uint8)
    pixels, result = converted(encoded(rgba))
    assert pixels.tolist() == [[[255] * 3, [127] * 3, [1, 2, 3]]]
    assert result.changes == ["transparency laid on white"]
    assert converted(encoded(rgba), channels=4)[1].data == encoded(rgba)
    keyed = encoded(rgba[..., :3], transparency=(0, 0, 0))
    assert converted(keyed, channels=4)[0][0, :, 3].tolist() == [255, 0, 255]


def test_grey_is_pillows_and_cmyk_becomes_rgb():
    grey = np.array(Image.fromarray(picture()).convert("L"))
    for options in ({}, {"encode": "raw"}):
        pixels, result = converted(PNG, channels=1, **options)
        assert np.array_equal(pixels[..., 0], grey)
        assert "colour made grey" in result.changes
    file = io.BytesIO()
    Image.fromarray(picture()).convert("CMYK").save(file, "JPEG", quality=98)
    pixels, result = converted(file.getvalue())
    assert np.abs(pixels - np.int16(picture())).mean() < 3
    assert result.changes == ["CMYK made RGB"]


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_are_scaled_or_kept(channels):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 7, channels), np.uint16)
    data = codec.encode(deep, "png")
    pixels, result = converted(data, channels=channels)
    assert np.array_equal(pixels, deep >> 8)
    assert result.changes[0] == "deep pixels scaled to 8 bits"
    for encode in ("keep", "raw"):
        assert np.array_equal(
            converted(data, channels=channels, dtype="uint16", encode=encode)[0], deep
        )


def test_depth_that_pillow_hides_is_not_lost_in_silence():
    data = b"P6 1 1 65535\n" + struct.pack(">3H", 0, 0x8080, 0xFFFF)
    pixels, result = converted(data)
    assert pixels.tolist() == [[[0, 128, 255]]]
    assert "deep pixels" in result.changes[0]
    with pytest.raises(ImageError, match="depth cannot be kept"):
        converted(data, dtype="uint16")


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"size": (10, 50)}, (10, 50)),
        ({"max_side": 16}, (12, 16)),
        ({"min_side": 12}, (12, 16)),
        ({"max_side": 99, "min_side": 99}, (24, 32)),
    ],
)
def test_sizes(options, shape):
    pixels, result = converted(PNG, **options)
    assert pixels.shape == (*shape, 3)
    assert (result.data == PNG) == (shape == (24, 32))


def test_crop_takes_the_middle_and_pad_adds_black():
    assert np.array_equal(converted(PNG, size=(24, 24), fit="crop")[0], picture()[:, 4:28])
    padded = np.pad(picture(), [(4, 4), (0, 0), (0, 0)])
    assert np.array_equal(converted(PNG, size=(32, 32), fit="pad")[0], padded)


def test_real_images_look_as_pillow_shows_them(real_data):
    pillow_heif.register_heif_opener()
    skipped = set()
    for path in sorted(real_data.glob("images/*/*")):
        if path.stat().st_size > 200_000:
            continue
        data = path.read_bytes()
        try:
            pixels, result = converted(data)
        except ImageError:
            skipped.add(path.name)
            continue
        error = np.abs(pixels - as_pillow_shows(data)).mean()
        assert error <= (2 if result.format == "jpeg" and result.changes else 0), path
        assert (result.data == data) == (not result.changes), path
    assert skipped <= {"LICENSE", "rgb32bf.bmp", "ultrahdr.jpg"} | {"multipage.tiff"}


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (2, 3), (6, 4)])
@pytest.mark.parametrize("levels", [3, 256], ids=["ties", "noise"])
@pytest.mark.parametrize("bits", [8, 16])
def test_every_png_filter_gives_libpng_s_pixels(colour_type, channels, levels, bits):
    for width in (1, 2, 3, 4, 5, 7, 8, 9, 37):
        shape = (60, 1 + width * channels * bits // 8)
        rows = np.random.default_rng(0).integers(0, levels, shape, np.uint8)
        rows[:, 0] = np.minimum((np.arange(60) + 5) % 23, 4)
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 60, bits, colour_type, 0, 0, 0))
        data = PNG[:8] + header + chunk(b"IDAT", zlib.compress(rows.tobytes())) + chunk(b"IEND")
        expected = imagecodecs.png_decode(data).reshape(60, width, channels)
        assert np.array_equal(codec.decode(data, channels, f"uint{bits}"), expected), width
