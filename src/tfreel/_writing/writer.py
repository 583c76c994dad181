"""The public writer of one file."""

import contextlib
import logging
import threading
from collections.abc import Mapping
from typing import Any, Self

from tfreel import _native
from tfreel._errors import DataError, UsageError
from tfreel._records.example import encode_record
from tfreel._storage import Location, PathLike, locate
from tfreel._text import check_choice
from tfreel._writing.shard_writer import ShardWriter
from tfreel._writing.values import columns_of, features_of


def already_exists(location: Location) -> UsageError:
    return UsageError(
        f"{location} already exists. Pass --overwrite (overwrite=True) to replace it."
    )


def compression_for(name: str, compression: str | None) -> str | None:
    check_choice("compression", compression, (None, "gzip", "zlib"))
    return compression or ("gzip" if name.endswith(".gz") else None)


class Writer:
    """Writes one TFRecord file, which appears only when it is complete.

    Numbers and flat lists become int64 or float32 lists, and text becomes UTF-8. Other arrays are
    stored as their raw bytes, with `KEY/shape` and `KEY/dtype` beside them.

    Example:
        with tfreel.Writer("mine.tfrecord") as writer:
            writer.write({"image": pixels, "label": 3, "name": "seven"})

    Args:
        path: A file name or a URL.
        compression: "gzip" or "zlib". A name that ends in .gz means "gzip".
        overwrite: Replaces a file that is there.
    """

    def __init__(
        self, path: PathLike, *, compression: str | None = None, overwrite: bool = False
    ) -> None:
        self._is_open = False
        self._location = locate(path)
        compression = compression_for(self._location.name, compression)
        if (found := self._location.stat()) and found.is_folder:
            raise UsageError(f"{self._location} is a folder. A Writer writes one file.")
        if found and not overwrite:
            raise already_exists(self._location)
        self._output = contextlib.ExitStack()
        file = self._output.enter_context(self._location.writing(replace=overwrite))
        self._shard = ShardWriter(file, compression)
        self._lock = threading.Lock()
        self._is_open = True

    def _put(self, framed: bytes, sizes: list[int] | None = None) -> None:
        with self._lock:
            if not self._is_open:
                raise UsageError(f"The writer of {self._location} is closed.")
            try:
                self._shard.write(framed, sizes)
            except OSError as error:  # half a record may be there, so the file must not appear
                self._discard(error)
                raise

    def write(self, record: Mapping[str, Any] | bytes) -> None:
        """Writes one record.

        Args:
            record: A dict, which becomes an Example, or bytes, which are written as they are.
        """
        is_payload = isinstance(record, bytes | bytearray | memoryview)
        self._put(_native.frame(record) if is_payload else encode_record(features_of(record)))  # type: ignore[arg-type]

    def write_batch(self, batch: Mapping[str, Any]) -> None:
        """Writes a record for each row, with the same bytes as `write` would.

        Args:
            batch: Arrays or lists of one length, by key.
        """
        try:
            lengths = {key: len(values) for key, values in batch.items()}
        except (TypeError, AttributeError):
            raise UsageError("A batch is a dict of arrays or lists, one entry a record.") from None
        if len(set(lengths.values())) != 1 or any(
            isinstance(v, str | bytes) for v in batch.values()
        ):
            raise UsageError(f"A batch needs arrays or lists of one length, not {lengths}.")
        rows = next(iter(lengths.values()))
        if rows and (columns := columns_of(batch, rows)) is not None:
            framed, sizes = _native.encode_columns(columns, rows)
            self._put(framed, sizes.tolist())
        else:
            by_row = zip(*batch.values(), strict=True)
            records = [encode_record(features_of(dict(zip(batch, r, strict=True)))) for r in by_row]
            self._put(b"".join(records), [len(record) for record in records])

    def close(self) -> None:
        """Completes the file. Having written no records is an error."""
        with self._lock:
            if not self._is_open:
                return
            self._is_open = False
            try:
                with self._output:
                    if not self._shard.records:
                        raise DataError(
                            f"No records were written, so {self._location} was not made."
                        )
                    self._shard.finish()
            except FileExistsError:
                raise already_exists(self._location) from None

    def _discard(self, error: BaseException) -> None:
        self._is_open = False
        self._output.__exit__(type(error), error, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is None:
            self.close()
        elif self._is_open:
            self._discard(error)

    def __del__(self) -> None:
        if self._is_open:
            message = "The writer of %s was never closed, so the file was not made."
            logging.getLogger("tfreel").warning(message, self._location)
