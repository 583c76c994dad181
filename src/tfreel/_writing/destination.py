"""A place that a dataset is written to: one file, or a folder with a manifest."""

import contextlib
import re
from pathlib import Path
from typing import Any

from tfreel._dataset.manifest import MANIFEST, PRIVATE_FOLDER, Manifest, to_json_bytes
from tfreel._dataset.record_file import RecordFile
from tfreel._errors import Error, UsageError
from tfreel._storage import Local, Location, cache
from tfreel._writing import tfds
from tfreel._writing.staging import Staging
from tfreel._writing.writer import already_exists

_ONE_FILE = re.compile(r"\.(tfrecords?|tfrec|record)(\.gz)?$", re.IGNORECASE)
_OWN_SHARD = re.compile(r"[\w-]+-\d{5}\.tfrecord(\.offsets|\.checkpoints|\.outlines)?")
_COMPANIONS = ("skipped.csv", "label_map.pbtxt")


class Destination:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.is_file = _ONE_FILE.search(location.name) is not None
        self.staging = Staging(location, self._is_own, is_file=self.is_file)

    def exclusive(self) -> contextlib.AbstractContextManager[None]:
        found = self.location.stat()
        if found and found.is_folder == self.is_file:
            endings = ".tfrecord, .tfrecords, .tfrec or .record"
            kind = "a folder" if found.is_folder else "a file"
            raise UsageError(
                f"{self.location} is {kind}. A name that ends in {endings} is written as one "
                "file; any other as a folder."
            )
        return self.staging.exclusive()

    def is_free(self) -> bool:
        if self.is_file:
            return not self.location.exists()
        return all(name.startswith(".") for name in self.location.children())

    def check_free(self) -> None:
        if not self.is_free():
            raise already_exists(self.location)

    def check_label_map_free(self, content: bytes | None) -> None:
        """One beside a single file may be the user's own."""
        beside = self.staging.home / self.companion("label_map.pbtxt")
        if beside.read_if_present() not in (None, content):
            raise already_exists(beside)

    def holds(self, file: Location) -> bool:
        own = file if self.is_file else file.parent
        if isinstance(own, Local) and isinstance(self.location, Local):
            return own.path.resolve() == self.location.path.resolve()
        return str(own) == str(self.location).rstrip("/")

    def companion(self, name: str) -> str:
        """Beside a single file, its own name sets it apart from the others in that folder."""
        return f"{_ONE_FILE.sub('', self.location.name)}.{name}" if self.is_file else name

    def _is_own(self, name: str) -> bool:
        if self.is_file:
            return name in (self.location.name, *map(self.companion, _COMPANIONS))
        is_shard = _OWN_SHARD.fullmatch(name.removeprefix(f"{PRIVATE_FOLDER}/"))
        return bool(is_shard or name in _COMPANIONS or tfds.FILE_NAME.fullmatch(name))

    def _obsolete(self) -> list[str]:
        """Only files that a pack could have written. Whatever else is in the folder stays."""
        if self.is_file:
            return [self.companion(name) for name in _COMPANIONS] if self.location.exists() else []
        was_packed = (self.location / MANIFEST).exists()
        names = [
            name
            for name in self.location.children()
            if _OWN_SHARD.fullmatch(name) or (was_packed and self._is_own(name))
        ]
        private = (self.location / PRIVATE_FOLDER).children()
        return names + [
            f"{PRIVATE_FOLDER}/{name}" for name in private if _OWN_SHARD.fullmatch(name)
        ]

    def commit(
        self,
        plan_id: str,
        manifest: Manifest | None,
        shards: dict[str, list[str]],
        files: dict[str, bytes],
        report: dict[str, Any],
        *,
        is_append: bool = False,
    ) -> None:
        """`shards` are the new ones, each with the kinds of index that stand beside it."""
        moves = {name: name for name in shards}
        if manifest and not self.is_file:
            indexes = [f"{name}.{kind}" for name, kinds in shards.items() for kind in kinds]
            moves |= {name: f"{PRIVATE_FOLDER}/{name}" for name in indexes}
            files = (
                files | tfds.tfds_files(manifest) | {MANIFEST: to_json_bytes(manifest.to_json())}
            )
        # A single file has no folder of its own, so its seek points go to the user's cache.
        held = None
        if (
            self.is_file
            and isinstance(self.location, Local)
            and "checkpoints" in shards[self.location.name]
        ):
            with contextlib.suppress(Error, OSError):
                held = _into_cache(
                    self.staging.work_folder(plan_id) / f"{self.location.name}.checkpoints", plan_id
                )
        self.staging.commit(plan_id, moves, files, [] if is_append else self._obsolete(), report)
        if held:
            with contextlib.suppress(OSError):
                held.replace(held.with_name(RecordFile(self.location).cache_key))


def _into_cache(seek_points: Location, key: str) -> Path | None:
    with seek_points.open() as file, cache.writing("checkpoints", key, str(seek_points)) as sink:
        while piece := file.read(1 << 20):
            sink.write(piece)
    return cache.find("checkpoints", key)
