"""Local files, URLs and the user's cache folder."""

import os
from typing import TypeAlias

from tfreel._errors import UsageError
from tfreel._storage.location import URL, Local, Location, Stat, local

__all__ = ["Local", "Location", "PathLike", "Stat", "local", "locate"]

PathLike: TypeAlias = str | os.PathLike[str] | Location


def locate(path: PathLike) -> Location:
    if isinstance(path, Location):
        return path
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"Expected a path or a URL, not {path!r:.80}.")
    text = os.fspath(path)
    if URL.match(text) and not text.startswith("file://"):
        from tfreel._storage.remote import Remote

        return Remote(text)
    return local(text.removeprefix("file://"))
