"""Local files, URLs and the user's cache folder."""

import os
import re
from typing import TypeAlias
from urllib.parse import unquote

from tfreel._errors import UsageError
from tfreel._storage.location import URL, Local, Location, Stat, local

__all__ = ["Local", "Location", "PathLike", "Stat", "local", "locate"]

PathLike: TypeAlias = str | os.PathLike[str] | Location


def _of_file_url(rest: str) -> Local:
    """A path that exists as it is written is taken so, since people also glue file:// to paths."""
    rest = re.sub("^localhost(?=/)", "", rest)
    if os.name == "nt":
        rest = re.sub("^/(?=[a-zA-Z](:|%3[aA]))", "", rest)
    return local(rest if os.path.lexists(rest) else unquote(rest, errors="surrogateescape"))


def locate(path: PathLike) -> Location:
    if isinstance(path, Location):
        return path
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"Expected a path or a URL, not {path!r:.80}.")
    text = os.fspath(path)
    scheme = text.partition(":")[0].lower() if URL.match(text) else None
    if scheme is None:
        return local(text)
    if scheme == "file":
        return _of_file_url(text[len("file://") :])
    from tfreel._storage.remote import Remote
    from tfreel._storage.web import Web

    return Web(text) if scheme in ("http", "https") else Remote(text)
