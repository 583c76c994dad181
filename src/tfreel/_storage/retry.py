"""Tells passing faults of remote storage from lasting ones, and retries the first kind."""

import email.utils
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from tfreel._errors import Error, ForbiddenError, StorageError

T = TypeVar("T")

ATTEMPTS = 7
FIRST_PAUSE = 0.1  # seconds; it doubles each time
_LONGEST_PAUSE = 3600
_QUERY = re.compile(r"\?[^\s'\"]*")
_USER = re.compile(r"(?<=://)[^/\s]*@")
_jitter = random.Random()  # the global generator belongs to the user


def redact(text: str) -> str:
    return _USER.sub("", _QUERY.sub("", text))


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error. fsspec wraps any failed request as 'not found'."""
    while error is not None:
        response = getattr(error, "response", None)
        metadata = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        status = metadata.get("HTTPStatusCode") or getattr(error, "status", None)
        # Azure's, and the Hub's.
        status = status or getattr(error, "status_code", getattr(response, "status_code", None))
        if type(error) is OSError and str(error).startswith("Forbidden"):  # gcsfs's 403
            status = 403
        if type(error).__name__ == "HttpError":  # gcsfs's; aiohttp has a `code` for a short body
            status = getattr(error, "code", None)
        if isinstance(status, int) and status >= 400:
            return status
        error = error.__cause__
    return None


def _is_absence(error: Exception, status: int | None) -> bool:
    if status is not None:
        return status == 404
    # Over HTTP, fsspec also says "not found" if the server was never reached.
    cause = error.__cause__
    is_in_transit = isinstance(cause, OSError) or type(cause).__module__.startswith("aiohttp")
    is_in_transit &= not isinstance(cause, FileNotFoundError)
    return isinstance(error, FileNotFoundError) and not is_in_transit


def _is_lasting(error: Exception, status: int | None) -> bool:
    if status is not None:
        return status < 500 and status not in (408, 429)
    lasting = PermissionError | NotImplementedError | TypeError | ValueError
    return isinstance(error, lasting) or "Credentials" in type(error).__name__


def _asked_pause(error: BaseException | None) -> float:
    """Returns the seconds that a busy server asks for, in Retry-After or the Hub's RateLimit."""
    while error is not None:
        response = getattr(error, "response", None)
        stated = (
            response.get("ResponseMetadata", {}).get("HTTPHeaders")
            if isinstance(response, dict)
            else None
        )
        headers = (
            stated or getattr(error, "headers", None) or getattr(response, "headers", None) or {}
        )
        lower = {str(name).lower(): str(value) for name, value in headers.items()}
        if found := re.fullmatch(r"(\d{1,6})", lower.get("retry-after", "")) or re.search(
            r"\bt=(\d{1,6})", lower.get("ratelimit", "")
        ):
            return min(int(found[1]), _LONGEST_PAUSE)
        if date := email.utils.parsedate_tz(lower.get("retry-after")):
            return min(email.utils.mktime_tz(date) - time.time(), _LONGEST_PAUSE)
        error = error.__cause__
    return 0


def _pause(state: tenacity.RetryCallState) -> float:
    asked = _asked_pause(state.outcome.exception() if state.outcome else None)
    return max(asked, FIRST_PAUSE * 2.0 ** (state.attempt_number - 1) * _jitter.uniform(0.5, 1))


def _drop_traceback(state: tenacity.RetryCallState) -> None:
    """Clients keep errors in cycles, and the callers' frames would keep evicted shards open."""
    if state.outcome and (error := state.outcome.exception()):
        error.__traceback__ = None


def _verdict(name: str, error: Exception, times: object) -> Exception:
    status, root = _status(error), error.__cause__ or error
    found = f"HTTP {status}" if status else redact(f"{type(root).__name__} {root}").strip()
    if _is_absence(error, status):
        return FileNotFoundError(2, "No such object", name)
    if status == 412:  # a write that was to create the object found one
        return FileExistsError(17, "The object exists", name)
    if _is_lasting(error, status):
        kind = ForbiddenError if status == 403 else StorageError
        return kind(f"{name}: refused ({found}). Check the address and credentials.")
    return StorageError(
        f"{name}: failed {times} times, last with {found}. "
        "Check the server and the network, then try again."
    )


def with_retries(name: str, call: Callable[[], T], *, was_retried: bool = False) -> T:
    """Errors are raised without their cause, which may quote a signed URL.

    `was_retried` says that the client itself tries again, except after a stall or a short body.
    """

    def may_pass(error: BaseException) -> bool:
        if not isinstance(error, Exception) or isinstance(error, Error):
            return False
        if _is_absence(error, _status(error)) or _is_lasting(error, _status(error)):
            return False
        return not was_retried or type(error) is ConnectionError or isinstance(error, TimeoutError)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_pause,
        before_sleep=_drop_traceback,
        reraise=True,
    )
    try:
        return retrying(call)
    except Error:
        raise
    except Exception as error:
        verdict = _verdict(name, error, ATTEMPTS if may_pass(error) else "several")
        error.__traceback__ = None  # as between attempts
    try:
        raise verdict
    finally:
        del verdict  # or it and this frame would be a cycle
