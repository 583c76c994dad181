"""The keywords that say how a source is read. The commands' help is taken from their docstring."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from tfreel._storage import PathLike
from tfreel._text import suggestion


class ReadingOptions(TypedDict, total=False):
    """The keywords of `pack` and `open` that say how a source is read.

    Attributes:
        kind: The source's format, if it should not be detected.
        files: Where the files of a field lie, once for each field, such as
            'image={label}/*.jpg', or 'image=rgb/{id}.jpg' and 'depth:dense=depth/{id}.png'. In
            Python it is a dict.
        optional: A field of the files that a record may lack.
        images: The folder of the images that a list or an annotation names.
        masks: The folder of segmentation masks, which are named as their images.
        index: Where `tfreel index --save` has noted the samples of tar shards.
        classes: Fixes the order of the classes, from a text file, a .pbtxt or a dataset.
        no_labels: Stores no labels.
        encoding: The encoding of text files, such as gbk.
        sheet: The sheet of a workbook that holds the list.
        decimal: A list's decimal mark, where it is ambiguous.
        image_column: The column, or the array, of images.
        label_column: The column, or the array, of labels; or several columns, as a,b,c.
        label_sep: Splits a cell into several labels.
        label_pattern: Finds the label in a file's name. The default ends at the first _ or dot.
        columns: What each column holds: image, mask, dense, label, class, split, caption, point,
            field, text or skip.
        box_format: The order of a box's four numbers, where a table's header does not tell it.
        label_as: How a label is stored. The default is the index of its class.
        layout: The names of the features. The default fits what the source holds.
        bad_boxes: What happens to a box that is reversed or past the edge. The default is fix.
        channels: The default is 3 for photos. Arrays, and files with bands or more than 8 bits,
            keep their own.
        depth: The bits of an image's values; 32 is float32. The default is what the files have.
        pages: Whether the pages of a TIFF or DICOM stack are its channels, or the first is taken.
        mask_values: Whether masks are stored as 0 and 1. By default black-and-white ones are.
        max_skipped: Fails if more of the inputs are lost. The default is 0.1, and more than 5.
        read: Turns a file's path into an array, for formats that are not built in. It may return
            None for a file that tfreel should read itself.
    """

    kind: str | None
    files: Mapping[str, str | Sequence[str]] | Sequence[str] | None
    optional: str | Sequence[str] | None
    images: PathLike | None
    masks: PathLike | None
    index: PathLike | None
    classes: PathLike | Sequence[str] | None
    no_labels: bool
    encoding: str | None
    sheet: str | None
    decimal: str | None
    image_column: str | None
    label_column: str | None
    label_sep: str | None
    label_pattern: str | None
    columns: str | Mapping[str, str] | None
    box_format: str | None
    label_as: str | None
    layout: str | None
    bad_boxes: str | None
    channels: int | None
    depth: int | None
    pages: str | None
    mask_values: str | None
    max_skipped: float | None
    read: Callable[[str], Any] | None


def given_options(function: str, reading: ReadingOptions) -> dict[str, Any]:
    """Returns those that say anything. An unknown one is refused as Python would refuse it."""
    for name in reading.keys() - ReadingOptions.__optional_keys__:
        near = suggestion(name, ReadingOptions.__optional_keys__)
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}.{near}")
    return {
        name: value for name, value in reading.items() if value is not None and value is not False
    }
