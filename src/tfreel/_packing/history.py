"""What earlier packs of a dataset have removed and renamed, so that an append does the same."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from tfreel._dataset.manifest import MANIFEST, Manifest
from tfreel._errors import DataError


@dataclass(frozen=True)
class History:
    renamed: dict[str, str | None] = field(default_factory=dict)  # None for a class that goes
    keeps_only: bool = False  # --keep-classes was given, so a class that is new goes too
    drops_duplicates: bool = False
    # The last part of each name, with a thumbnail, since another picture may come to have it.
    removed: list[tuple[str, str]] = field(default_factory=list)
    copies: list[tuple[str, str]] = field(default_factory=list)  # likewise, that were dropped
    rounds_decimals: bool = False  # formats 1 and 2 stored all of them as float32

    @classmethod
    def of(cls, manifest: Manifest | None) -> "History":
        if manifest is None:
            return cls()
        try:
            return msgspec.convert(manifest.history, cls)
        except msgspec.ValidationError as error:
            raise DataError(
                f"The history in the dataset's {MANIFEST} is damaged: {error}."
            ) from None

    def then(self, later: "History") -> "History":
        """Returns the history of a dataset that has been packed again."""
        renamed = {old: new and later.renamed.get(new, new) for old, new in self.renamed.items()}
        return History(
            later.renamed | renamed,
            self.keeps_only or later.keeps_only,
            self.drops_duplicates or later.drops_duplicates,
            list(dict.fromkeys(self.removed + later.removed)),
            list(dict.fromkeys(self.copies + later.copies)),
            self.rounds_decimals or later.rounds_decimals,
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}
