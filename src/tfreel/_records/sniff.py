"""Tells from its first bytes what a file is."""

import zlib
from typing import Literal

from tfreel import _native

Compression = Literal["none", "gzip", "zlib"]

HEAD_SIZE = 4096
WINDOW_BITS = {"gzip": 31, "zlib": 15}
GZIP_MAGIC = b"\x1f\x8b\x08"
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not the data. Run `git annex get`",
    b"<!doctype html": "an HTML page, probably from a failed download. Download it again",
    b"<html": "an HTML page, probably from a failed download. Download it again",
    b"<?xml": "an XML document, perhaps a server's error message. Download it again",
    b"pk\x03\x04": "a zip archive. Unzip it first",
    b"pk\x05\x06": "an empty zip archive",
    b"\xff\xd8\xff": "a JPEG image. `tfreel pack` makes TFRecords from a folder of images",
    b"\x89png": "a PNG image. `tfreel pack` makes TFRecords from a folder of images",
    b"par1": "a Parquet file",
    b"\x93numpy": "a NumPy array. `tfreel pack` makes TFRecords from it",
    b"\x89hdf": "an HDF5 file",
    b"(\xb5/\xfd": "compressed with Zstandard. Decompress it first",
    b"bzh": "compressed with bzip2. Decompress it first",
    b"\xfd7zxz": "compressed with xz. Decompress it first",
}


def starts_zlib(head: bytes) -> bool:
    is_deflate = len(head) >= 2 and head[0] & 0x8F == 8
    return is_deflate and int.from_bytes(head[:2], "big") % 31 == 0


def compression_of(head: bytes) -> Compression:
    # A plain file's first length can look like either magic number, so its CRC is asked first.
    if _native.read_header(head) is not None:
        return "none"
    return "gzip" if head.startswith(GZIP_MAGIC) else "zlib" if starts_zlib(head) else "none"


def _inflated(head: bytes) -> bytes:
    compression = compression_of(head)
    if compression == "none":
        return head
    try:
        return zlib.decompressobj(WINDOW_BITS[compression]).decompress(head, HEAD_SIZE)
    except zlib.error:
        return head


def starts_with_record(head: bytes) -> bool:
    return _native.read_header(_inflated(head)) is not None


def lookalike(head: bytes) -> str | None:
    """What a file seems to be instead of a TFRecord file. None if it may be a damaged one."""
    content = _inflated(head)
    if not content or _native.read_header(content) is not None:
        return None
    start = content.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for magic, description in _LOOKALIKES.items():
        if start.startswith(magic):
            return description
    if content[257:262] == b"ustar":
        return "a tar archive. Unpack it first"
    if len(content) >= 12 and all(byte >= 32 or byte in b"\t\r\n" for byte in content):
        return f"text, which begins {content[:40].decode(errors='replace')!r}"
    return None
