"""The exceptions. Each can be built from its message alone, so that it pickles."""

import contextlib
import errno
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple


class Error(Exception):
    """The base of everything that tfreel raises."""


class UsageError(Error, ValueError):
    """The call is wrong: an option, a path or a missing extra."""


class DataError(Error):
    """The data has a fault."""


class CorruptRecordError(DataError):
    """A record is damaged.

    Args:
        message: What is wrong, and where.
        file: The name of the record's file.
        record: Its number within the file, counted from 0.
        offset: The place of its first byte.
    """

    def __init__(
        self, message: str, file: str = "", record: int | None = None, offset: int | None = None
    ) -> None:
        super().__init__(message)
        self.file = file
        self.record = record
        self.offset = offset


class ImageError(DataError):
    """An image cannot be used. The message is only the reason: the caller knows the place."""


class StorageError(Error):
    """Storage did not answer. Unlike a fault in the data, this is never skipped."""


class ForbiddenError(StorageError):
    """HTTP 403, which a store that may not be listed also says of what is not there."""


class Skip(NamedTuple):
    """An input that was left out."""

    source: str
    reason: str


class RecordLocation(NamedTuple):
    file: str
    record: int
    offset: int | None

    def __str__(self) -> str:
        offset = "" if self.offset is None else f", offset {self.offset}"
        return f"{self.file}, record {self.record}{offset}"

    def corrupt(self, found: str) -> CorruptRecordError:
        remedy = "`tfreel verify` lists every fault, and `tfreel repair` copies out what survives."
        return CorruptRecordError(f"{self}: {found}. {remedy}", *self)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(missing_extra(extra, purpose)) from error
    except ImportError as error:
        raise UsageError(f"{module} is installed, but cannot be imported: {error}") from error


def missing_extra(extra: str, purpose: str) -> str:
    return (
        f"{purpose} needs tfreel's `{extra}` extra: "
        f'run `pip install ".[{extra}]"` in tfreel\'s source folder.'
    )


@contextlib.contextmanager
def explaining_full_disk(work: str, outcome: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise Error(
            f"{work} stopped: {error.strerror}. Make room there and in the temporary folder, and "
            f"the same command {outcome}."
        ) from None
