"""Where the values of an uncompressed Parquet column lie, which Arrow does not tell."""

import contextlib
from typing import Any, BinaryIO

_DATA_PAGE, _DATA_PAGE_V2, _PLAIN, _RUN_LENGTHS = 0, 3, 0, 3
_LARGEST_HEADER = 1 << 14


class _Thrift:
    """Reads the part of the compact protocol that a page's header uses."""

    def __init__(self, data: bytes) -> None:
        self._data, self.at = data, 0

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _unsigned(self) -> int:
        value = shift = 0
        while (byte := self._byte()) > 127:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def struct(self, depth: int = 3) -> dict[int, Any]:
        """Returns its numbers and structs, by field. Raises ValueError for anything unknown."""
        fields: dict[int, Any] = {}
        number = 0
        while byte := self._byte():
            number, kind = number + (byte >> 4), byte & 15
            if byte < 16 or kind not in (1, 2, 5, 6, 8, 12) or not depth:
                raise ValueError(kind)
            if kind == 12:
                fields[number] = self.struct(depth - 1)
            elif kind == 8:
                size = self._unsigned()
                self.at += size
            elif kind > 2:
                fields[number] = self._unsigned() >> 1  # none that matters is negative
        return fields


def plain_places(file: BinaryIO, chunk: Any, column: Any) -> list[tuple[int, int]] | None:
    """Returns each value's offset and size, unless they are compressed or in a dictionary.

    `chunk` and `column` are the footer's descriptions.
    """
    if chunk.compression != "UNCOMPRESSED" or chunk.has_dictionary_page:
        return None

    def past_value(at: int) -> int:
        file.seek(at)
        return at + 4 + int.from_bytes(file.read(4), "little")

    places, at = [], chunk.data_page_offset
    with contextlib.suppress(LookupError, ValueError, TypeError):
        while at < chunk.data_page_offset + chunk.total_compressed_size:
            file.seek(at)
            page = (header := _Thrift(file.read(_LARGEST_HEADER))).struct()
            end = (at := at + header.at) + page[3]
            if page[1] == _DATA_PAGE_V2 and page[8][4] == _PLAIN:
                at += page[8][5] + page[8][6]
            elif page[1] == _DATA_PAGE and (page[5][2], page[5][3]) == (_PLAIN, _RUN_LENGTHS):
                # The levels of repetition and of definition come first, as values do.
                for _ in filter(None, (column.max_repetition_level, column.max_definition_level)):
                    at = past_value(at)
            else:
                return None
            while at < end:
                start, at = at + 4, past_value(at)
                places.append((start, at - start))
            if at != end:
                return None
        return places
    return None
