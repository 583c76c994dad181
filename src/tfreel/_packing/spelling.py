"""Spells a call of `pack` as a command, with what detection has decided."""

import os
from collections.abc import Mapping
from typing import Any

from tfreel._options import ON_BY_DEFAULT, as_flags, options_of
from tfreel._packing.config import GROUPS
from tfreel._sources.options import SourceOptions
from tfreel._sources.source import Source
from tfreel._storage import Location, locate


def _plain(value: Any) -> Any:
    """Returns None for what a command cannot say. An address loses its credentials."""
    if isinstance(value, os.PathLike | Location) or (isinstance(value, str) and "://" in value):
        return os.fspath(value) if isinstance(value, os.PathLike) else str(locate(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float) else None


def stated_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    names = (name for group in GROUPS for name in options_of(group))
    found = {name: _plain(given.get(name)) for name in names if name != "dry_run"}
    return {
        name: value
        for name, value in found.items()
        if value is not None and (value is not False or name in ON_BY_DEFAULT)
    }


def reading_options(stated: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """Returns the keywords that say how the source is read, whether given or detected."""
    own = {name: value for name, value in stated.items() if name in options_of(SourceOptions)}
    settled = {name: source.decided.get(name) for name in ("mask_values", "pages")}
    kind = {"kind": source.options["kind"]} if "kind" in source.options else {}
    return (
        kind
        | own
        | dict(source.options)
        | {name: value for name, value in settled.items() if value}
    )


def command_for(source: Any, dest: Location, keywords: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns nothing if the source, or an option, exists only in Python."""
    paths = source if isinstance(source, list | tuple) else [source]
    has_lists = any(isinstance(keywords.get(name), list) for name in ("classes", "exclude"))
    if has_lists or not all(isinstance(path, str | os.PathLike | Location) for path in paths):
        return ()
    return "tfreel", "pack", *map(_plain, paths), str(dest), *as_flags(keywords)
