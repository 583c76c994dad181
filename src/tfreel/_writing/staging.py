"""Keeps a pack's finished shards aside, and puts them in place in one replayable step.

The journal lists every move and file of the commit. Once it is written, the commit will complete,
in this run or the next; until it is gone again, `open` calls the dataset unfinished.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfreel._dataset.manifest import (
    JOURNAL,
    MANIFEST,
    PLAN,
    PRIVATE_FOLDER,
    pending_folder,
    to_json_bytes,
)
from tfreel._errors import DataError, UsageError
from tfreel._json import load_json
from tfreel._storage import Local, Location, cache
from tfreel._storage.location import is_plain_name
from tfreel._storage.portable import locked, sync_folder
from tfreel._threads import ordered_map

_REMOTE_THREADS = 16
_CLAIM = "claim-"


class Staging:
    def __init__(
        self, destination: Location, is_own: Callable[[str], bool], *, is_file: bool
    ) -> None:
        """`is_own` says of a name whether a pack to this destination could have written it."""
        self.destination, self._is_own, self._is_file = destination, is_own, is_file
        self.home = destination.parent if is_file else destination  # names are relative to this
        self._pending = pending_folder(destination, is_file=is_file)
        self._seen = ""  # stands for the dataset as it was when this run began

    def _busy(self) -> UsageError:
        return UsageError(f"Another pack is writing {self.destination}. Wait for it to end.")

    def _state(self) -> str:
        if self._is_file:
            return cache.key_of(self.destination.stat())
        return cache.key_of((self.home / MANIFEST).read_if_present())

    def note_state(self) -> None:
        """The commit will fail if another pack has changed the dataset since this call."""
        self._seen = self._state()

    def _claim(self, plan_id: str, names: Iterable[str]) -> None:
        """Of all packs that saw one state of the dataset, only one can create the claim to it."""
        claim, work = self._pending / f"{_CLAIM}{self._seen}", self.work_folder(plan_id)
        with contextlib.suppress(FileExistsError), claim.writing(replace=False) as file:
            file.write(plan_id.encode())
        is_ours = claim.read_if_present() == plan_id.encode()
        if is_ours and self._state() == self._seen and work.children().keys() >= set(names):
            return
        if is_ours:
            claim.remove()
        self.abandon(plan_id)
        stuck = f" If none is running, delete {claim}." * claim.exists()
        raise UsageError(
            f"Another pack has written {self.destination} while this one ran, so this one has "
            f"added nothing. Run it again.{stuck}"
        )

    def _check_no_links(self, *paths: Location) -> None:
        for path in paths:
            if isinstance(path, Local) and path.path.is_symlink():
                raise DataError(
                    f"{path} is a link, which could lead out of the dataset. Delete it."
                )

    def _check_names(self, journal: dict[str, Any]) -> None:
        """A dataset may have come from anyone, with any journal in it."""
        moves, files, removals = journal["moves"], journal["files"], journal["removals"]
        if not all(isinstance(text, str) for text in files.values()):
            raise ValueError("a file's content is not text")
        if not isinstance(journal["report"], dict) or not isinstance(removals, list):
            raise ValueError("its report or removals have the wrong form")
        written = [*moves.values(), *files]
        inner = [name.removeprefix(f"{PRIVATE_FOLDER}/") for name in written + removals]
        odd = [name for name in (journal["plan"], *moves, *inner) if not is_plain_name(name)]
        # Beside a single file lie other people's.
        odd += [name for name in removals + written * self._is_file if not self._is_own(name)]
        if odd:
            raise ValueError(f"{odd[0]!r} is no file of this dataset")

    def _read_journal(self) -> dict[str, Any] | None:
        data = (self._pending / JOURNAL).read_if_present()
        if data is None:
            return None
        try:
            journal: dict[str, Any] = load_json(data)
            self._check_names(journal)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DataError(
                f"{self._pending / JOURNAL} is damaged ({type(error).__name__}: {error}), so "
                f"nothing was changed. Delete {self._pending}, and write the dataset again."
            ) from None
        self._check_no_links(self.work_folder(journal["plan"]))
        return journal

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Object stores have no locks. There, `commit` lets only one of several packs win."""
        self.destination.check_writable()
        if not isinstance(self._pending, Local):
            yield
            return
        lock = self._pending.path.with_name(self._pending.name + ".lock")
        private = () if self._is_file else (self._pending.parent,)
        self._check_no_links(*private, self._pending, self._pending.parent / lock.name)
        new_folders = [folder for folder in lock.parents if not folder.exists()]
        lock.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(lock, wait=False))
            except TimeoutError:
                raise self._busy() from None
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    lock.unlink()
                stack.close()  # on Windows, only this removes the lock's file
                with contextlib.suppress(OSError):
                    for folder in new_folders:
                        folder.rmdir()  # fails, rightly, once it holds anything

    def work_folder(self, plan_id: str) -> Location:
        return self._pending / plan_id

    def begin(self, plan_id: str) -> Location:
        """Returns the folder for this plan's work."""
        if (self._pending / PLAN).read_if_present() != plan_id.encode():
            if isinstance(self._pending, Local):  # where the lock shows that no other is at work
                self._pending.remove()
            (self._pending / PLAN).write(plan_id.encode())
        work = self.work_folder(plan_id)
        self._check_no_links(work)
        if isinstance(work, Local) and self._is_replacing():
            work.path.mkdir(mode=0o700, exist_ok=True)
        for name in work.children() if isinstance(work, Local) else ():
            if name.endswith(".part"):
                (work / name).remove()
        return work

    def _is_replacing(self) -> bool:
        return (self.destination if self._is_file else self.home / MANIFEST).exists()

    def abandon(self, plan_id: str) -> None:
        self.work_folder(plan_id).remove()
        if isinstance(self._pending, Local) or self._pending.children().keys() <= {PLAN}:
            self._pending.remove()

    def commit(
        self,
        plan_id: str,
        moves: dict[str, str],
        files: dict[str, bytes],
        removals: list[str],
        report: dict[str, Any],
    ) -> None:
        """Moves the plan's work into place, writes `files`, and removes what is obsolete."""
        if not isinstance(self._pending, Local):
            self._claim(plan_id, moves)
        journal = {
            "plan": plan_id,
            "moves": moves,
            "files": {name: data.decode(errors="surrogateescape") for name, data in files.items()},
            "removals": sorted(set(removals) - set(files) - set(moves.values())),
            "report": report,
        }
        (self._pending / JOURNAL).write(to_json_bytes(journal))
        self.replay()

    def replay(self) -> dict[str, Any] | None:
        """Completes a commit that has begun, and returns its journal."""
        journal = self._read_journal()
        if journal is None:
            return None

        # New shards are no more open than the dataset that they join or replace.
        old = [
            self.home / name
            for name in self.home.children()
            if not self._is_file and name.endswith(".tfrecord")
        ]
        mode = old[0].mode if old and isinstance(old[0], Local) else None

        def move(names: tuple[str, str]) -> None:
            source = self._pending / journal["plan"] / names[0]
            with contextlib.suppress(FileNotFoundError):  # this or another replay has moved it
                if isinstance(source, Local) and mode and source.exists():
                    source.path.chmod(source.mode & mode if source.mode else mode)
                source.move_to(self.home / names[1])

        threads = 1 if isinstance(self.home, Local) else _REMOTE_THREADS
        for _ in ordered_map(move, journal["moves"].items(), threads):
            pass
        for name in journal["removals"]:
            (self.home / name).remove()
        if isinstance(self.home, Local):
            sync_folder(self.home.path)
        # Whatever is pending now was begun on the state that is about to end, so it cannot commit.
        stale = [name for name in self._pending.children() if name != JOURNAL]
        for name in sorted(journal["files"], key=lambda name: name == MANIFEST):
            (self.home / name).write(journal["files"][name].encode(errors="surrogateescape"))
        for name in self.home.children() if isinstance(self.home, Local) else ():
            if name.endswith(".part") and name[1:].startswith(tuple(journal["files"])):
                (self.home / name).remove()  # left by a replay that was killed
        # The journal goes last, so that a kill leaves nothing that the next run would not clear.
        for name in (*stale, JOURNAL):
            (self._pending / name).remove()
        if isinstance(self._pending, Local):
            self._pending.remove()
        return journal
