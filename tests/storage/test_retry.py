"""The errors are built as gcsfs, adlfs and huggingface_hub build them."""

from types import SimpleNamespace

import pytest

from tfreel._errors import ForbiddenError, StorageError
from tfreel._storage import retry


def caused(error, cause=None, **attributes):
    error.__cause__ = cause
    vars(cause or error).update(attributes)
    return error


HttpError = type("HttpError", (Exception,), {})


@pytest.mark.parametrize(
    ("error", "was_retried", "raised", "tries"),
    [
        (caused(FileNotFoundError(), KeyError()), False, FileNotFoundError, 1),
        (caused(FileNotFoundError(), Exception(), status_code=404), False, FileNotFoundError, 1),
        (caused(FileNotFoundError(), ConnectionResetError()), False, StorageError, 7),
        (caused(OSError(), response=SimpleNamespace(status_code=401)), False, StorageError, 1),
        (OSError("Forbidden: b/a/o/b\nno access"), True, ForbiddenError, 1),
        (caused(HttpError(), code=503), True, StorageError, 1),
        (ConnectionError("3 bytes came instead of 4"), True, StorageError, 7),
        (TimeoutError(), True, StorageError, 7),
    ],
)
def test_what_is_tried_again(monkeypatch, error, was_retried, raised, tries):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0)
    calls = []

    def call():
        calls.append(None)
        raise error

    with pytest.raises(raised):
        retry.with_retries("a", call, was_retried=was_retried)
    assert len(calls) == tries
