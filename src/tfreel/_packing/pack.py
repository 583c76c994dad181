"""The public `pack`. The command's help is read from its docstring, so this imports little."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from tfreel._packing.report import PackReport
from tfreel._sources.keywords import ReadingOptions, given_options
from tfreel._storage import PathLike

if TYPE_CHECKING:
    from tfreel._schema.pictures import Image


def pack(
    source: PathLike | Iterable[Any],
    dest: PathLike,
    *,
    size: int | tuple[int, int] | str | None = None,
    fit: str | None = None,
    max_side: int | None = None,
    min_side: int | None = None,
    tile: int | tuple[int, int] | str | None = None,
    stride: int | tuple[int, int] | str | None = None,
    encode: str | None = None,
    quality: int | None = None,
    reduced_decode: bool | None = None,
    shape: "Sequence[int] | Image | None" = None,
    image_key: str | None = None,
    split: str | Mapping[str, float] | None = None,
    folds: int | None = None,
    group_by: str | None = None,
    only_split: str | None = None,
    as_split: str | None = None,
    resplit: bool = False,
    drop_duplicates: bool = False,
    exclude: PathLike | Iterable[str] | None = None,
    keep_classes: str | Sequence[str] | None = None,
    rename: str | Mapping[str, str] | None = None,
    shard_size: int | str | None = None,
    shards: int | None = None,
    compression: str | None = None,
    seed: int | None = None,
    shuffle: bool | None = None,
    strict: bool = False,
    dry_run: bool = False,
    append: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    **reading: Unpack[ReadingOptions],
) -> PackReport:
    """Packs images, lists, arrays, annotations or other TFRecords into TFRecord.

    Example:
        report = tfreel.pack("photos", "pets", max_side=512, split={"train": 0.9, "val": 0.1})

    Args:
        source: A folder, archive, list, annotation file, array file, dataset, pattern or URL, or
            several of those. In Python it may also be arrays, or dicts with an "image".
        dest: A folder, or one file that ends in .tfrecord, .tfrecords, .tfrec or .record.
        size: One size for all images, as N or as height and width.
        fit: How an image reaches that size. The default is to stretch it.
        max_side: Shrinks an image until its long side is at most this.
        min_side: Shrinks an image until its short side is at most this.
        tile: Cuts each record's pictures and objects into tiles of this size.
        stride: How far apart the tiles begin. The default is their size.
        encode: How pixels are stored. The default keeps a file's own bytes.
        quality: The quality of new JPEGs. The default is 95.
        reduced_decode: Whether a large JPEG is decoded at a smaller scale before it is shrunk.
            That is faster, and the default.
        shape: Describes raw pixels in TFRecords.
        image_key: The name of the image feature.
        split: Divides each class by these shares. Copies of a picture stay together.
        folds: Adds a `fold` field for cross-validation.
        group_by: Rows with the same value in this column share a split and a fold. With none,
            rows are dealt one by one although a column names patients.
        only_split: Takes one split of the source.
        as_split: Names the split that is written. The default is train.
        resplit: Pools the source's splits before they are divided anew.
        drop_duplicates: Keeps the largest copy of each picture that `audit` finds repeated. A copy
            outside the training split wins, so that a test set stays whole.
        exclude: Leaves out the records that this file lists: file names, one a line; the viewer's
            export; or the output of `audit --json`. The viewer's export also relabels. In Python it
            may be a list of names.
        keep_classes: Keeps only these classes, named as the source has them. An image goes if none
            of its labels or boxes is left.
        rename: Renames classes. Those that get the same name are merged.
        shard_size: The size that a shard aims for. The default is 256MB.
        shards: The number of shards of each split, instead of a size.
        compression: Compresses whole shards.
        seed: Decides the order and the splits. The default is 0.
        shuffle: Whether the records are written in a random order, which is the default.
        strict: Stops at the first unreadable or garbled input.
        dry_run: Reads and checks everything and gives the summary, but writes nothing.
        append: Adds new files to a packed folder.
        overwrite: Replaces a dataset that is there.
        threads: The default is every CPU that the process may use.
        ray: Converts on the Ray cluster at this address.
        progress: Is called with the number of images done, and their total.
        **reading: The `ReadingOptions`, which `open` takes too.

    Returns:
        The summary, which shows itself when it is printed.
    """
    given = locals() | given_options("pack", reading)
    from tfreel._packing.job import run_pack

    return run_pack(source, dest, given, progress)
