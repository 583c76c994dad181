"""fsspec's file system for each scheme, set up so that faults come to us soon."""

import os
from typing import Any

from tfreel._errors import UsageError, import_extra, missing_extra

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
# These are only read. adlfs's copy returns before it is done, so a commit could delete its only
# copy of a shard; and the Hub makes a commit of every file, which it limits by the hour.
_PACKAGES = {"hf": "huggingface_hub", "az": "adlfs", "abfs": "adlfs", "abfss": "adlfs"}


def is_writable(scheme: str) -> bool:
    return scheme not in _PACKAGES


def retries_by_itself(scheme: str) -> bool:
    """gcsfs and the Hub's client make six tries that cannot be turned off."""
    return _EXTRAS.get(scheme) == "gcs" or scheme == "hf"


def pinned(url: str) -> str:
    """Returns an address on the Hub with its revision as a commit, which no later push changes."""
    system = file_system("hf", url)
    system.invalidate_cache()
    path = system.resolve_path(url.partition("://")[2])
    api = system._api  # noqa: SLF001
    commit = api.repo_info(path.repo_id, revision=path.revision, repo_type=path.repo_type).sha
    home = {"dataset": "datasets/", "space": "spaces/"}.get(path.repo_type, "")
    return f"hf://{home}{path.repo_id}@{commit}/{path.path_in_repo}".rstrip("/") if commit else url


def stall_limit() -> float:
    return float(os.environ.get("TFREEL_TIMEOUT", 30))


def _options(extra: str | None, purpose: str) -> dict[str, Any]:
    stall = stall_limit()
    if extra == "http":
        aiohttp = import_extra("aiohttp", extra, purpose)
        timeout = aiohttp.ClientTimeout(sock_connect=stall, sock_read=stall)
        client = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
        headers = {"Accept-Encoding": "identity"}
        return {"client_kwargs": client, "headers": headers, "encoded": True}
    if extra == "s3":
        once = {"total_max_attempts": 1}  # retries would otherwise multiply
        return {"config_kwargs": {"read_timeout": stall, "retries": once}}
    if extra == "gcs":
        return {"requests_timeout": 10 * stall}  # for a whole request, not for a pause in it
    return {}


def file_system(scheme: str, url: str) -> Any:
    extra, purpose = _EXTRAS.get(scheme), f"A {scheme}:// address"
    try:
        import fsspec

        kind = fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        if extra:
            raise UsageError(missing_extra(extra, purpose)) from None
        package = _PACKAGES.get(scheme) or error.name
        advice = f"Run `pip install {package}`." if package else str(error)
        raise UsageError(f"{purpose} needs another package. {advice}") from None
    except ValueError:
        raise UsageError(f"{scheme}:// is not known. Use s3, gs, http or https.") from None
    # adlfs finds its account in the URL. s3fs and gcsfs could take a name's end for a version.
    options = _options(extra, purpose) if extra else kind._get_kwargs_from_urls(url)  # noqa: SLF001
    # The Hub's `info` looks into the cache of listings.
    system = kind(use_listings_cache=scheme == "hf", **options)
    if extra == "s3":
        system.retries = 1
    return system
