"""WebDataset: tar shards in which the files of a sample share a name and follow each other."""

import contextlib
import gzip
import itertools
import re
import sys
import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tfreel._errors import DataError, Error, ImageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._images.readers.npy import stated as stated_in
from tfreel._json import load_json
from tfreel._schema.numbers import Array
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.containers import Container
from tfreel._sources.detect.class_folders import class_patterns, names_classes, values_in
from tfreel._sources.files import yolo_rows
from tfreel._sources.files.archives import first_members, tar_members
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.hub import splits_of_shards
from tfreel._sources.files.splits import split_of_path
from tfreel._sources.files.tree import Entry, is_hidden
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.formats import captions, labelme
from tfreel._sources.formats.list import take_class_file
from tfreel._sources.refs import Values, read_ref
from tfreel._sources.tables.embedded import Attached, EmbeddedRows
from tfreel._sources.tables.rows import read_rows
from tfreel._sources.unlisted import Unlisted
from tfreel._storage import Local, Location, Stat, cache
from tfreel._storage.location import unless_forbidden
from tfreel._text import is_integer, listed
from tfreel._threads import ordered_map

_TAR = re.compile(r".*\.(tar(\.(gz|bz2|xz))?|tgz)", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*[-_.])?\d{3,}\.t.*")
INDEX = "tfreel-index.json"
_LABELS = ("cls", "class", "label")
_NUMBERS = (*_LABELS, "cls2", "index", "inx", "id")
_TEXTS = ("txt", "text", "caption")
_ALIASES = {f"{name}.txt": name for name in (*_LABELS, "caption")}
_WAITING_SAMPLES = 50_000
_JUDGED_SAMPLES, _CONNECTIONS = 20, 16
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
        if has_image_extension(entry.name) or entry.suffix in (".npy", ".img")
    ]
    if not 0 < len(pictures) <= _PICTURE_KINDS:
        return False
    if "json" in sample:
        return not labelme.SIGN.search(start_of(sample["json"]))
    is_captioned = any(captions.is_caption(start_of(sample[k])) for k in _TEXTS if k in sample)
    is_flat = pictures[0].folder.count("/") == 0 and not re.search(r"[^\d./]", pictures[0].folder)
    return any(key.rpartition(".")[2] in _NUMBERS for key in sample) or (
        is_flat and (is_captioned or len(pictures) > 1)
    )


def _container(listing: Listing, entry: Entry) -> Container:
    return Container.of(listing.tree.root / entry.path, Stat(entry.size, str(entry.version)))


def _is_shard(listing: Listing, entry: Entry, is_one_of_many: bool) -> bool:
    if not _TAR.fullmatch(entry.name):
        return False
    scratch = SourceBuilder(listing.options)
    with contextlib.suppress(Error), contextlib.closing(scratch.scratch):
        members = first_members(_container(listing, entry), scratch)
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


def _put(row: dict[str, Any], key: str, value: Any) -> None:
    """What the JSON has under that key is kept too, unless it says the same."""
    if key in row and str(row[key]).split() != str(value).split():
        row[f"json_{key}"] = row.pop(key)
    row.setdefault(key, value)


def _array(entry: Entry, known: dict[str, Array], key: str) -> tuple[Array, Values]:
    """Its type is that of the first of its kind, since a look at each would cost a request."""
    if key not in known:
        shape, dtype = stated_in(entry.head(4096))
        known[key] = Array((None,) * len(shape), dtype.name, "raw", shape_key=f"{key}/shape")
    return known[key], Values(entry.ref)


def _row(
    sample: Sample, source: SourceBuilder, arrays: dict[str, Array]
) -> tuple[dict[str, Any], list[str], Attached]:
    """A member's type is its last extension. Raises DataError or ValueError with the reason."""
    row: dict[str, Any] = {}
    pictures, attached = [], Attached()
    labels = [key for kind in _NUMBERS for key in sample if key.rpartition(".")[2] == kind]
    has_text = any(key.rpartition(".")[2] in _TEXTS for key in sample)
    label = next((key for key in labels if key.endswith(_LABELS) or not has_text), None)
    for key in sorted(sample, key=lambda key: not key.startswith("json")):
        entry, (name, _, kind) = sample[key], key.removesuffix(".gz").rpartition(".")
        if key.endswith(".gz"):
            data = gzip.decompress(read_ref(entry.ref))
            entry = entry._replace(path=entry.path[:-3], size=len(data), ref=data)
        if kind == "img" or has_image_extension(f".{kind}") or (source.export and kind == "npy"):
            # A shard may mix jpg with png. A second picture is called by what precedes its type.
            pictures.append(name or (kind if "image" in pictures else "image"))
            row[pictures[-1]] = entry
        elif kind == "npy":
            attached[name or kind] = _array(entry, arrays, name or kind)
        elif kind in _NUMBERS or kind in _TEXTS:
            text = read_ref(entry.ref).decode(source.options.encoding or "utf-8-sig").strip()
            value = int(text) if kind in _NUMBERS and is_integer(text) else text
            is_caption = kind in _TEXTS and (not name or "caption" not in row)
            _put(row, "label" if key == label else "caption" if is_caption else name or kind, value)
        elif kind == "json":
            described = load_json(read_ref(entry.ref))
            row |= (
                described if isinstance(described, dict) and not name else {name or kind: described}
            )
            is_download = not name and row.keys() >= {"status", "key", "url"} and not source.export
            row = {k: v for k, v in row.items() if not is_download or k not in _DOWNLOAD_KEYS}
        else:
            row[key] = read_ref(entry.ref)
    if not pictures:
        raise ImageError("no image: the sample has only " + ", ".join(sample))
    return row, pictures, attached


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


def index_name(location: Location) -> str:
    """Shards of different splits may have one name."""
    return (
        f"{location.parent.name}-{location.name}"
        if split_of_path(location.parent.name)
        else location.name
    )


def _stated_counts(
    listing: Listing, shards: list[Entry], source: SourceBuilder
) -> dict[Entry, int]:
    """From a saved index, or from what timm or img2dataset writes beside the shards."""
    root, index = listing.tree.root, source.options.index

    def json_at(location: Location) -> Any:
        return load_json(unless_forbidden(lambda: location.read_if_present() or b"") or b"null")

    def downloaded(shard: Entry) -> Any:
        return (json_at(root / f"{shard.path.removesuffix('.tar')}_stats.json") or {})["successes"]

    if index and not (index / INDEX).exists() and len(shards) > 1:
        raise UsageError(f"{index} holds no index. `tfreel index SOURCE --save {index}` makes one.")
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
        if index and (saved := json_at(index / INDEX)):
            source.add_classes(saved["classes"]) if saved["classes"] else None
            return {shard: int(saved["counts"][index_name(root / shard.path)]) for shard in shards}
        if info := json_at(root / "_info.json"):
            pairs = (
                zip(own["filenames"], own["shard_lengths"], strict=True)
                for own in info["splits"].values()
            )
            counts = dict(itertools.chain.from_iterable(pairs))
            return {shard: int(counts[shard.name]) for shard in shards}
        downloaded(shards[0])
        return dict(
            zip(shards, map(int, ordered_map(downloaded, shards, _CONNECTIONS)), strict=True)
        )
    return {}


def _listed(
    listing: Listing, shards: list[Entry], source: SourceBuilder
) -> Iterator[Iterable[Entry]]:
    """Yields the members of each. A pass over remote shards is slow, so it shows its progress."""

    def members(shard: Entry) -> Iterable[Entry]:
        index, container = source.options.index, _container(listing, shard)
        if source.options.is_streamed:
            with contextlib.suppress(cache.CacheUnwritableError):
                container.sniffed().path()  # since all of it is about to be read
        return tar_members(
            container, source, index and index / f"{index_name(container.location)}.members"
        )

    if isinstance(listing.tree.root, Local) or not source.options.is_in_place or len(shards) < 2:
        return map(members, shards)
    from rich.console import Console
    from rich.progress import track

    found = ordered_map(lambda shard: list(members(shard)), shards, _CONNECTIONS)
    shown = {"console": Console(stderr=True), "transient": True, "disable": not sys.stderr.isatty()}
    return iter(track(found, "Indexing", len(shards), **shown))  # type: ignore[arg-type]


def _read_shards(
    listing: Listing, splits: dict[Entry, str | None], loose: list[Entry], source: SourceBuilder
) -> None:
    tree, rows = listing.tree, defaultdict[str | None, EmbeddedRows](EmbeddedRows)
    by_folder: dict[str, str | None] = {}
    arrays: dict[str, Array] = {}

    def add(sample: Sample, split: str | None) -> None:
        first = next(iter(sample.values()))
        if (folder := first.folder) not in by_folder:
            by_folder[folder] = split_of_path(folder)
        try:
            rows[split or by_folder[folder]].add(*_row(sample, source, arrays))
        except (DataError, ValueError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            reason = error if isinstance(error, ImageError) else f"unreadable annotation: {error}"
            source.skip(first.path, str(reason), split)

    for (shard, split), members in zip(
        splits.items(), _listed(listing, [*splits], source), strict=True
    ):
        for sample in _with_texts_understood(_samples(members), tree.shown(shard.path)):
            add(sample, split)
    for sample in _samples(entry for entry in loose if entry.folder or not _is_log(entry)):
        add(sample, None)
    name = tree.shown(next(iter(splits)).path if len(splits) == 1 else "")
    for split, own in rows.items():
        if len(own):
            read_rows(own.table(name), Finder(tree), source, split, "")
    _check_no_class_folders(set(by_folder), name, source)


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree = listing.tree
    everything = listing.named or list(tree.walk())
    shards = [e for e in everything if _TAR.fullmatch(e.name) or listing.named]
    splits = splits_of_shards(tree, shards, reads_card=not listing.named) if shards else {}
    options = source.options
    asks = options.is_in_place and options.is_deferred and not options.is_streamed
    is_stated = asks and len(splits) > (0 if options.index else 1)
    counts = _stated_counts(listing, [*splits], source) if is_stated else {}
    unlisted = [
        Unlisted(tree.root / e.path, Stat(e.size, str(e.version)), split, counts.get(e))
        for e, split in splits.items()
    ]
    if splits and source.defers(unlisted, is_remote=not isinstance(tree.root, Local)):
        first, *others = splits.items()
        _read_shards(listing, dict([first]), [], source)
        take_class_file(tree, "", source)
        source.unlisted = unlisted if source.knows_its_classes else []
        splits = {} if source.unlisted else dict(others)
    if splits or not shards:
        _read_shards(listing, splits, [] if shards else everything, source)
        take_class_file(tree, "", source)


def _is_log(entry: Entry) -> bool:
    return entry.suffix == ".parquet" or entry.name.endswith("_stats.json")
