"""Counts the damaged records that a loader has replaced, and stops it when there are too many."""

import logging

from tfreel._errors import DataError, Error

_log = logging.getLogger("tfreel")
_FEWEST_OF_A_DATASET, _FEWEST_OF_A_STREAM = 10, 100


class Skips:
    def __init__(self, records: int | None) -> None:
        """A stream's number of records is None, and its limit grows as it is read."""
        self._limit = _FEWEST_OF_A_DATASET if records else _FEWEST_OF_A_STREAM
        self.places: dict[tuple[str, int | None], str] = {}
        self.allow_for(records or 0)

    def allow_for(self, records: int) -> None:
        self._limit = max(self._limit, records // 100)

    def note(self, file: str, record: int | None, error: Error) -> None:
        if (file, record) not in self.places:
            self.places[file, record] = str(error)
            _log.warning("Skipped: %s", error)
        if len(self.places) > self._limit:
            raise DataError(
                f"More than {self._limit:,} records are damaged, which is too many to skip. "
                f"The last: {error}"
            )
