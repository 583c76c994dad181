"""The public `pack`. The command's help is read from its docstring, so this imports little."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfreel._packing.report import PackReport
from tfreel._storage import PathLike

if TYPE_CHECKING:
    from tfreel._schema.pictures import Image


def pack(
    source: PathLike | Iterable[Any],
    dest: PathLike,
    *,
    kind: str | None = None,
    size: int | tuple[int, int] | str | None = None,
    fit: str | None = None,
    max_side: int | None = None,
    min_side: int | None = None,
    encode: str | None = None,
    quality: int | None = None,
    channels: int | None = None,
    depth: int | None = None,
    reduced_decode: bool | None = None,
    shape: "Sequence[int] | Image | None" = None,
    classes: PathLike | Sequence[str] | None = None,
    label_as: str | None = None,
    no_labels: bool = False,
    label_pattern: str | None = None,
    images: PathLike | None = None,
    masks: PathLike | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    label_sep: str | None = None,
    columns: str | Mapping[str, str] | None = None,
    box_format: str | None = None,
    image_key: str | None = None,
    layout: str | None = None,
    bad_boxes: str | None = None,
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
    max_skipped: float | None = None,
    dry_run: bool = False,
    append: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> PackReport:
    """Packs images, lists, arrays, annotations or other TFRecords into TFRecord.

    Example:
        report = tfreel.pack("photos", "pets", max_side=512, split={"train": 0.9, "val": 0.1})

    Args:
        source: A folder, archive, list, annotation file, array file, dataset, pattern or URL, or
            several of those. In Python it may also be arrays, or dicts with an "image".
        dest: A folder, or one file that ends in .tfrecord, .tfrecords, .tfrec or .record.
        kind: The source's format, if it should not be detected.
        size: One size for all images, as N or as height and width.
        fit: How an image reaches that size. The default is to stretch it.
        max_side: Shrinks an image until its long side is at most this.
        min_side: Shrinks an image until its short side is at most this.
        encode: How pixels are stored. The default keeps a file's own bytes.
        quality: The quality of new JPEGs. The default is 95.
        channels: The default is 3 for files, while arrays keep their own.
        depth: The bits of a channel. The default is 8.
        reduced_decode: Whether a large JPEG is decoded at a smaller scale before it is shrunk.
            That is faster, and the default.
        shape: Describes raw pixels in TFRecords.
        classes: Fixes the order of the classes, from a text file, a .pbtxt or a dataset.
        label_as: How a label is stored. The default is the index of its class.
        no_labels: Stores no labels.
        label_pattern: Finds the label in a file's name. The default ends at the first _ or dot.
        images: The folder of the images that a list or an annotation names.
        masks: The folder of segmentation masks, which are named as their images.
        encoding: The encoding of text files, such as gbk.
        decimal: A list's decimal mark, where it is ambiguous.
        image_column: The column, or the array, of images.
        label_column: The column, or the array, of labels; or several columns of flags, as a,b,c.
        label_sep: Splits a cell into several labels.
        columns: What each column holds: image, mask, label, class, split, caption, field, text
            or skip.
        box_format: The order of a box's four numbers, where a table's header does not tell it.
        image_key: The name of the image feature.
        layout: The names of the features. The default fits what the source holds.
        bad_boxes: What happens to a box that is reversed or past the edge. The default is fix.
        split: Divides each class by these shares. Identical files stay together.
        folds: Adds a `fold` field for cross-validation.
        group_by: Rows with the same value in this column share a split and a fold.
        only_split: Takes one split of the source.
        as_split: Names the split that is written. The default is train.
        resplit: Pools the source's splits before they are divided anew.
        drop_duplicates: Keeps the largest copy of each picture that `audit` finds repeated. A copy
            outside the training split wins, so that a test set stays whole.
        exclude: Leaves out the records that this file lists: file names, one a line; the viewer's
            export; or the output of `audit --json`. In Python it may also be a list of names.
        keep_classes: Keeps only these classes, named as the source has them. An image goes if none
            of its labels or boxes is left.
        rename: Renames classes. Those that get the same name are merged.
        shard_size: The size that a shard aims for. The default is 256MB.
        shards: The number of shards of each split, instead of a size.
        compression: Compresses whole shards.
        seed: Decides the order and the splits. The default is 0.
        shuffle: Whether the records are written in a random order, which is the default.
        strict: Stops at the first unreadable or garbled input.
        max_skipped: Fails if more of the inputs are lost. The default is 0.1, and more than 5.
        dry_run: Reads and checks everything and gives the summary, but writes nothing.
        append: Adds new files to a packed folder.
        overwrite: Replaces a dataset that is there.
        threads: The default is every CPU that the process may use.
        ray: Converts on the Ray cluster at this address.
        progress: Is called with the number of images done, and their total.

    Returns:
        The summary, which shows itself when it is printed.
    """
    given = locals() | {"no_labels": no_labels or None}
    from tfreel._packing.job import run_pack

    return run_pack(source, dest, given, progress)
