"""What a run has to tell its user, apart from the records themselves."""

from collections import Counter
from dataclasses import dataclass, field

from tfreel._errors import Skip


@dataclass
class Log:
    skipped: list[tuple[str | None, Skip]] = field(default_factory=list)  # with their splits
    passed_over: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)  # each once, in order
    remedy: str = ""  # for the skips, should they be too many
    has_lost_folder: bool = False

    def allowed(self, max_skipped: float | None) -> float | None:
        """A whole folder is more than a few stray files, however small its share."""
        return 0 if max_skipped is None and self.has_lost_folder else max_skipped

    def note(self, text: str) -> None:
        self.notes[text] = None

    def skip(self, name: str, reason: str, split: str | None = None) -> None:
        self.skipped.append((split, Skip(name, reason)))

    def add(self, other: "Log", split: str | None = None) -> None:
        """`split` is for the skips that have none of their own."""
        self.skipped += [(own or split, skip) for own, skip in other.skipped]
        self.passed_over += other.passed_over
        self.notes |= other.notes
        self.remedy = self.remedy or other.remedy
        self.has_lost_folder |= other.has_lost_folder
