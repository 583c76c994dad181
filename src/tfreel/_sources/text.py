"""Text files in whatever encoding they were saved."""

import codecs
import contextlib
import json
import re
import unicodedata
from typing import Any

from tfreel._errors import DataError, UsageError
from tfreel._json import MAX_DEPTH, load_json

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LEGACY = ("gbk", "big5", "shift_jis", "euc_kr", "cp1252")
_SUPERSETS = {"gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
_UNLIKELY = re.compile("[\x80-\x9f\ue000-\uf8ff]")
_SPLIT_NAME = re.compile(
    r"(?:seg_)?(train|training|val|valid|validation|test|testing|dev|eval)"
    r"(?:[-_ ]?(?:images?|imgs?|set|data|\d+))?",
    re.IGNORECASE,
)
_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train|validation|valid|val|test|dev)(?![a-z])")


def split_of_folder(name: str) -> str | None:
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower().removesuffix("ing") if match else None


def split_of_path(folder: str) -> str | None:
    return next(filter(None, map(split_of_folder, folder.split("/"))), None)


def split_in_name(name: str) -> str | None:
    found = _SPLIT_WORD.findall(name.lower())
    return found[-1] if found else None


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def legacy_readings(data: bytes) -> dict[str, str]:
    found: dict[str, str] = {}
    for legacy in _LEGACY:
        with contextlib.suppress(UnicodeDecodeError):
            text = _tidy(data.decode(_SUPERSETS.get(legacy, legacy)))
            if text not in found.values() and not _UNLIKELY.search(text):
                found[legacy] = text
    return found


def readings(data: bytes, encoding: str | None, name: str) -> dict[str, str]:
    """Each distinct text that the bytes could be, by encoding, with plain line ends."""
    sure = next((marked for mark, marked in _MARKS if data.startswith(mark)), None)
    if not sure and not encoding and data[:256].count(0) > len(data[:256]) / 8:
        sure = "utf-16-le" if data[1:256:2].count(0) > data[:256:2].count(0) else "utf-16-be"
    try:
        chosen = sure or encoding or "utf-8"
        return {chosen: _tidy(data.decode(_SUPERSETS.get(chosen.lower(), chosen)))}
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        problem = DataError(f"{name}, line {line}: this is not {chosen}. Name its --encoding.")
        if sure or encoding:
            raise problem from None
    found = legacy_readings(data)
    if not found:
        raise problem
    return found


def ambiguous_encoding(found: dict[str, str], name: str) -> UsageError:
    lines = {encoding: text.split("\n") for encoding, text in found.items()}
    at = next(i for i, line in enumerate(next(iter(lines.values()))) if not line.isascii())
    shown = "; ".join(f"{own[at].strip()[:40]!r} as {encoding}" for encoding, own in lines.items())
    return UsageError(
        f"{name} is not UTF-8, and line {at + 1} reads {shown}. Choose with --encoding."
    )


def read_text(data: bytes, encoding: str | None, name: str) -> str:
    found = readings(data, encoding, name)
    if len(found) > 1:
        raise ambiguous_encoding(found, name)
    return next(iter(found.values()))


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    try:
        return load_json(text)
    except json.JSONDecodeError as error:
        where = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise DataError(f"{where}: this is not JSON ({error.msg}). Mend it there.") from None
    except ValueError:
        raise DataError(
            f"{name}: its JSON nests too deeply (over {MAX_DEPTH}) or holds an absurd number."
        ) from None


def class_name(text: str) -> str:
    """Without padding, and with accents joined to their letters: macOS stores them apart."""
    return unicodedata.normalize("NFC", text.strip().strip("\0"))


def read_names(text: str) -> list[str]:
    return list(filter(None, map(class_name, text.split("\n"))))


def parse_coordinate(value: object) -> float:
    """A coordinate has no thousands separator, so a comma in it is the decimal mark."""
    text = unicodedata.normalize("NFKC", str(value))
    return float(text.replace(",", ".").replace("\u2212", "-"))


def is_true(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "1,0", "true", "yes")
