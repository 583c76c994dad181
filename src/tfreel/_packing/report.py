"""What a pack tells its user."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tfreel._errors import Skip
from tfreel._report import Line, Part, Report, Table, shortened
from tfreel._text import count_of, format_size, listed, printable

SKIPPED = "skipped.csv"


def skip_summary(skipped: list[Skip]) -> str:
    reasons = Counter(skip.reason.partition(":")[0] for skip in skipped)
    return listed([f"{count:,} {reason}" for reason, count in reasons.most_common()], 5)


def skipped_csv(skipped: list[Skip], earlier: bytes | None = None) -> bytes:
    """With a mark that tells Excel the encoding, and no cell that it would run as a formula.

    `earlier` is the file of a previous run, whose rows are kept and not repeated.
    """
    old = list(csv.reader((earlier or b"").decode("utf-8-sig", "replace").splitlines()))[1:]
    new = ([re.sub(r"^(?=\s*[=+\-@])", "'", printable(cell)) for cell in s] for s in skipped)
    known = set(map(tuple, old))
    file = io.StringIO()
    csv.writer(file).writerows([Skip._fields, *old, *(r for r in new if tuple(r) not in known)])
    text = file.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


@dataclass(repr=False)
class PackReport(Report):
    """Every input is either among `written` or in `skipped`, as (source, reason)."""

    destination: str
    kind: str
    written: int
    skipped: list[Skip]
    splits: dict[str, dict[str, Any]]  # records, shards, bytes and class_counts of what was written
    classes: list[str] | None
    conversions: dict[str, int]
    examples: dict[str, str]  # a file for each conversion
    passed_over: dict[str, int]
    notes: list[str]
    warnings: list[str]
    skipped_file: str | None
    read_with: str
    dry_run: bool = False  # nothing was written
    roles: dict[str, str] = field(default_factory=dict)  # the field that plays each
    options: dict[str, Any] = field(default_factory=dict)  # with which nothing is guessed
    command: str = ""  # the same, to paste or edit
    further_fields: list[str] = field(default_factory=list)  # the source's own, which have no role

    def _parts(self) -> Iterator[Part]:
        size = format_size(sum(split["bytes"] for split in self.splits.values()))
        verb, records = "Would pack" if self.dry_run else "Packed", count_of(self.written, "record")
        yield Line(f"{verb} {records} into {self.destination} ({size})", "title")
        held = [role for role in self.roles if role != "box_labels"]
        yield Line(f"Source: {self.kind}." + f" A record has: {', '.join(held)}." * bool(held))
        if self.further_fields:
            yield Line(f"Its further fields are {listed(self.further_fields, 20)}.")
        if self.command:
            yield Line("It was read as this command says:")
            yield Line(self.command, "code")
        yield from (Line(note) for note in self.notes)
        splits = self.splits.items()
        if splits:
            rows = [
                [name, s["records"], s["shards"], format_size(s["bytes"])] for name, s in splits
            ]
            yield Table(["split", "records", "shards", "size"], rows)
        counts = [split["class_counts"] for split in self.splits.values()]
        if self.classes and splits:
            numbered = [
                (n, name)
                for n, name in enumerate(self.classes)
                if any(name in c for c in counts) or not any(counts)
            ]
            rows = [
                [name, n, *(c.get(name, 0) for c in counts if any(counts))] for n, name in numbered
            ]
            yield shortened(["class", "label", *(self.splits if any(counts) else ())], rows, 20)
        if self.conversions:
            rows = [
                [change, count, self.examples[change]] for change, count in self.conversions.items()
            ]
            yield Table(["changed", "count", "for example"], rows)
        yield from (
            Line(f"Passed over {reason}: {count:,}.") for reason, count in self.passed_over.items()
        )
        if self.skipped:
            found = f"{count_of(len(self.skipped), 'input')} skipped ({skip_summary(self.skipped)})"
            where = "--json lists all" if self.dry_run else f"all are in {self.skipped_file}"
            yield Line(f"{found}; {where}.", "warning")
            yield shortened(["skipped", "reason"], self.skipped, 10)
        yield from (Line(warning, "warning") for warning in self.warnings)
        yield Line("Nothing was written.") if self.dry_run else Line(self.read_with, "code")
