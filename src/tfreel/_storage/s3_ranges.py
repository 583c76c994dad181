"""Ranged reads from S3 through obstore, which holds no GIL and takes an eighth of the CPU.

It borrows s3fs's endpoint and credentials. Whatever goes wrong, s3fs is asked instead, and judges.
"""

import functools
import os
import time
from datetime import UTC, datetime, timedelta
from typing import Any

_REST = 30  # seconds for which a bucket is left to s3fs after a fault
_BORROWED_FOR = timedelta(minutes=9)  # botocore renews credentials ten minutes before they end
_resting: dict[str, float] = {}


@functools.lru_cache(16)
def _store(system: Any, bucket: str, stall: float, process: int) -> Any:
    """A child of a fork needs connections of its own, hence `process`."""
    from fsspec.asyn import sync
    from obstore.store import S3Store

    client = system.s3
    source = client._request_signer._credentials  # noqa: SLF001

    def credentials() -> dict[str, Any]:
        own = sync(system.loop, source.get_frozen_credentials)
        keys = {"access_key_id": own.access_key, "secret_access_key": own.secret_key}
        return keys | {"token": own.token, "expires_at": datetime.now(UTC) + _BORROWED_FOR}

    endpoint, region = client.meta.endpoint_url, client.meta.region_name or "us-east-1"
    if endpoint.endswith(".amazonaws.com"):  # botocore follows a bucket to its region by itself
        headers = system.call_s3("head_bucket", Bucket=bucket)["ResponseMetadata"]["HTTPHeaders"]
        if (home := headers["x-amz-bucket-region"]) != region:
            endpoint, region = f"https://s3.{home}.amazonaws.com", home
    pause, is_anonymous = timedelta(seconds=stall), system.anon or source is None
    return S3Store(
        bucket,
        config={"endpoint": endpoint, "region": region, "skip_signature": is_anonymous},
        client_options={"allow_http": True, "read_timeout": pause, "timeout": 20 * pause},
        retry_config={"max_retries": 0},
        credential_provider=None if is_anonymous else credentials,
    )


def read_range(system: Any, url: str, offset: int, size: int, stall: float) -> bytes | None:
    bucket, _, key = url.partition("://")[2].partition("/")
    if time.monotonic() < _resting.get(bucket, 0):
        return None
    try:
        store = _store(system, bucket, stall, os.getpid())
        return bytes(store.get_range(key, start=offset, length=size))
    except Exception:
        _resting[bucket] = time.monotonic() + _REST
        return None
