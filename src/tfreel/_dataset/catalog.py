"""Finds the shards and splits that a path, pattern, folder or URL stands for."""

import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from tfreel._dataset import manifest as packed
from tfreel._dataset import tfds_folder
from tfreel._dataset.manifest import Manifest, read_manifest
from tfreel._dataset.record_file import RecordFile
from tfreel._dataset.shard import Shard
from tfreel._errors import DataError, ForbiddenError, StorageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._json import load_json
from tfreel._records.sniff import HEAD_SIZE, starts_with_record
from tfreel._schema.kinds import Field
from tfreel._schema.label_maps import parse_label_map
from tfreel._storage import Local, Location, PathLike, Stat, locate
from tfreel._storage.location import is_pattern, unless_forbidden
from tfreel._text import listed, suggestion

Data: TypeAlias = PathLike | Iterable[PathLike]

UNNAMED_SPLIT = "data"
_SPLIT = re.compile(
    r"(?<![a-z])(train(?:ing|val)?|val(?:id|idation)?|test(?:ing)?|eval|dev)(?![a-z])"
)
_SHARD_NAME = re.compile(r"[._](tfrecords?|tfrec|records?)($|[-.])|-\d+-of-\d+", re.IGNORECASE)
_NEVER_SHARD = re.compile(
    r"^[._]|\.(json|txt|csv|md|pbtxt|parquet|idx|index|tfindex|crc|py|jpe?g|png|xml|ya?ml)$", re.I
)
_NUMBERED = re.compile(r"(.*?)(\d{1,9})-of-(\d{1,9})(.*)")
_VERSION = re.compile(r"\d+\.\d+\.\d+")
_MAX_DEPTH = 3


class NoRecordsError(UsageError):
    """A folder holds no TFRecords, though it may hold images."""


@dataclass
class Catalog:
    name: str
    splits: dict[str, list[Shard]] = field(default_factory=dict)
    manifest: Manifest | None = None
    hints: dict[str, Field] = field(default_factory=dict)
    is_tfds: bool = False
    is_explicit: bool = False  # the files were named one by one, so no split need be chosen
    absent: dict[str, str] = field(default_factory=dict)  # splits whose shards are not here

    def files(self, split: str | None) -> list[Shard]:
        if split == "all" or (split is None and (self.is_explicit or len(self.splits) == 1)):
            return [file for files in self.splits.values() for file in files]
        if split is None:
            raise UsageError(
                f"{self.name} has the splits {listed(self.splits)}. "
                f"Choose one with split={next(iter(self.splits))!r}, or merge with split='all'."
            )
        return self.splits[self.split_names(split)[0]]

    def record_files(self, split: str | None) -> list[RecordFile]:
        """Returns the shards for a tool that works on the files themselves."""
        files = [file for file in self.files(split) if isinstance(file, RecordFile)]
        if len(files) < len(self.files(split)):
            raise UsageError(f"{self.name} is read in place, and has no TFRecords. Pack it first.")
        return files

    def split_names(self, split: str | None) -> list[str]:
        """What a command covers: every split, unless one is named."""
        if split is None or split == "all" or (split, *self.splits) == ("train", UNNAMED_SPLIT):
            return list(self.splits)
        if split in self.absent:
            raise DataError(f"{self.absent[split]} is missing, so {split!r} cannot be read.")
        if split not in self.splits:
            near = suggestion(split, self.splits)
            raise UsageError(
                f"{self.name} has no split {split!r}.{near} It has {listed(self.splits)}."
            )
        return [split]

    def other_splits(self) -> list[RecordFile]:
        """Returns the local files that differ from the named ones only in their split or number."""
        named = {file.location for file in self.files("all")}
        forms = {(own.parent, _form_of(own.name)) for own in named if _split_in(own.name)}
        folders = {folder for folder, _ in forms if isinstance(folder, Local) and self.is_explicit}
        return [
            RecordFile(folder / name, stat)
            for folder in sorted(folders, key=str)
            for name, stat in folder.children().items()
            if (folder, _form_of(name)) in forms and folder / name not in named
        ]

    def label_map(self) -> dict[int, str] | None:
        """Class names from a file beside the first shard, if only one can be meant."""
        shard = self.files("all")[0].location
        stem = _SHARD_NAME.split(shard.name)[0]
        try:
            names = [name for name in shard.parent.children() if not name.startswith(".")]
        except (OSError, StorageError):
            return None
        maps = [name for name in names if name.endswith(".pbtxt")]
        # `pets.label_map.pbtxt` belongs to `pets.tfrecord`, and to no other file.
        stems = {_SHARD_NAME.split(name)[0] for name in names if _SHARD_NAME.search(name)}
        own = [name for name in maps if re.match(rf"{re.escape(stem)}[._-]label.?map", name)]
        shared = [n for n in maps if re.split(r"[._-]label.?map", n)[0] not in stems]
        if len(chosen := own or shared) == 1:
            text = (location := shard.parent / chosen[0]).read().decode("utf-8-sig", "replace")
            if own or re.search(r"\bitem\b", text):
                return parse_label_map(text, str(location))
        if "labels.txt" in names:  # TF-slim's
            lines = (shard.parent / "labels.txt").read().decode("utf-8-sig", "replace").splitlines()
            pairs = [line.partition(":") for line in lines if line.strip()]
            if pairs and all(number.isdecimal() and name for number, _, name in pairs):
                return {int(number): name.strip() for number, _, name in pairs}
        return None


def _split_in(name: str) -> str | None:
    found = _SPLIT.findall(name.lower())
    return found[-1] if found else None


def _form_of(name: str) -> str:
    return re.sub(r"\d+", "", _SPLIT.sub("/", name.lower()))


def _packed_file(folder: Location, manifest: Manifest, entry: packed.ShardEntry) -> RecordFile:
    compression: Any = manifest.options.get("compression") or "none"
    return RecordFile(
        folder / entry.name, None, entry.records, entry.bytes, entry.crc32c, compression
    )


def _of_manifest(folder: Location, manifest: Manifest) -> Catalog:
    catalog = Catalog(str(folder), manifest=manifest)
    present = folder.children() if isinstance(folder, Local) else {}
    for split, entry in manifest.splits.items():
        files = [_packed_file(folder, manifest, shard) for shard in entry.shards]
        for file in files:
            file.stat = present.get(file.location.name)
        catalog.splits[split] = [*files]
    return catalog


def _of_tfds(folder: Location, info: bytes) -> Catalog:
    catalog = Catalog(str(folder), is_tfds=True)
    present = unless_forbidden(folder.children) or {}
    try:
        description = load_json(info)
        if (stored_as := description.get("fileFormat", "tfrecord")) != "tfrecord":
            raise UsageError(f"{folder} is stored as {stored_as}, not as TFRecord.")
        for split in description.get("splits", []):
            lengths = tfds_folder.shard_lengths(description, split)
            files = [RecordFile(folder / name, present.get(name), n) for name, n in lengths]
            if not present or any(file.stat for file in files):
                catalog.splits[split["name"]] = [*files]
            elif files:
                catalog.absent[split["name"]] = files[0].name
        catalog.hints = tfds_folder.hints(folder, present)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, UsageError):
            raise
        raise DataError(
            f"{folder}: its TFDS description cannot be read ({type(error).__name__}: {error}). "
            f"Name the shards themselves, as {folder / '*.tfrecord*'}."
        ) from None
    return catalog


def is_shard(location: Location, stat: Stat) -> bool:
    if stat.is_folder or _NEVER_SHARD.search(location.name):
        return False
    if _SHARD_NAME.search(location.name):
        return True
    if has_image_extension(location.name):
        return False
    return stat.size >= 16 and starts_with_record(location.read(0, min(stat.size, HEAD_SIZE)))


def _described(folder: Location) -> Catalog | None:
    manifest = unless_forbidden(lambda: read_manifest(folder))
    pending = packed.pending_folder(folder, is_file=False)
    if unless_forbidden((pending / (packed.JOURNAL if manifest else packed.PLAN)).exists):
        raise packed.unfinished(folder)
    if manifest:
        return _of_manifest(folder, manifest)
    info = unless_forbidden((folder / tfds_folder.INFO).read_if_present)
    catalog = _of_tfds(folder, info) if info else None
    return catalog if catalog and catalog.splits else None


def _check_complete(folder: Location, names: list[str]) -> None:
    """A name such as train-00002-of-00004 says how many shards there are."""
    found: dict[tuple[str, ...], set[int]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        found.setdefault(match.group(1, 3, 4), set()).add(int(match[2]))
    for (stem, total, ending), numbers in found.items():
        if len(numbers) < int(total):
            first = int(int(total) in numbers)  # some count from 1
            absent = next(number for number in itertools.count(first) if number not in numbers)
            raise DataError(
                f"{folder} has {len(numbers):,} of {int(total):,} shards, and lacks "
                f"{stem}{absent:0{len(total)}}-of-{total}{ending}. Copy it again, or read the "
                f"others alone as {str(folder / f'{stem}*')!r}."
            )


def _of_folder(folder: Location, depth: int = 0) -> Catalog:
    if catalog := _described(folder):
        return catalog
    children = folder.children()
    for name in children.keys() & {packed.MANIFEST, tfds_folder.INFO}:
        (folder / name).read()  # it is listed, so a refusal is a true one
    files = [
        RecordFile(folder / name, stat)
        for name, stat in children.items()
        if not _NEVER_SHARD.search(name) and is_shard(folder / name, stat)  # the first is quick
    ]
    if files:
        _check_complete(folder, [file.location.name for file in files])
        return _of_files(str(folder), files)
    names = [n for n, stat in children.items() if stat.is_folder and not n.startswith(".")]
    if versions := [name for name in names if _VERSION.fullmatch(name)]:
        names = [max(versions, key=lambda name: [int(part) for part in name.split(".")])]
    inner = {name: _of_folder(folder / name, depth + 1) for name in names if depth < _MAX_DEPTH}
    inner = {name: catalog for name, catalog in inner.items() if catalog.splits}
    if len(inner) > 1 and not all(map(_split_in, inner)):
        raise UsageError(f"{folder} holds several datasets: {listed(inner)}. Name one of them.")
    return _merged(str(folder), [_named_after(name, catalog) for name, catalog in inner.items()])


def _named_after(folder_name: str, catalog: Catalog) -> Catalog:
    """A folder called `val` holds that split, whatever its shards are called."""
    split = _split_in(folder_name)
    is_plain = split == folder_name.lower() and len(catalog.splits) == 1
    if split and (is_plain or list(catalog.splits) == [UNNAMED_SPLIT]):
        return replace(catalog, splits={split: catalog.files("all")})
    return catalog


def _of_files(name: str, files: list[RecordFile]) -> Catalog:
    catalog = Catalog(name)
    for file in files:
        split = _split_in(file.location.name) or UNNAMED_SPLIT
        catalog.splits.setdefault(split, []).append(file)
    return catalog


def _of_named_files(name: str, files: list[RecordFile]) -> Catalog:
    """Shards of a packed folder keep its class names and indexes."""
    folder = files[0].location.parent
    try:
        manifest = read_manifest(folder)
    except (DataError, StorageError, OSError):
        manifest = None
    if manifest is None:
        return _of_files(name, files)
    listing = {
        (entry.name, entry.bytes): (split, entry)
        for split, described in manifest.splits.items()
        for entry in described.shards
    }
    catalog = Catalog(name, manifest=manifest)
    for file in files:
        if (found := listing.get((file.location.name, file.stored_size))) is None:
            return _of_files(name, files)
        split, entry = found
        shard = replace(_packed_file(folder, manifest, entry), stat=file.stat)
        catalog.splits.setdefault(split, []).append(shard)
    return catalog


def _merged(name: str, catalogs: list[Catalog]) -> Catalog:
    if len(catalogs) == 1:
        return catalogs[0]
    manifests = [catalog.manifest for catalog in catalogs if catalog.manifest]
    if any(manifest.classes != manifests[0].classes for manifest in manifests):
        raise UsageError(
            f"{name} number their classes differently. `tfreel pack` merges them by class name."
        )
    merged = Catalog(name)
    for catalog in catalogs:
        for split, files in catalog.splits.items():
            merged.splits.setdefault(split, []).extend(files)
    return merged


def _expand(path: PathLike) -> list[tuple[Location, Stat]]:
    """A name is taken literally first, and as a pattern only if nothing is called so."""
    location, refusal = locate(path), None
    # Some web servers refuse a star in a path, and none would have it in a name.
    may_be_literal = not re.match(r"https?://.*\*", str(location), re.IGNORECASE)
    try:
        if may_be_literal and (stat := location.stat()):
            return [(location, stat)]
    except ForbiddenError as error:
        refusal = error
    descriptions = () if isinstance(location, Local) else (packed.MANIFEST, tfds_folder.INFO)
    if may_be_literal and any(unless_forbidden((location / name).exists) for name in descriptions):
        return [(location, Stat(0, "", is_folder=True))]  # a server need not list folders
    if is_pattern(str(location)):
        found = [(match, stat) for match in location.matches() if (stat := match.stat())]
        if wanted := [pair for pair in found if not _NEVER_SHARD.search(pair[0].name)] or found:
            return wanted
    elif refusal:
        raise refusal
    elif (packed.pending_folder(location, is_file=True) / packed.PLAN).exists():
        raise packed.unfinished(location)
    raise location.not_found()


def find_parts(data: Data) -> list[Catalog]:
    """One catalog for each folder, and one for the named files of each folder."""
    is_one = isinstance(data, str | os.PathLike | Location) or not isinstance(data, Iterable)
    paths: list[PathLike] = [data] if is_one else list(data)  # type: ignore[list-item,arg-type]
    if not paths:
        raise UsageError("No files were given.")
    found = dict(pair for path in paths for pair in _expand(path))
    for location in found:
        if isinstance(location, Local) and location.is_pipe():
            raise UsageError(f"{location} is a pipe. Read it with tfreel.stream or `tfreel cat`.")
    parts = []
    by_folder: dict[Location, list[RecordFile]] = {}
    for location, stat in found.items():
        if not stat.is_folder:
            by_folder.setdefault(location.parent, []).append(RecordFile(location, stat))
        elif (part := _of_folder(location)).splits:
            parts.append(part)
        else:
            held = f" It holds {listed(names)}." if (names := location.children()) else ""
            raise NoRecordsError(
                f"{location} holds no TFRecord files.{held} `tfreel pack` makes them."
            )
    for folder, files in by_folder.items():
        name = files[0].name if len(files) == 1 else listed([str(locate(p)) for p in paths], 3)
        part = replace(_of_named_files(name, files), is_explicit=True)
        parts.append(_named_after(folder.name, part) if len(by_folder) > 1 else part)
    return parts


def find(data: Data) -> Catalog:
    parts = find_parts(data)
    catalog = _merged(listed(dict.fromkeys(part.name for part in parts), 3), parts)
    catalog.is_explicit = all(part.is_explicit for part in parts)
    return catalog
