"""Turns the paths of one record's files into the patterns of all such records."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from tfreel._sources.files.join import matching
from tfreel._sources.files.splits import around_split, split_of_folder
from tfreel._sources.patterns import FieldFiles, Pattern, literal

_TOKEN = re.compile(r"x\d$|\d+|(?:(?!x\d$)[^\W\d_])+|.", re.DOTALL)
_ROLE = re.compile(r"(im(age|g)?|photo|rgb|input|left|right|depth|mask|label|seg|gt|target)", re.I)
_FACTOR = re.compile(r"x\d$")  # as in babyx4
_MARKS = "-_. "
_MOST_AFFIXES = 5  # words and marks, as in _gtFine_labelIds
_JUDGED_PATHS = 20_000


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _cores(path: str) -> list[str]:
    """Returns its name, and what is left without words at either end; the longest first."""
    tokens = _TOKEN.findall(stem_of(path))
    cuts = [(0, len(tokens))]
    for count in range(1, min(_MOST_AFFIXES + 1, len(tokens))):
        cuts += [(0, len(tokens) - count), (count, len(tokens))]
    cores = []
    for start, end in cuts:
        core, rest = "".join(tokens[start:end]), tokens[:start] + tokens[end:]
        # In cat_1 and cat_2 the number tells two pictures apart, whereas x4 is a word.
        words = [token for token in rest if token not in _MARKS]
        is_affix = not words or (words[0][0].isalpha() and not (start and words[-1].isdigit()))
        is_affix &= not any(word.isdigit() and len(word) > 2 for word in words)
        if is_affix and core == core.strip(_MARKS) and not _FACTOR.fullmatch(core):
            cores.append(core)
    return cores


def common_core(paths: Sequence[str]) -> str:
    first, *others = map(_cores, paths)
    shared = [core for core in first if all(core in own for own in others)]
    return max(shared, key=len, default="")


def split_word(path: str) -> str | None:
    found = (around_split(part) for part in path.split("/")[:-1])
    return next((split_of_folder(parts[1]) for parts in found if parts), None)


def closeness(first: str, second: str) -> int:
    shared = set(first.split("/")[:-1]) & set(second.split("/")[:-1])
    return len(shared) + (split_word(first) == split_word(second) is not None)


def namesakes(path: str, paths: Sequence[str]) -> list[str]:
    """Returns the files that may belong with that one, the closest first."""
    cores, folder, split = _cores(path), posixpath.dirname(path), split_word(path)
    numbered = [core for core in cores if re.search(r"\d", _FACTOR.sub("", core))] or cores
    sign = re.compile("|".join(map(re.escape, numbered)))
    found = [
        other
        for other in filter(sign.search, paths)
        if other != path and common_core([path, other]) in numbered
    ]
    if folder and _ROLE.fullmatch(stem_of(path)):  # as in case7/image.png and case7/mask.png
        beside = [other for other in paths if other.startswith(f"{folder}/") and other != path]
        found = [other for other in beside if _ROLE.fullmatch(stem_of(other))] or found
    found = [other for other in found if not split or split_word(other) in (None, split)]
    return sorted(found, key=lambda p: (-closeness(path, p), -len(common_core([path, p]))))


def _name_pattern(path: str, core: str, mark: str) -> str:
    stem = stem_of(path)
    if not core:
        return literal(stem)
    before, after = ("", stem[len(core) :]) if stem.startswith(core) else (stem[: -len(core)], "")
    split = around_split(after)
    if split and split_of_folder(split[1]) == split_word(path):  # as in training/21_training.tif
        return f"{literal(before)}{{_id{mark}}}{literal(split[0])}*{literal(split[2])}"
    return f"{literal(before)}{{_id{mark}}}{literal(after)}"


def _folder_parts(path: str, group: Sequence[str], mark: str) -> list[str]:
    """A folder that it shares with another file varies from record to record."""
    first, *others = (own.split("/")[:-1] for own in group)
    shared = [part for part in dict.fromkeys(first) if any(part in own for own in others)]
    parts, has_split = [], False
    for part in path.split("/")[:-1]:
        if not has_split and (found := around_split(part)):
            parts.append(f"{literal(found[0])}{{split}}{literal(found[2])}")
            has_split = True
        elif part in shared and f"{{_in{shared.index(part) + 1}{mark}}}" not in parts:
            parts.append(f"{{_in{shared.index(part) + 1}{mark}}}")
        else:
            parts.append(literal(part))
    return parts


Matches = list[list[tuple[str, dict[str, str]]]]  # for each pattern, its paths with their values


def matches_of(patterns: Sequence[str], paths: Sequence[str]) -> Matches:
    fields = [FieldFiles(str(n), "", (Pattern(text),)) for n, text in enumerate(patterns)]
    found: Matches = [[] for _ in patterns]
    for path in paths:
        if match := matching(fields, path):
            found[int(match.field.name)].append((path, match.values))
    return found


def pairs_of(matches: Matches, column: int = 1) -> list[tuple[str, str]]:
    """Returns the first pattern's paths with that one's, where each belongs to just the other."""
    first, second = matches[0], matches[column]
    names = sorted(first[0][1].keys() & second[0][1].keys()) if first and second else []
    tables = []
    for own in (first, second):
        keyed = [(tuple(map(values.get, names)), path) for path, values in own]
        counts = Counter(key for key, _ in keyed)
        tables.append({key: path for key, path in keyed if counts[key] == 1})
    return [(path, tables[1][key]) for key, path in tables[0].items() if key in tables[1]]


def _widened(parts: list[list[str]], paths: Sequence[str]) -> None:
    """A folder that only one file lies in may vary too, if that finds more pairs."""

    def worth() -> int:
        matches = matches_of(["/".join(own) for own in parts], paths)
        return min(len(pairs_of(matches, column)) for column in range(1, len(parts)))

    best = worth()
    for own in parts:
        for place, part in enumerate(own[:-1]):
            if "{" not in part:
                own[place] = "*"
                own[place], best = ("*", new) if (new := worth()) > best else (part, best)


def _narrowed(patterns: list[str], group: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Spells out each name and extension that has only one value."""
    matches = matches_of(patterns, paths)
    pairs = (pair for column in range(1, len(patterns)) for pair in pairs_of(matches, column))
    paired = {path for pair in pairs for path in pair} | set(group)
    values = [values for own in matches for _, values in own]
    for name in {name for own in values for name in own if name.startswith("_in")}:
        has_other_names = any("{_id" in pattern for pattern in patterns)
        if len(seen := {own[name] for own in values if name in own}) == 1 and has_other_names:
            patterns = [pattern.replace(f"{{{name}}}", literal(min(seen))) for pattern in patterns]
    for column, pattern in enumerate(patterns):
        compiled, own = Pattern(pattern), [path for path, _ in matches[column]]
        if len(extensions := {posixpath.splitext(path)[1] for path in own}) == 1:
            pattern = pattern.removesuffix(".*") + literal(extensions.pop()) * pattern.endswith(
                ".*"
            )
        found = [
            (word, path) for path in own if (word := (compiled.match(path) or {}).get("split"))
        ]
        words = {word: None for word, _ in found}
        kept = [*{word: None for word, path in found if path in paired or split_of_folder(word)}]
        if kept and len(kept) < len(words):
            pattern = pattern.replace("{split}", f"{{split={'|'.join(kept)}}}")
        patterns[column] = pattern
    return patterns


def patterns_of(group: Sequence[str], paths: Sequence[str], mark: str = "") -> list[str]:
    """`group` are the files of one record. `mark` keeps the names apart from those of others."""
    core = common_core(group)
    parts = [[*_folder_parts(p, group, mark), _name_pattern(p, core, mark)] for p in group]
    stems = ["/".join(own) for own in parts]
    for own, stem, path in zip(parts, stems, group, strict=True):
        # Of a.jpg and a.png, only the extension tells which is which.
        own[-1] += literal(posixpath.splitext(path)[1]) if stems.count(stem) > 1 else ".*"
    if len(paths) <= _JUDGED_PATHS or not core:
        _widened(parts, paths)
    else:  # files are sampled by the end of their number, so that those of a record stay together
        _widened(parts, [path for path in paths if core[-1:] + "." in path or core[-2:] in path])
    return _narrowed(["/".join(own) for own in parts], group, paths)
