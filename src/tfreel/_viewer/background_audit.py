"""An audit on a thread of its own, whose state the page asks for until it is done."""

import threading
from typing import Any

from tfreel._dataset.dataset import Dataset
from tfreel._errors import Error
from tfreel._tools.audit import audit_splits, spare_copies

_LISTED_GROUPS, _LISTED_MEMBERS = 100, 8


class BackgroundAudit:
    def __init__(self, splits: dict[str, Dataset]) -> None:
        self._note_progress(0, sum(map(len, splits.values())))
        threading.Thread(target=self._run, args=[splits], daemon=True).start()

    def _note_progress(self, done: int, total: int) -> None:
        self.state: dict[str, Any] = {"state": "running", "done": done, "total": total}

    def _run(self, splits: dict[str, Dataset]) -> None:
        try:
            result = audit_splits(splits, None, self._note_progress)
        # No thread can be started once the interpreter is ending, which is a RuntimeError.
        except (Error, OSError, MemoryError, RuntimeError) as error:
            self.state = {"state": "failed", "error": str(error) or "Out of memory."}
            return
        sections = [
            {
                "title": title,
                "groups": [
                    [member._asdict() for member in group[:_LISTED_MEMBERS]]
                    for group in groups[:_LISTED_GROUPS]
                ],
                # Of the whole finding, though not all of it is pictured.
                "spare": [
                    {"record": m.record, "split": m.split, "name": m.name}
                    for group in groups
                    for m in (spare_copies(group) if len(group) > 1 else group)
                ],
            }
            for title, groups in result._sections()
        ]
        self.state = {
            "state": "done",
            "sections": sections,
            "warnings": result.warnings + result.unreadable[:10],
            "normalize": result.normalize,
        }
