"""Text files in whatever encoding they were saved."""

import codecs
import json
import re
import unicodedata
from typing import Any

from tfreel._errors import DataError, UsageError
from tfreel._json import MAX_DEPTH, load_json

# By the names that people know, with the supersets that programs write under those names.
_LEGACY = {
    "gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949", "cp1252": "cp1252",
}  # fmt: skip
NUMBER = r"-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"  # a pattern for a coordinate
_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32")
_WORD = re.compile(r"(?:^| )[^\W\d_]")
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def readings(
    data: bytes, encoding: str | None, name: str, *, is_legacy: bool = False
) -> dict[str, str]:
    """Returns the texts that the bytes could be, by encoding, with plain line ends.

    The library's best guess is often wrong on a short list, so every candidate is kept.
    """
    from charset_normalizer import from_bytes

    tried = [*["utf_8"] * (not is_legacy), *_LEGACY.values(), *_WIDE]
    if encoding and not data.startswith(_MARKS):
        tried = [_LEGACY.get(encoding.lower(), encoding)]
    matches = from_bytes(
        data, threshold=1, cp_isolation=tried, preemptive_behaviour=False, enable_fallback=False
    )
    texts = {known: _tidy(str(match)) for match in matches for known in match.could_be_from_charset}
    # Latin letters in UTF-16 are valid UTF-8, with a zero between each two.
    if "\0" not in texts.get("utf_8", "\0")[:8]:
        return {"utf-8": texts["utf_8"]}
    if not texts and not is_legacy:
        line = data.decode(tried[0], "replace").partition("\ufffd")[0].count("\n") + 1
        raise DataError(
            f"{name}, line {line}: this is not {encoding or 'utf-8'}. Name its --encoding."
        )
    names = {superset: name for name, superset in _LEGACY.items()}
    in_order = sorted(texts.keys() - {"utf_8"}, key=lambda known: [*tried, known].index(known))
    first_to_give = {texts[known]: known for known in reversed(in_order)}
    return {names.get(k, k): texts[k] for k in in_order if first_to_give[texts[k]] == k}


def ambiguous_encoding(found: dict[str, str], name: str) -> UsageError:
    lines = {encoding: text.split("\n") for encoding, text in found.items()}
    at = next((i for i, row in enumerate(zip(*lines.values(), strict=False)) if len({*row}) > 1), 0)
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


def are_sentences(texts: list[str]) -> bool:
    """Long, and mostly all different. Chinese and Japanese have no spaces to count."""
    texts = list(filter(None, texts))
    long = {t for t in texts if len(_WORD.findall(t)) >= 4 or len(_IDEOGRAPH.findall(t)) >= 10}
    return len(long) > 0.6 * len(texts)


def parse_coordinate(value: object) -> float:
    """A coordinate has no thousands separator, so a comma in it is the decimal mark."""
    if type(value) is float:
        return value
    text = unicodedata.normalize("NFKC", str(value))
    return float(text.replace(",", ".").replace("\u2212", "-"))


def is_true(flag: object) -> bool:
    return bool(flag) and str(flag).strip().lower() in ("1", "1.0", "1,0", "true", "yes")


def with_plain_keys(described: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in described.items()}
