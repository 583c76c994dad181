"""Finds what would spoil a model: copies, leaks, conflicting labels, imbalance and odd images."""

import html
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import NamedTuple

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.labels import Labels, label_key
from tfreel._dataset.preview import captions, name_by_place, preview, quick_classes
from tfreel._errors import DataError
from tfreel._images.display import Bands, checked_bands
from tfreel._images.sheet import Pen, draw_tile, image_html
from tfreel._report import Line, Part, Report, as_html, shortened
from tfreel._sampling.weights import balanced_weights
from tfreel._storage import PathLike, locate
from tfreel._text import count_of, listed
from tfreel._tools.audit_scan import Scan
from tfreel._tools.inspect import guess_warning
from tfreel._tools.opening import Opened, Shape, joined, open_splits, split_of
from tfreel._tools.statistics import ordered_warning
from tfreel._writing.writer import already_exists

_IMBALANCE = 10  # the largest class to the smallest
_PICTURED_GROUPS, _PICTURED_MEMBERS = 60, 6
# A notebook shows the report without the page's style sheet.
_ROW = "display:flex;flex-wrap:wrap;gap:12px"
_FIGURE = "margin:0;max-width:220px;overflow-wrap:anywhere"


class Member(NamedTuple):
    record: int  # counted through all the audited splits
    split: str
    name: str
    label: str
    size: str


class Group(NamedTuple):
    members: list[Member]
    exact: bool
    leak: bool
    conflict: bool


@dataclass(repr=False)
class Audit(Report):
    """`ok` is false if copies lie in different splits, or have different labels."""

    name: str
    records: int
    ok: bool
    duplicates: list[Group]
    leaks: int
    conflicts: int
    blank: list[Member]
    odd_sizes: list[Member]
    unreadable: list[str]
    class_counts: dict[str, dict[str, int]]
    warnings: list[str]
    mean: list[float]
    std: list[float]
    normalize: str
    exclude: list[Member]  # spare copies and blank images: what `pack --exclude` leaves out
    _data: Dataset = field(compare=False)
    _bands: Bands = field(default=(), compare=False)

    def _sections(self) -> Iterator[tuple[str, list[list[Member]]]]:
        rest = [group for group in self.duplicates if not group.leak and not group.conflict]
        sections = {
            "Leaks between splits": [group.members for group in self.duplicates if group.leak],
            "Conflicting labels": [group.members for group in self.duplicates if group.conflict],
            "Exact duplicates": [group.members for group in rest if group.exact],
            "Near duplicates": [group.members for group in rest if not group.exact],
            "Blank images": [[member] for member in self.blank],
            "Odd sizes": [[member] for member in self.odd_sizes],
        }
        return (
            (f"{title}: {len(groups):,}", groups) for title, groups in sections.items() if groups
        )

    def _summary(self) -> Iterator[Part]:
        found = f"{count_of(self.leaks, 'leak')}, {count_of(self.conflicts, 'label conflict')}"
        yield Line(f"{self.name}: {found}", "title")
        spare = sum(len(group.members) - 1 for group in self.duplicates)
        remedy = " `tfreel pack --drop-duplicates` leaves them out." if spare else ""
        yield Line(
            f"Of {count_of(self.records, 'record')}, {spare:,} repeat an earlier picture.{remedy}"
        )
        yield from (Line(text, "warning") for text in self.warnings + self.unreadable[:20])
        if len(self.unreadable) > 20:
            yield Line(f"{len(self.unreadable):,} records in all cannot be read.", "warning")
        yield Line(self.normalize, "code")

    def _parts(self) -> Iterator[Part]:
        yield from self._summary()
        for title, groups in self._sections():
            yield Line(title, "title")
            rows = [
                [n if not i else "", *m[1:]]
                for n, group in enumerate(groups, 1)
                for i, m in enumerate(group[:8])
            ]
            yield shortened(["", "split", "file", "label", "size"], rows, 24)

    def _figure(self, member: Member) -> str:
        (tile,), _ = preview(reader_of(self._data), [member.record], self._bands)
        picture = image_html(draw_tile(tile, 150, 220, Pen()))
        details = " · ".join(filter(None, (member.split, member.label, member.size)))
        caption = f"{html.escape(member.name)}<br><small>{html.escape(details)}</small>"
        return f'<figure style="{_FIGURE}">{picture}<figcaption>{caption}</figcaption></figure>'

    def _card(self, group: list[Member]) -> str:
        figures = "".join(map(self._figure, group[:_PICTURED_MEMBERS]))
        return f'<div class="group" style="{_ROW}">{figures}</div>'

    def _repr_html_(self) -> str:
        parts = list(map(as_html, self._summary()))
        for title, groups in self._sections():
            if len(groups) > _PICTURED_GROUPS:
                title += f" (the first {_PICTURED_GROUPS} are shown)"
            cards = "".join(map(self._card, groups[:_PICTURED_GROUPS]))
            parts.append(f'<h3>{title}</h3><div style="{_ROW}">{cards}</div>')
        return "".join(parts)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes one HTML page that needs no other file."""
        location = locate(path)
        if location.exists() and not overwrite:
            raise already_exists(location)
        page = resources.files(__package__).joinpath("audit.html").read_text("utf-8")
        with location.writing(replace=overwrite) as file:
            file.write(page.replace("<!-- report -->", self._repr_html_()).encode(errors="replace"))


def _imbalance(split: str, data: Dataset, labels: Labels, counts: dict[str, int]) -> Iterator[str]:
    ranked = sorted(counts, key=counts.__getitem__)
    if not ranked or counts[ranked[-1]] < _IMBALANCE * counts[ranked[0]]:
        return
    most, least = (f"{counts[name]:,} of {name}" for name in (ranked[-1], ranked[0]))
    numbers, owners = (values[labels.numbers >= 0] for values in labels)
    drawn = np.bincount(numbers, balanced_weights(data, labels)[owners])
    before, after = counts[ranked[-1]] / len(numbers), drawn.max() / drawn.sum()
    effect = f"the commonest class from {before:.0%} of the labels to {after:.0%}"
    advice = f"Loader(sampling='balanced') takes {effect}."
    if before - after < (before - 1 / len(counts)) / 4:
        advice = (
            "The classes occur together, so no sampling evens that out. Weigh them in the loss."
        )
    yield f"{split} is imbalanced: {most}, but {least}. {advice}"


def spare_copies(members: list[Member]) -> list[Member]:
    """All but the one that `pack --drop-duplicates` keeps."""
    best = min(members, key=lambda m: (m.split == "train", -math.prod(map(int, m.size.split("x")))))
    return [member for member in members if member is not best]


def _class_findings(splits: dict[str, Dataset]) -> tuple[dict[str, dict[str, int]], list[str]]:
    """Each split's class counts, and the warnings that they give."""
    counts: dict[str, dict[str, int]] = {}
    warnings = []
    for split, part in splits.items():
        if label_key(part.schema):
            labels = Labels.read(part)
            counts[split] = labels.counts(part.classes)
            counts[split].pop("unlabelled", None)
            if labels.are_ordered:
                warnings.append(ordered_warning(split))
            warnings += _imbalance(split, part, labels, counts[split])
    everywhere = {name for own in counts.values() for name in own}
    for split, own in counts.items():
        if own and (missing := sorted(everywhere - own.keys())):
            warnings.append(f"{split} has no records of {listed(missing)}.")
    return counts, warnings


def audit(
    data: Opened,
    split: str | None = None,
    shape: Shape = None,
    *,
    bands: str | Sequence[int] | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """Finds duplicates, leaks, label conflicts, imbalance, blank images and odd sizes.

    It also measures each channel's mean and standard deviation.

    Args:
        data: Whatever `tfreel.open` takes, or gives.
        split: Only this split.
        shape: Describes raw pixels.
        bands: Which band is shown as grey, or which three as red, green and blue. They count from
            1.
        threads: The default is every CPU that the process may use.
        progress: Is called with the number of images done, and their total.
    """
    shown, splits = checked_bands(bands), open_splits(data, split, shape, forgives_damage=True)
    return replace(audit_splits(splits, threads, progress), _bands=shown)


def audit_splits(
    splits: dict[str, Dataset], threads: int | None, progress: Callable[[int, int], None] | None
) -> Audit:
    whole = joined(splits)
    scan = Scan(whole, threads, progress)
    class_counts, warnings = _class_findings(splits)
    if scan.guess:
        warnings.insert(0, guess_warning(scan.guess))
    classes = whole.classes if class_counts else quick_classes(reader_of(whole))

    def member(index: int) -> Member:
        features, place = reader_of(whole).features(index)
        try:
            label, name = captions(scan.schema, classes, features, place)
        except DataError:  # the picture is sound, and still counts
            label = name = ""
        name = name or name_by_place(place)
        size = "{}x{}".format(*scan.sizes[index])
        return Member(index, split_of(splits, index), name, label, size)

    def group(indices: list[int]) -> Group:
        members = list(map(member, indices))
        labels = {m.label for m in members} - {"", "unlabelled"}
        return Group(
            members,
            exact=len(set(scan.hashes[indices])) == 1,
            leak=len({m.split for m in members}) > 1,
            conflict=len({frozenset(label.split(", ")) for label in labels}) > 1,
        )

    groups = list(map(group, scan.copies()))
    mean, std = scan.mean_and_std()
    blank = list(map(member, scan.blank()))
    spare = {m for group in groups for m in spare_copies(group.members)}
    return Audit(
        name=reader_of(whole).catalog.name,
        records=len(whole),
        ok=not any(group.leak or group.conflict for group in groups),
        duplicates=groups,
        leaks=sum(group.leak for group in groups),
        conflicts=sum(group.conflict for group in groups),
        blank=blank,
        odd_sizes=list(map(member, scan.odd_sizes())),
        unreadable=scan.unreadable,
        class_counts=class_counts,
        warnings=warnings,
        mean=mean,
        std=std,
        normalize=f"Normalize(mean={mean}, std={std})",
        exclude=sorted(spare.union(blank)),
        _data=whole,
    )
