"""A folder that is always empty, for a run that only pretends to write."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

from tfreel._storage.location import Local, Stat


class Nowhere(Local):
    def __init__(self) -> None:
        super().__init__(Path(os.devnull), os.devnull)

    def __truediv__(self, name: str) -> "Nowhere":
        return self

    def children(self) -> dict[str, Stat]:
        return {}

    def writing(self, *, replace: bool = True) -> contextlib.AbstractContextManager[BinaryIO]:  # type: ignore[override]
        return self.path.open("wb")
