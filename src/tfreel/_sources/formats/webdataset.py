"""WebDataset: tar shards in which the files of a sample share a name and follow each other."""

import contextlib
import itertools
import re
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tfreel._errors import DataError, Error, ImageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._json import load_json
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.class_folders import class_patterns, names_classes, values_in
from tfreel._sources.files import yolo_rows
from tfreel._sources.files.archives import tar_members
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.splits import split_of_path, splits_of_files
from tfreel._sources.files.tree import Entry, is_hidden
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.formats import captions, labelme
from tfreel._sources.formats.list import take_class_file
from tfreel._sources.refs import read_ref
from tfreel._sources.tables.embedded import EmbeddedRows
from tfreel._sources.tables.rows import read_rows
from tfreel._text import is_integer, listed

_TAR = re.compile(r".*\.(tar(\.(gz|bz2|xz))?|tgz)", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*[-_.])?\d{3,}\.t.*")
_LABELS = ("cls", "cls2", "class", "index", "inx", "label")
_TEXTS = ("txt", "text", "caption")
_ALIASES = {f"{name}.txt": name for name in (*_LABELS, "caption")}
_WAITING_SAMPLES = 50_000
_JUDGED_SAMPLES = 20
_PICTURE_KINDS = 4  # more in one sample are the frames of a video, or names with dots in them
# What img2dataset says of the download, and of the size that pack measures itself.
_DOWNLOAD_KEYS = ("key", "status", "error_message", "width", "height")

Sample = dict[str, Entry]  # by extension


def _samples(entries: Iterable[Entry], waiting: int = _WAITING_SAMPLES) -> Iterator[Sample]:
    """`tar` takes a folder's files in any order, so some samples wait for the rest of theirs."""
    samples: OrderedDict[str, Sample] = OrderedDict()
    for entry in entries:
        folder, _, name = entry.path.rpartition("/")
        if is_hidden(name):
            continue
        stem, _, extension = name.partition(".")  # all that follows the first dot
        key, extension = f"{folder}/{stem}", extension.lower()
        if extension in samples.get(key, ()):  # shards that were joined
            yield samples.pop(key)
        samples.setdefault(key, {})[_ALIASES.get(extension, extension)] = entry
        if len(samples) > waiting:
            yield samples.popitem(last=False)[1]
    yield from samples.values()


def _is_sample(sample: Sample) -> bool:
    """Other formats put files beside images too, and a tar of those is read as its folder."""
    pictures = [
        entry
        for entry in sample.values()
        if has_image_extension(entry.name) or entry.suffix == ".npy"
    ]
    if not 0 < len(pictures) <= _PICTURE_KINDS:
        return False
    if "json" in sample:
        return not labelme.SIGN.search(start_of(sample["json"]))
    is_captioned = any(captions.is_caption(start_of(sample[k])) for k in _TEXTS if k in sample)
    is_flat = pictures[0].folder.count("/") == 0 and not re.search(r"[^\d./]", pictures[0].folder)
    return any(key in sample for key in _LABELS) or (
        is_flat and (is_captioned or len(pictures) > 1)
    )


def _is_shard(listing: Listing, entry: Entry, is_one_of_many: bool) -> bool:
    if not _TAR.fullmatch(entry.name):
        return False
    scratch = SourceBuilder(listing.options)
    with contextlib.suppress(Error), contextlib.closing(scratch.scratch):
        members = tar_members(listing.tree.root / entry.path, scratch, only_first=1 << 24)
        first = list(itertools.islice(_samples(members, waiting=1), 4))
        return any(map(_is_sample, first)) or (
            is_one_of_many and bool(_NUMBERED.fullmatch(entry.name))
        )
    return False


def _unpacked(listing: Listing) -> list[Entry]:
    """A shard that was unpacked, or what img2dataset writes as plain files."""
    jsons = listing.beside_images(".json")
    is_download = jsons and all(f'"{key}"' in start_of(jsons[0]) for key in _DOWNLOAD_KEYS[:2])
    return listing.beside_images(".cls") or (jsons if is_download else [])


def detect(listing: Listing) -> Claim | None:
    tars = [entry for entry in listing.files if _TAR.fullmatch(entry.name)]
    is_many = len(tars) > 1 or not listing.named
    if tars and listing.may_be_arrays and _is_shard(listing, tars[0], is_many):
        files, labelled = tars, listing.image_count
    else:
        files = _unpacked(listing)
        labelled = len(files)
    own = [e for e in listing.files if re.fullmatch(r"\d+(\.parquet|_stats\.json)", e.name)]
    sidecars = listing.beside_images(".json", ".txt")
    return (
        Claim(files, labelled, also=[*own, *sidecars, *listing.called("classes.txt")])
        if files
        else None
    )


def _row(sample: Sample, source: SourceBuilder) -> tuple[dict[str, Any], list[str]]:
    """The cells, and which of them are images. Raises DataError or ValueError with the reason."""
    row: dict[str, Any] = {}
    pictures = []
    if "json" in sample:
        described = load_json(read_ref(sample["json"].ref))
        row = described if isinstance(described, dict) else {"json": described}
        for key in _DOWNLOAD_KEYS if "status" in row and not source.export else ():
            row.pop(key, None)
    for extension, entry in sample.items():
        if has_image_extension(extension) or (source.export and extension.endswith("npy")):
            # A shard may mix jpg with png. A second picture is called by what precedes its type.
            key = extension.rpartition(".")[0] or (extension if "image" in pictures else "image")
            row[key] = entry
            pictures.append(key)
        elif extension in _LABELS or extension in _TEXTS:
            text = read_ref(entry.ref).decode(source.options.encoding or "utf-8-sig").strip()
            is_number = extension in _LABELS and is_integer(text)
            source.is_numbered |= is_number
            if extension in _LABELS:
                row["label"] = int(text) if is_number else text
            elif str(row.get("caption", "")).split() != text.split():  # JSON keeps its spaces
                row["caption"] = text
        elif extension != "json":
            row[extension] = read_ref(entry.ref)
    if not pictures:
        raise ImageError("no image: the sample has only " + ", ".join(sample))
    return row, pictures


def _with_texts_understood(samples: Iterator[Sample], shard: str) -> Iterator[Sample]:
    """A .txt is a caption, unless the first of the shard all hold something else."""
    first = list(itertools.islice(samples, _JUDGED_SAMPLES))
    texts = [text for s in first if "txt" in s and (text := start_of(s["txt"]).strip())]
    if texts and all(map(yolo_rows.ROW.match, texts)):
        raise UsageError(f"{shard} holds YOLO's labels. Name the tar files, with --from yolo.")
    are_classes = texts and all(map(is_integer, texts))
    for sample in itertools.chain(first, samples):
        if are_classes and "txt" in sample and sample.keys().isdisjoint(_LABELS):
            sample["cls"] = sample.pop("txt")
        yield sample


def _check_no_class_folders(folders: set[str], name: str, source: SourceBuilder) -> None:
    classes = values_in(class_patterns(folders), folders, "label")
    is_unsaid = source.options.wants_labels is not False and not source.options.kind
    if (
        is_unsaid
        and not source.has_labels
        and names_classes(classes)
        and not "".join(classes).isdecimal()
    ):
        raise UsageError(
            f"The records would have no labels. If the folders within {name} are classes "
            f"({listed(sorted(classes), 3)}), name the tar files, with --from folders. To pack "
            "the images alone, pass --no-labels."
        )


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, rows = listing.tree, defaultdict[str | None, EmbeddedRows](EmbeddedRows)
    everything = listing.named or list(tree.walk())
    shards = [e for e in everything if _TAR.fullmatch(e.name) or listing.named]
    by_shard = splits_of_files([shard.path for shard in shards])
    by_folder: dict[str, str | None] = {}

    def add(sample: Sample, split: str | None) -> None:
        first = next(iter(sample.values()))
        if (folder := first.folder) not in by_folder:
            by_folder[folder] = split_of_path(folder)
        try:
            rows[split or by_folder[folder]].add(*_row(sample, source))
        except (DataError, ValueError) as error:
            reason = error if isinstance(error, ImageError) else f"unreadable annotation: {error}"
            source.skip(first.path, str(reason), split)

    for shard, split in by_shard.items():
        samples = _samples(tar_members(tree.root / shard, source))
        for sample in _with_texts_understood(samples, tree.shown(shard)):
            add(sample, split)
    for sample in () if shards else _samples(e for e in everything if e.folder or not _is_log(e)):
        add(sample, None)
    name = tree.shown(shards[0].path if len(shards) == 1 else "")
    for split, own in rows.items():
        if len(own):
            read_rows(own.table(name), Finder(tree), source, split, "")
    _check_no_class_folders(set(by_folder), name, source)
    take_class_file(tree, "", source)


def _is_log(entry: Entry) -> bool:
    return entry.suffix == ".parquet" or entry.name.endswith("_stats.json")
