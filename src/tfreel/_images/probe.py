"""Identifies an image by its content, without decoding it."""

import contextlib
import functools
import importlib
import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tfreel import _native
from tfreel._errors import Error, ImageError, missing_extra
from tfreel._images.readers import Header

if TYPE_CHECKING:
    from PIL import ImageFile

_MAGIC = {
    # It may begin as a TIFF.
    "dicom": rb".{128}DICM|\x08\0[\0\x05\x08]\0(?:UL|CS|[\x04-\x40]\0\0\0)",
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "avif": rb"....ftyp(?:avi[fs]|m(?:if|sf)1.{4,24}avi[fs])",
    "heif": rb"....ftyp(?:he[iv][cxms]|mif1|msf1)",
    "jpeg2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "ppm": rb"P[1-6]\s+[#\d]",
    "pfm": rb"P[Ff]\s+\d+\s+\d+\s+-?\d",
    "flo": rb"PIEH",
    "npy": rb"\x93NUMPY",
}
MAGIC_SIZE = 132
_READERS = ("dicom", "tiff", "pfm", "flo", "npy")  # the modules of `readers`
_FORMAT = re.compile(b"|".join(b"(%s)" % magic for magic in _MAGIC.values()), re.DOTALL)
_FORMATS = list(_MAGIC)
_AV1_FLAGS = re.compile(rb"av1C\x81.(.)", re.DOTALL)
_PPM_MAXIMUM = re.compile(rb"P[36](?:(?:\s|#[^\n]*\n)+(\d+)){3}")

EXTENSIONS = {
    "jpg", "jpeg", "jpe", "jfif", "mpo", "png", "apng", "gif", "webp", "bmp", "dib", "tif", "tiff",
    "avif", "avifs", "heic", "heif", "hif", "jp2", "ppm", "pgm", "pbm", "pnm", "dcm",
    "dicom", "pfm", "flo",
}  # fmt: skip


class ImageInfo(NamedTuple):
    format: str
    height: int
    width: int
    colours: int  # 1 for grey, 3, or 4 for CMYK
    bits: int
    has_alpha: bool
    has_metadata: bool = False  # a JPEG's EXIF or XMP
    header: Header | None = None  # if one of the `readers` decodes it

    @property
    def dtype(self) -> str:
        return self.header.dtype if self.header else "uint16" if self.bits > 8 else "uint8"

    @property
    def channels(self) -> int:
        """Those of one page, without alpha."""
        return self.header.channels if self.header else min(self.colours, 3)

    @property
    def pages(self) -> int:
        return self.header.pages if self.header else 1


def format_of(data: bytes) -> str | None:
    match = _FORMAT.match(data)
    return _FORMATS[match.lastindex - 1] if match and match.lastindex else None


def has_image_extension(name: str) -> bool:
    return name.rpartition(".")[2].lower() in EXTENSIONS


def check_pixel_count(height: int, width: int) -> None:
    if height * width > _native.MAX_PIXELS:
        limit = _native.MAX_PIXELS // 10**6
        raise ImageError(
            f"too large: {height}x{width} is past the limit of {limit} megapixels. --tile cuts "
            "a TIFF up"
        )
    if not height * width:
        raise ImageError(f"no pixels: its size is {height}x{width}")


@functools.cache
def _enable_heif() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


@contextlib.contextmanager
def opened(data: bytes) -> Iterator["ImageFile.ImageFile"]:
    """Pillow's view of the image. Whatever goes wrong in the block becomes an ImageError."""
    from PIL import Image, UnidentifiedImageError

    name = format_of(data)
    if name is None:
        raise ImageError(f"not an image: it begins {data[:12]!r}" if data else "empty file")
    if name == "heif" and not _enable_heif():
        raise ImageError(missing_extra("heic", "no decoder: a HEIC image").rstrip("."))
    try:
        with Image.open(io.BytesIO(data), formats=[name.upper()]) as image:
            check_pixel_count(image.height, image.width)
            yield image
    except Error:
        raise
    except Image.DecompressionBombError:
        limit = _native.MAX_PIXELS // 10**6
        raise ImageError(
            f"too large: it is past the limit of {limit} megapixels. --tile cuts a TIFF up"
        ) from None
    except UnidentifiedImageError:
        raise ImageError(f"unreadable {name.upper()}: a damaged or unsupported header") from None
    except Exception as error:  # Pillow's decoders raise many unrelated types
        raise ImageError(f"unreadable {name.upper()}: {error}") from None


def _hidden_bits(name: str, data: bytes) -> int:
    """The depth of colour that Pillow reduces to 8 bits without a word, or 0."""
    if name == "avif" and (match := _AV1_FLAGS.search(data, 0, 4096)):
        flags = match[1][0]
        return 12 if flags & 0x20 else 10 if flags & 0x40 else 0
    if name == "ppm" and (match := _PPM_MAXIMUM.match(data, 0, 4096)):
        return 16 if int(match[1]) > 255 else 0
    return 0


def reader_for(name: str) -> Any:
    return importlib.import_module(f"tfreel._images.readers.{name}")


def info_of(name: str, header: Header) -> ImageInfo:
    height, width, channels, dtype, _ = header
    return ImageInfo(
        name, height, width, channels, int(re.sub(r"\D", "", dtype)), False, False, header
    )


def probe(data: bytes) -> ImageInfo:
    if found := _native.probe_image(data):
        check_pixel_count(found[1], found[2])
        return ImageInfo("jpeg" if found[0] else "png", *found[1:])
    name = format_of(data) or ""
    if name in _READERS and not (name == "tiff" and reader_for(name).is_photo(data)):
        header = reader_for(name).header(data)
        check_pixel_count(header.height, header.width)
        return info_of(name, header)
    with opened(data) as image:
        colours = 1 if image.mode[0] in "1LIF" and image.mode != "LAB" else 3
        tags = getattr(image, "tag_v2", {})
        deep = 16 if image.mode.startswith("I") else image.info.get("bit_depth", 8)
        bits = max(*(tags.get(258) or [deep]), _hidden_bits(name, data))
        return ImageInfo(name, image.height, image.width, colours, bits, image.mode[-1] == "A")
