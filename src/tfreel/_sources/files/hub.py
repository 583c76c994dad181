"""The splits and configurations of a dataset's shards, as the Hugging Face Hub lays them out."""

import contextlib
import re
from typing import Any

from tfreel._errors import UsageError
from tfreel._sources.files.splits import split_of_folder, split_of_path, splits_of_files
from tfreel._sources.files.tree import Entry, Tree

_PUSHED = re.compile(r"(\w+)-\d{5}(-of-\d{5}.*|\.tar)")
_CONVERTED = re.compile(r"(?:(.*)/)?([\w-]+)/\d+\.\w+")
_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)


def _several(tree: Tree, names: Any) -> UsageError:
    return UsageError(f"{tree.root} holds several datasets: {', '.join(sorted(names))}. Name one.")


def _matches(pattern: str, path: str) -> bool:
    wild = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|[*?])", pattern.removeprefix("./"))
    return bool(re.fullmatch("".join(wild.get(part) or re.escape(part) for part in parts), path))


def _by_card(tree: Tree, files: list[Entry]) -> dict[Entry, str | None]:
    """README.md may say which files make up each split of each configuration."""
    import yaml

    card = tree.get("README.md")
    matter = card and _FRONT_MATTER.match(
        tree.read(card).decode(errors="replace").replace("\r", "")
    )
    found: dict[str, dict[Entry, str | None]] = {}
    with contextlib.suppress(
        yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError
    ):
        for config in yaml.load(matter[1], yaml.BaseLoader)["configs"] if matter else ():
            stated = config["data_files"]
            own: dict[Entry, str | None] = {}
            for part in stated if isinstance(stated, list) else [stated]:
                split, paths = (
                    ("train", part) if isinstance(part, str) else (part["split"], part["path"])
                )
                for pattern in [paths] if isinstance(paths, str) else paths:
                    own |= {entry: split for entry in files if _matches(pattern, entry.path)}
            if own and (
                config.get("default") in ("true", "True") or config["config_name"] == "default"
            ):
                return own
            found |= {config["config_name"]: own} if own else {}
    if len(found) > 1:
        raise _several(tree, found)
    return next(iter(found.values()), {})


def splits_of_shards(
    tree: Tree, files: list[Entry], *, reads_card: bool
) -> dict[Entry, str | None]:
    """Returns those that belong to the dataset, each with its split."""
    if found := _by_card(tree, files) if reads_card else {}:
        return {entry: found[entry] for entry in files if entry in found}
    usual = splits_of_files([entry.path for entry in files])
    pushed = {e: match for e in files if (match := _PUSHED.fullmatch(e.name))}
    converted = {e: match for e in files if (match := _CONVERTED.fullmatch(e.path))}
    homes = {
        e.folder
        for e, match in pushed.items()
        if "-of-" in match[2] and not split_of_path(e.folder)
    }
    splits = {entry: usual[entry.path] for entry in files}
    if len(converted) == len(files) and any(split_of_folder(own[2]) for own in converted.values()):
        homes = {match[1] or "" for match in converted.values()}
        splits = {entry: split_of_folder(own[2]) or own[2] for entry, own in converted.items()}
    # A tar's first word may as well be the dataset's name, unless one of those words is a split.
    names_splits = any(split_of_folder(match[1]) for match in pushed.values())
    splits |= {
        e: own[1]
        for e, own in pushed.items()
        if names_splits or ("-of-" in own[2] and not splits[e])
    }
    if len(homes) > 1:
        raise _several(tree, homes)
    return splits
