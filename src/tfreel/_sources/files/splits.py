"""Tells from the name of a folder or a file which split it holds."""

import posixpath
import re
from collections.abc import Collection

_SPLIT_NAME = re.compile(
    r"(?:seg_)?(train|training|val|valid|validation|test|testing|dev|eval)"
    r"(?:[-_ ]?(?:images?|imgs?|set|data|\d+))?",
    re.IGNORECASE,
)
_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train|validation|valid|val|test|dev)(?![a-z])")
# Also as a part of CamelCase, and with the endings that a file's name is not searched for.
_AFFIXED = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(train|validation|valid|val|test|eval|dev)(?:ing)?)"
    r"(?:(?![a-z])|(?=crop|annot|mask|label))"
)
_IN_CHINESE = {
    "训练": "train", "訓練": "train", "验证": "val", "驗證": "val", "测试": "test", "測試": "test",
}  # fmt: skip
_CHINESE = re.compile(f"({'|'.join(_IN_CHINESE)})(?:数据|數據|資料|样本|樣本|图片|圖片)?集?")


def split_of_folder(name: str) -> str | None:
    """If the name says nothing else."""
    if match := _CHINESE.fullmatch(name):
        return _IN_CHINESE[match[1]]
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower().removesuffix("ing") if match else None


def split_of_path(folder: str) -> str | None:
    return next(filter(None, map(split_of_folder, folder.split("/"))), None)


def split_in_name(name: str) -> str | None:
    found = _SPLIT_WORD.findall(name.lower()) or [_IN_CHINESE[w] for w in _CHINESE.findall(name)]
    return found[-1] if found else None


def split_and_rest(name: str) -> tuple[str | None, str]:
    """`cats_train` is the split train, of cats."""
    matches = [*_AFFIXED.finditer(name), *_CHINESE.finditer(name)]
    if not matches:
        return None, name
    word, (start, end) = matches[-1][1], matches[-1].span()
    rest = "_".join(filter(None, (part.strip("-_. ") for part in (name[:start], name[end:]))))
    return _IN_CHINESE.get(word, word.lower()), rest


def around_split(name: str) -> tuple[str, str, str] | None:
    """Returns what stands before the word for a split, that word, and what follows it."""
    matches = [*_AFFIXED.finditer(name), *_CHINESE.finditer(name)]
    if not matches:
        return ("", name, "") if split_of_folder(name) else None
    start, end = matches[-1].span()
    return name[:start], name[start:end], name[end:]


def splits_of_files(paths: Collection[str]) -> dict[str, str | None]:
    """By the name of each file, or else by its folder."""
    places = {path: posixpath.split(posixpath.splitext(path)[0]) for path in paths}
    by_folder = splits_of({folder for folder, _ in places.values()})
    by_name = splits_of({name for _, name in places.values()})
    return {
        path: split_in_name(name) or by_folder[folder] or by_name[name]
        for path, (folder, name) in places.items()
    }


def splits_of(paths: Collection[str]) -> dict[str, str | None]:
    """A word within a name counts only if all have one and they differ: `bullet_train` is none."""
    plain = {path: split_of_path(path) for path in paths}
    loose = {path: plain[path] or split_and_rest(path)[0] for path in paths}
    return loose if all(loose.values()) and len(set(loose.values())) > 1 else plain
