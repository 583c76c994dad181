"""Resolves the names of a list by one rule that fits them as a whole.

The rule says which real folders each stated folder stands for. A name that is not found there is
missing, however many files of that name lie elsewhere.
"""

import posixpath
import statistics
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from tfreel._errors import ImageError
from tfreel._sources.files.finder import Finder, loose, parts_of, stem_of, with_slashes, words_in
from tfreel._sources.files.splits import split_and_rest, split_of_path
from tfreel._sources.files.tree import Entry

_TRIED_NAMES = 20  # of a folder, to tell whether it is where it is said to be
_MOST_NAMESAKES = 64  # past which a name tells nothing of its folder
_TIE = 0.9


def _split_of(text: str) -> str | None:
    split = split_of_path(text) or split_and_rest(text)[0]
    return "val" if split in ("valid", "validation") else split


class Resolver:
    def __init__(
        self, finder: Finder, names: Iterable[str], *, are_annotations: bool = False
    ) -> None:
        """The paths of annotations stand for images of their names, beside them or elsewhere."""
        self.finder, self._are_annotations = finder, are_annotations
        self._names: dict[str, list[str]] = defaultdict(list)  # by their stated folder
        self._exact: dict[str, bool] = {}
        self._places: dict[tuple[str, str], tuple[set[str], set[str]]] = {}
        for name in filter(None, names):
            folder, last = posixpath.split(with_slashes(name))
            if not self._exact.get(folder):
                self._names[folder].append(last)
                if len(self._names[folder]) == _TRIED_NAMES:
                    self._is_exact(folder)

    def _is_exact(self, folder: str) -> bool:
        if folder not in self._exact:
            tried = self._names.get(folder, ())[:_TRIED_NAMES]
            found = sum(bool(self.finder.exact(posixpath.join(folder, last))) for last in tried)
            self._exact[folder] = 2 * found > len(tried) and not self._are_annotations
        return self._exact[folder]

    @cached_property
    def _usual_agreement(self) -> int:
        """In how many of their last folders most stated paths agree with a real one."""
        counts = (self.finder.folders_like(parts_of(folder))[0] for folder in self._names)
        return statistics.median_high(counts) if self._names and not self._are_annotations else 0

    @cached_property
    def _claims(self) -> dict[str, int]:
        """If a list names cat/ and dog/, then dog/ does not stand for its missing cat/."""
        claims: dict[str, int] = {}
        alike = {
            id(pair[1]): pair
            for f in self._names
            if (pair := self.finder.folders_like(parts_of(f)))
        }
        for shared, folders in sorted(alike.values(), key=lambda pair: pair[0]):
            claims |= dict.fromkeys(folders, shared)
        return claims

    def _hits(self, folder: str, among: set[str] | None) -> dict[str, set[str]]:
        """Returns the names of that stated folder that each real one holds."""
        hits = defaultdict(set)
        for last in self._names.get(folder, ()):
            holders = self.finder.by_stem.get(loose(stem_of(last)), {})
            if among is not None and len(among) < len(holders):
                holders = {own: holders[own] for own in among if own in holders}
            for own in holders if len(holders) <= _MOST_NAMESAKES else ():
                if among is None or own in among:
                    hits[own].add(last)
        return hits

    def _candidates(self, folder: str) -> dict[str, set[str]]:
        finder, stated = self.finder, parts_of(folder)
        shared, alike = finder.folders_like(stated)
        if self._are_annotations:  # such as case7/xml beside case7/images
            beside = finder.folders_within.get(posixpath.dirname(folder), set())
            tries = (self._hits(folder, among) for among in ({folder}, alike, beside, None))
            found = (
                {f: own for f, own in hits.items() if f not in finder.mask_folders}
                for hits in tries
            )
            return next(filter(None, found), {})
        is_there = bool(stated and finder.tree.get(finder.path_of(folder)))
        if shared < min(len(stated), self._usual_agreement) or (is_there and not shared):
            return {}
        hits = self._hits(folder, alike if shared else None)
        return {f: own for f, own in hits.items() if self._claims.get(f, 0) <= shared or not stated}

    def _choose(self, folder: str, near: str) -> tuple[set[str], set[str]]:
        """Returns the folders that it stands for, and those that fit just as well."""
        finder, split = self.finder, _split_of(folder) or _split_of(near)
        hits = self._candidates(folder)
        hints, own_split = words_in(near), {f for f in hits if split and _split_of(f) == split}
        is_divided = bool(own_split) or (split and self._are_annotations)
        hits = {
            f: own for f, own in hits.items() if not is_divided or _split_of(f) in (None, split)
        }

        def merit(real: str) -> tuple[float, ...]:
            names = {entry.name for entry in finder.by_folder[real]}
            is_spelled = bool(names & hits[real])
            return (
                is_spelled,
                real not in finder.mask_folders,
                real in own_split,
                len(hints & words_in(real)),
            )

        merits = {real: merit(real) for real in hits}
        order = sorted(hits, key=lambda real: (merits[real], len(hits[real])), reverse=True)
        chosen, rivals, found = set[str](), set[str](), set[str]()
        for real in order:
            best, share = order[0], len(hits[real]) / len(finder.by_folder[real])
            if 2 * len(hits[real] - found) <= len(hits[real]):
                is_tie = merits[real] == merits[best] and len(hits[real]) >= _TIE * len(found)
                rivals |= {real} if is_tie else set()
            elif merits[real][1] >= merits[best][1] and (
                _split_of(real) == _split_of(best)
                or 2 * share >= len(hits[best]) / len(finder.by_folder[best])
            ):
                chosen.add(real)
                found |= hits[real]
        return chosen, rivals

    def _in(self, real: str, last: str) -> list[Entry]:
        found = self.finder.by_stem.get(loose(stem_of(last)), {}).get(real, [])
        if usual := self.finder.usual_extensions(real):
            stated = posixpath.splitext(last)[1].lower() * (stem_of(last) != last)
            found = [entry for entry in found if entry.suffix in ({stated} if stated else usual)]
        best = max((_likeness(entry, last) for entry in found), default=None)
        return [entry for entry in found if _likeness(entry, last) == best]

    def find(self, name: str, near: str = "") -> Entry:
        """`near` holds words that a likely folder shares. Raises ImageError with the reason."""
        folder, last = posixpath.split(with_slashes(name))
        if self._is_exact(folder):
            if exact := self.finder.exact(name):
                return exact
            chosen, rivals = {self.finder.path_of(folder)}, set[str]()
        else:
            if (folder, near) not in self._places:
                self._places[folder, near] = self._choose(folder, near)
            chosen, rivals = self._places[folder, near]
        holders = self.finder.by_stem.get(loose(stem_of(last)), {})
        found = [
            entry for real in sorted(chosen & holders.keys()) for entry in self._in(real, last)
        ]
        if rivals:
            raise ImageError(f"ambiguous name: it may lie in {min(chosen)} or in {min(rivals)}")
        if len(found) > 1:
            raise ImageError(f"ambiguous name: it may be {found[0].path} or {found[1].path}")
        if entry := found[0] if found else None if chosen else self.finder.exact(name):
            return entry
        raise ImageError("image not found")


def _likeness(entry: Entry, last: str) -> tuple[bool, bool]:
    return entry.stem == stem_of(last), loose(entry.name) == loose(last)


def image_of(annotation: Entry, stated: str, images: Resolver) -> Entry:
    """Renaming a pair of files leaves the old name inside the annotation, so its own comes
    first.
    """
    try:
        return images.find(annotated_path(annotation), annotation.folder)
    except ImageError:
        if not stated:
            raise
    last = posixpath.basename(with_slashes(stated))
    return images.find(posixpath.join(annotation.folder, last), annotation.folder)


def annotated_path(annotation: Entry) -> str:
    return posixpath.join(annotation.folder, annotation.stem)
