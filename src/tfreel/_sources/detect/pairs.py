"""Proposes the patterns of records that have several files, such as a photo and its mask."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tfreel._errors import UsageError
from tfreel._schema.conventions import is_dense_key
from tfreel._sources.detect import templates
from tfreel._sources.detect.mask_signs import PREVIEW_FOLDER, is_named_as_mask, relation
from tfreel._sources.files.tree import Entry, Tree, is_same_place
from tfreel._sources.options import SourceOptions
from tfreel._sources.patterns import Texts
from tfreel._text import distinct, listed

# Says from some pairs of files, and from whether the second is called a mask, what the second is:
# "mask", "dense", "type" for a picture of another type, "scene" for the same scene, or "".
Judge = Callable[[list[tuple[str, str]], bool], str]
APART = "\0/"  # stands for the folder of --masks
_FIRST_WORDS = (
    "image", "images", "img", "rgb", "lr", "low", "lq", "input", "inputs", "source", "noisy",
    "blur", "hazy", "rain", "rainy", "left", "before", "pre", "t1", "a",
)  # fmt: skip
_SECOND_WORDS = (
    "hr", "high", "hq", "gt", "target", "targets", "output", "clean", "sharp", "right", "after",
    "post", "t2", "truth", "b",
)  # fmt: skip
_TAKEN_NAMES = ("mask", "label", "caption", "split", "filename", "height", "width", "channels")
_ASIDE = re.compile(r"SegmentationObject|_(colou?r|instanceIds)\.")
_FACE_MASKS = re.compile(r"(^|/)(with|without|no)[^/]*/[^/]*$", re.I)  # classes, as with_mask is
_MOST_FIELDS, _SEEDS, _MOST_FORMS = 6, 6, 6


class Member(NamedTuple):
    path: str
    kind: str  # image, mask or dense; or "doubtful" for an image that only its name speaks for


class TwoReadings(Exception):
    def __init__(self, problem: str, readings: dict[str, Texts]) -> None:
        self.problem, self.readings = problem, readings


def is_aside(path: str) -> bool:
    """Previews, and masks of objects beside those of classes."""
    return bool(_ASIDE.search(path)) or any(map(PREVIEW_FOLDER.fullmatch, path.split("/")[:-1]))


def _is_named(path: str) -> bool:
    return path.startswith(APART) or is_named_as_mask(Entry(path, 0, "", None))


def _words(path: str, others: Sequence[str]) -> list[str]:
    """Returns the words that only this path has."""
    core = templates.common_core([path, *others])
    plain = (" ".join(own.rpartition(".")[0].rsplit(core or "/", 1)) for own in (path, *others))
    own, *theirs = (re.findall(r"[^\W_]+", text.lower()) for text in plain)
    return [word for word in dict.fromkeys(own) if not any(word in words for words in theirs)]


def _rank(path: str, others: Sequence[str]) -> int:
    """A model's input comes before its target."""
    words = _words(path, others)
    return any(w in _SECOND_WORDS for w in words) - any(w in _FIRST_WORDS for w in words)


class _Search:
    def __init__(self, paths: Sequence[str], judge: Judge, is_sample: bool) -> None:
        self._paths, self._judge, self._is_sample = paths, judge, is_sample
        self._kinds: dict[tuple[str, ...], str] = {}

    def _kind(self, first: str, second: str) -> str:
        """Says what the files like `second` are to those like `first`, if anything."""
        patterns = tuple(templates.patterns_of([first, second], self._paths))
        if patterns not in self._kinds:
            matches = templates.matches_of(patterns, self._paths)
            self._kinds[patterns] = self._judged(first, second, matches)
        return self._kinds[patterns]

    def _judged(self, first: str, second: str, matches: templates.Matches) -> str:
        pairs, words = templates.pairs_of(matches), _words(second, [first])
        is_named = _is_named(second) and not _is_named(first) and not _FACE_MASKS.search(first)
        is_dense = is_dense_key("/".join(words)) and not is_named
        fewest = 0 if is_named or self._is_sample else 0.9 * len(matches[1])
        is_reversed = _is_named(first) and _words(first, [second]) and not _is_named(second)
        if not pairs or len(pairs) < fewest or first.startswith(APART) or is_reversed:
            return ""
        if second.startswith(APART) or is_dense:
            return "dense" if is_dense else "mask"
        if not is_named and not self._is_sample and 2 * len(pairs) < len(matches[0]):
            return ""
        are_twins = first.rpartition(".")[0] == second.rpartition(".")[0] and second[-4:] == ".png"
        found = self._judge(pairs, is_named) or (self._judge(pairs, True) if are_twins else "")
        if found in ("mask", "dense"):
            return found
        ranks = {_rank(first, [second]), _rank(second, [first])}
        are_beside = first.rpartition("/")[0] == second.rpartition("/")[0]
        if found == "type" or (found and (not are_beside or ranks == {-1, 1})):
            return "image"
        if found and len({path.rpartition("/")[0] for path, _ in pairs}) == 1:
            return "doubtful"  # whereas in class folders they are augmented copies
        return "doubtful" if ranks == {-1, 1} and words != ["b"] and words != ["a"] else ""

    def _around(self, seed: str) -> list[str]:
        """With many namesakes, the files are only numbered alike, as those of classes are."""

        def closest(paths: list[str]) -> list[str]:
            nearness = [templates.closeness(seed, path) for path in paths]
            return paths[: nearness.count(nearness[0])] if paths else []

        found = templates.namesakes(seed, self._paths)
        named = {path: None for path in found if _is_named(path) or is_dense_key(path)}
        best, others = closest([path for path in found if path not in named]), closest([*named])
        return list(dict.fromkeys(best * (len(best) < _MOST_FIELDS) + others))[:_MOST_FIELDS]

    def group(self, seed: str) -> list[Member]:
        """Returns the files of the seed's record, with an image first; or nothing."""
        around = [seed, *self._around(seed)]
        below = {
            (first, second): kind
            for first in around
            for second in around
            if first != second and seed in (first, second) and (kind := self._kind(first, second))
        }
        maps = {second: kind for (_, second), kind in below.items() if kind in ("mask", "dense")}
        if maps and seed not in maps:  # a mask knows best which images are its own
            return [] if self._is_seen(min(maps)) else self.group(min(maps))
        images = [p for p in dict.fromkeys(p for pair in below for p in pair) if p not in maps]
        # A mask that is not called one may pass for the image of another.
        images = [p for p in images if all(self._kind(o, p) != "mask" for o in images if o != p)]
        if not images:
            return []
        first, *images = sorted(images, key=lambda p: (_rank(p, [o for o in images if o != p]), p))
        members = [Member(first, "image")]
        for path in images:
            is_pair = {_rank(first, [path]), _rank(path, [first])} == {-1, 1} and bool(maps)
            members.append(Member(path, "image" if is_pair else self._kind(first, path) or "rival"))
        for path in dict.fromkeys([*maps, *self._around(first)]):
            if path not in images and (kind := self._kind(first, path)) in (
                "mask",
                "dense",
                "image",
            ):
                members.append(Member(path, kind))
        return members

    def _is_seen(self, path: str) -> bool:
        is_seen, self._kinds[(path,)] = (path,) in self._kinds, ""
        return is_seen


def _seeds(paths: Sequence[str]) -> Iterator[str]:
    for own in ([path for path in paths if _is_named(path)], paths):
        yield from own[:: len(own) // _SEEDS + 1]


def _texts(members: list[Member], paths: Sequence[str], mark: str) -> Texts:
    files = [member.path for member in members]
    is_alone = [member.kind for member in members[1:] if member.kind not in ("mask", "dense")] == []
    names = []
    for number, (path, kind) in enumerate(members):
        words = _words(path, [other for other in files if other != path])
        known = [word for word in words if word in (*_FIRST_WORDS, *_SECOND_WORDS)]
        name = "_".join(known[:1] if kind != "dense" and known else words[:3])
        name = re.sub(r"\W", "_", path.split("/")[-2:][0].lower()) if name.isdecimal() else name
        name = name if name and name not in _TAKEN_NAMES else f"{name or 'other'}_picture"
        names.append("mask" if kind == "mask" else "image" if is_alone and not number else name)
    keys = [
        re.sub(r" \((\d+)\)", r"_\1", name) + ":dense" * (member.kind == "dense")
        for name, member in zip(distinct(names), members, strict=True)
    ]
    patterns = templates.patterns_of(files, paths, mark)
    return {key: [pattern.removeprefix(APART)] for key, pattern in zip(keys, patterns, strict=True)}


def _without(paths: Sequence[str], members: list[Member], left_out: set[Member]) -> list[str]:
    """Returns the paths that are not like those files, in whichever split they lie."""
    files = [member.path for member in members]
    words = [set(_words(own.path, [p for p in files if p != own.path])) for own in left_out]
    return [p for p in paths if not any(own and own <= set(_words(p, [APART])) for own in words)]


def _check_one_reading(members: list[Member], paths: Sequence[str], judge: Judge) -> None:
    def reading(*left_out: Member) -> Texts:
        return find_fields(_without(paths, members, {*left_out}), judge, asks=False)[0]

    masks = [member for member in members if member.kind == "mask"]
    odd = [member for member in members if member.kind in ("doubtful", "rival")]
    if len(masks) > 1:
        problem, rivals, readings = f"{members[0].path} has several masks.", masks, {}
    elif odd:
        problem = f"{members[0].path} and {odd[0].path} may or may not belong together."
        rivals = [members[0], *odd] * (len(members) > len(odd) + 1)
        readings = {"If they are of one record": reading()}
    else:
        return
    for own in rivals:
        texts = reading(*set(rivals) - {own})
        if texts and texts not in readings.values():
            readings[f"To take only those like {own.path.removeprefix(APART)}"] = texts
    raise TwoReadings(problem, readings)


def find_fields(
    paths: Sequence[str], judge: Judge, *, is_sample: bool = False, asks: bool = True
) -> tuple[Texts, list[str]]:
    """Returns the patterns, and the paths that they leave unexplained.

    If it `asks`, it raises TwoReadings where there are two.
    """
    texts: Texts = {}
    left = [path for path in paths if not is_aside(path)] or list(paths)
    for form in range(1 if is_sample else _MOST_FORMS):
        search = _Search(left, judge, is_sample)
        if len(members := next(filter(None, map(search.group, _seeds(left))), [])) < 2:
            break
        if texts and any(member.kind in ("doubtful", "rival") for member in members):
            break
        if asks and not is_sample:
            _check_one_reading(members, paths, judge)
        found = _texts(members, left, "abcdef"[form] * bool(form))
        kinds = [[key.partition(":")[2] or key == "mask" for key in own] for own in (texts, found)]
        if texts and kinds[0] != kinds[1]:
            break
        fields = zip(texts or found, found.values(), strict=True)
        texts = {key: texts.get(key, []) + own for key, own in fields}
        marks = (APART * member.path.startswith(APART) for member in members)
        patterns = [mark + own for mark, (own,) in zip(marks, found.values(), strict=True)]
        matched = {path for own in templates.matches_of(patterns, left) for path, _ in own}
        left = [path for path in left if path not in matched]
    return texts, left


def judge_by_pixels(entries: dict[str, Entry]) -> Judge:
    return lambda pairs, is_named: relation(
        [(entries[first], entries[second]) for first, second in pairs], is_named=is_named
    )


def refusal(doubt: TwoReadings, options: SourceOptions, *, has_classes: bool = False) -> UsageError:
    readings = {text: {"files": files} for text, files in doubt.readings.items()}
    others = {"To pack every picture by itself": {"kind": "folders"}} if has_classes else {}
    return options.two_readings(doubt.problem, readings | others)


def patterns_for_masks(
    images: list[Entry], tree: Tree, masks: Tree, options: SourceOptions
) -> Texts:
    """For --masks. Whatever lies in that folder under an image's name is taken for its mask."""
    entries = {image.path: image for image in images}
    found = [e for e in masks.everything() if tree.is_picture(e.name) or e.suffix == ".npy"]
    if is_same_place(masks.root, tree.root):
        entries |= {entry.path: entry for entry in found}
    else:
        photos = {image.ref for image in images}
        is_within = not {entry.ref for entry in found} <= photos  # the images may lie among them
        found = [entry for entry in found if not (is_within and entry.ref in photos)]
        refs = {entry.ref for entry in found}
        entries = {path: image for path, image in entries.items() if image.ref not in refs}
        entries |= {APART + entry.path: entry for entry in found}
    try:
        texts = find_fields(list(entries), judge_by_pixels(entries))[0]
    except TwoReadings as doubt:
        raise refusal(doubt, options) from None
    if "mask" not in texts:
        raise UsageError(
            f"The masks in {masks.root} ({listed([e.path for e in found], 2) or 'none'}) are not "
            f"named as the images are ({listed([image.path for image in images], 2)}). Say how "
            "they belong together, as in --files 'image={id}.jpg' --files 'mask=m{id}.png'."
        )
    return texts
