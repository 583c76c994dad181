"""Steps from one header of a tar file to the next. On shards of small files, tarfile's own way
takes longer than checking the images."""

import re
import tarfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_BLOCK = tarfile.BLOCKSIZE
_END = bytes(_BLOCK)
_PAX_ENTRY = re.compile(rb"(?m)^\d+ (path|size)=(.*)$")
_LONGEST_EXTENSION = 1 << 20
_ADLER_MODULUS = 65521
_OF_NO_FILE = (tarfile.DIRTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGLINK)


class Header(NamedTuple):
    name: bytes
    offset: int  # of the member's data
    size: int
    checksum: int
    is_regular: bool


def _number(field: bytes) -> int:
    """In octal digits, or in GNU's binary form."""
    return int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.strip(b" \0") or b"0", 8)


def headers(file: BinaryIO, size: int) -> Iterator[Header]:
    """Raises tarfile.ReadError also where the file ends early, which tarfile itself lets pass."""
    at = 0
    extended: dict[bytes, bytes] = {}
    while file.seek(at) <= size and (block := file.read(_BLOCK)) != _END:
        try:
            checksum, kind = _number(block[148:156]), block[156:157]
            length = int(extended.get(b"size") or _number(block[124:136]))
            # The low half of Adler's checksum is the sum of the bytes, and one.
            total = (zlib.adler32(block) & 0xFFFF) - 1 - sum(block[148:156]) + 256
            is_sound = (total - checksum) % _ADLER_MODULUS == 0
        except (ValueError, IndexError):
            is_sound = False
        if not is_sound or not 0 <= length <= size - at - _BLOCK:
            raise tarfile.ReadError(f"there is no whole member at byte {at:,}")
        if kind == tarfile.XHDTYPE:
            extended = dict(_PAX_ENTRY.findall(file.read(min(length, _LONGEST_EXTENSION))))
        elif kind == tarfile.GNUTYPE_LONGNAME:
            extended = {b"path": file.read(min(length, _LONGEST_EXTENSION)).rstrip(b"\0")}
        elif kind not in _OF_NO_FILE:
            name = block[:100].partition(b"\0")[0]
            if block[257:263] == b"ustar\0" and block[345]:
                name = block[345:500].partition(b"\0")[0] + b"/" + name
            is_regular = kind in (tarfile.REGTYPE, tarfile.AREGTYPE)
            yield Header(extended.get(b"path", name), at + _BLOCK, length, checksum, is_regular)
            extended = {}
        elif kind == tarfile.DIRTYPE:
            extended = {}
        at += _BLOCK + -(-length // _BLOCK) * _BLOCK
    if at > size:
        raise tarfile.ReadError("its last member is not whole")
