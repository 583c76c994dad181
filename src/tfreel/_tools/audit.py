"""Finds what would spoil a model: copies, leaks, conflicting labels, imbalance and odd images."""

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.labels import Labels, label_key
from tfreel._dataset.preview import captions, preview, viewing_schema
from tfreel._errors import DataError, UsageError
from tfreel._images import similar
from tfreel._images.pixels import Pixels
from tfreel._images.sheet import Pen, draw_tile, image_html
from tfreel._report import Line, Part, Report, as_html, shortened
from tfreel._schema.spatial_kinds import Image
from tfreel._storage import PathLike, locate
from tfreel._text import count_of, listed
from tfreel._threads import ordered_map, spans
from tfreel._tools.opening import Opened, Shape, joined, open_splits
from tfreel._tools.statistics import ordered_warning
from tfreel._writing.writer import already_exists

_IMBALANCE = 10  # the largest class to the smallest
_ODD_SCALE, _ODD_ASPECT = 4, 3  # to the median side and the median aspect
_PICTURED_GROUPS, _PICTURED_MEMBERS = 60, 6
_CHUNK = 64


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
    _data: Dataset = field(compare=False)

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
        remedy = " `tfreel pack --drop-duplicates` leaves them out." * bool(spare)
        yield Line(
            f"Of {count_of(self.records, 'record')}, {spare:,} repeat an earlier picture.{remedy}"
        )
        yield from (Line(text, "warning") for text in self.warnings + self.unreadable[:20])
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
        (tile,), _ = preview(self._data, [member.record])
        picture = image_html(draw_tile(tile, 150, 220, Pen()))
        name, details = (
            html.escape(member.name),
            html.escape(" · ".join(filter(None, (member.split, member.label, member.size)))),
        )
        return f'<figure style="margin:0;max-width:220px;overflow-wrap:anywhere">{picture}<figcaption>{name}<br><small>{details}</small></figcaption></figure>'

    def _repr_html_(self) -> str:
        parts = list(map(as_html, self._summary()))
        for title, groups in self._sections():
            rest = f" (the first {_PICTURED_GROUPS} are shown)" * (len(groups) > _PICTURED_GROUPS)
            rows = (
                "".join(map(self._figure, group[:_PICTURED_MEMBERS]))
                for group in groups[:_PICTURED_GROUPS]
            )
            cards = "".join(
                f'<div class="group" style="display:flex;gap:10px">{row}</div>' for row in rows
            )
            parts.append(
                f'<h3>{title}{rest}</h3><div style="display:flex;flex-wrap:wrap;gap:14px">{cards}</div>'
            )
        return "".join(parts)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes one HTML page that needs no other file."""
        location = locate(path)
        if location.exists() and not overwrite:
            raise already_exists(location)
        page = resources.files(__package__).joinpath("audit.html").read_text("utf-8")
        with location.writing(replace=overwrite) as file:
            file.write(page.replace("<!-- report -->", self._repr_html_()).encode(errors="replace"))


class _Scan:
    """Decodes every image once, and keeps about 330 bytes of it."""

    def __init__(self, data: Dataset) -> None:
        self.data, (self.schema, self.guess) = data, viewing_schema(data)
        if not isinstance(self.schema.get("image"), Image):
            raise UsageError(
                f"{data!r} holds no images of known shape. For raw pixels, pass --shape H,W,C."
            )
        self.signatures = np.zeros((len(data), similar.SIGNATURE_SIZE), np.uint8)
        self.hashes = np.arange(len(data), dtype=np.uint64)  # unreadable records match nothing
        self.sizes = np.zeros((len(data), 2), np.int32)

    def _record(self, index: int) -> Any:
        payload, place = self.data._shards.payload(self.data._row(index))
        return self.schema.parse(payload, place), place

    def pixels(self, index: int) -> Pixels | None:
        return self.schema.read(self.schema.roles["image"], *self._record(index))

    def read(self, span: range) -> tuple[Any, list[str]]:
        """Sums of 1, of values and of squares, by channel; and the faults."""
        self.data._shards.require(self.data._rows_at(np.arange(span.start, span.stop)))
        sums: Any = 0
        faults = []
        for index in span:
            try:
                pixels = self.pixels(index)
            except DataError as error:
                faults.append(str(error))
                continue
            if pixels is None:
                continue
            self.signatures[index] = np.frombuffer(similar.signature(pixels), np.uint8)
            self.hashes[index], self.sizes[index] = similar.pixel_hash(pixels), pixels.shape[:2]
            white = {"uint8": 255, "uint16": 65535}.get(pixels.dtype.name, 1)
            # Row by row first: NumPy is slow over an axis of three.
            rows, channels = pixels.reshape(len(pixels), -1).astype(np.float32), pixels.shape[2]
            totals = np.array(
                [
                    np.full(rows.shape[1], len(rows)),
                    rows.sum(axis=0),
                    np.einsum("ij,ij->j", rows, rows),
                ],
                float,
            )
            sums = sums + totals.reshape(3, -1, channels).sum(axis=1) / [[1], [white], [white**2]]
        return sums, faults

    def member(self, index: int, split: str) -> Member:
        features, place = self._record(index)
        caption, name = captions(self.schema, self.data.classes, features, place)
        height, width = self.sizes[index]
        return Member(
            index,
            split,
            name or f"{place.file}, record {place.record}",
            caption,
            f"{height}x{width}",
        )


def _class_findings(splits: dict[str, Dataset], warnings: list[str]) -> dict[str, dict[str, int]]:
    counts = {}
    for name, part in splits.items() if label_key(next(iter(splits.values())).schema) else ():
        labels = Labels.read(part)
        counts[name] = own = labels.counts(part.classes)
        own.pop("unlabelled", None)
        if labels.are_ordered:
            warnings.append(ordered_warning(name))
        if (
            own
            and own[largest := max(own, key=own.__getitem__)]
            >= _IMBALANCE * own[smallest := min(own, key=own.__getitem__)]
        ):
            warnings.append(
                f"{name} is imbalanced: {own[largest]:,} of {largest}, but {own[smallest]:,} of {smallest}. Loader(sampling='balanced') evens that out."
            )
    everywhere = {name for own in counts.values() for name in own}
    for name, own in counts.items():
        if own and (missing := sorted(everywhere - own.keys())):
            warnings.append(f"{name} has no records of {listed(missing)}.")
    return counts


def _odd(sizes: Pixels) -> Any:
    is_known = sizes[:, 0] > 0
    logs = np.log(sizes.clip(1))
    scale, aspect = logs.mean(axis=1), logs[:, 0] - logs[:, 1]
    is_odd = np.abs(scale - np.median(scale[is_known])) > np.log(_ODD_SCALE)
    return np.flatnonzero(
        is_known & (is_odd | (np.abs(aspect - np.median(aspect[is_known])) > np.log(_ODD_ASPECT)))
    )


def audit(
    data: Opened,
    split: str | None = None,
    shape: Shape = None,
    *,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """Finds exact and near duplicates, leaks between splits, label conflicts, imbalance, blank
    images and odd sizes, and measures each channel's mean and standard deviation."""
    return audit_splits(open_splits(data, split, shape, forgives_damage=True), threads, progress)


def audit_splits(
    splits: dict[str, Dataset], threads: int | None, progress: Callable[[int, int], None] | None
) -> Audit:
    whole = joined(splits)
    scan, unreadable = _Scan(whole), []
    sums: Any = 0
    for done, (part, faults) in enumerate(
        ordered_map(scan.read, spans(len(whole), _CHUNK), threads), 1
    ):
        sums = sums + part
        unreadable += faults
        if progress:
            progress(min(done * _CHUNK, len(whole)), len(whole))
    if np.ndim(sums) == 0:
        raise DataError(f"No image of {whole!r} can be read. {''.join(unreadable[:1])}")

    def confirm(pairs: list[list[int]]) -> Iterator[bool]:
        return ordered_map(
            lambda pair: similar.look_the_same(*map(scan.pixels, pair)), pairs, threads
        )  # type: ignore[arg-type]

    ends, names = np.cumsum([len(part) for part in splits.values()]), list(splits)

    def members(indices: Any) -> list[Member]:
        return [
            scan.member(i, names[int(np.searchsorted(ends, i, side="right"))])
            for i in indices.tolist()
        ]

    firsts = similar.group_copies(scan.signatures, scan.hashes, confirm)
    copied = np.flatnonzero(np.bincount(firsts, minlength=len(firsts))[firsts] > 1)
    copied = copied[np.argsort(firsts[copied], kind="stable")]
    groups = []
    for indices in (
        np.split(copied, np.flatnonzero(np.diff(firsts[copied])) + 1) if len(copied) else ()
    ):
        own = members(indices)
        labels = {frozenset(m.label.split(", ")) for m in own if m.label not in ("", "unlabelled")}
        groups.append(
            Group(
                own,
                len(set(scan.hashes[indices])) == 1,
                len({m.split for m in own}) > 1,
                len(labels) > 1,
            )
        )
    warnings = [f"No shape is stored, so {scan.guess!r} was guessed."] if scan.guess else []
    class_counts = _class_findings(splits, warnings)
    mean = sums[1] / sums[0]
    mean, std = (
        mean.round(4).tolist(),
        np.sqrt((sums[2] / sums[0] - mean**2).clip(0)).round(4).tolist(),
    )
    leaks, conflicts = sum(group.leak for group in groups), sum(group.conflict for group in groups)
    blank = np.flatnonzero(similar.are_blank(scan.signatures) & (scan.sizes[:, 0] > 0))
    return Audit(
        whole._description.catalog.name,
        len(whole),
        not leaks and not conflicts,
        groups,
        leaks,
        conflicts,
        members(blank),
        members(_odd(scan.sizes)),
        unreadable,
        class_counts,
        warnings,
        mean,
        std,
        f"Normalize(mean={mean}, std={std})",
        whole,
    )
