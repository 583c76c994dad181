from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import typer

import tfreel
from tfreel._cli.common import (
    Json,
    Overwrite,
    Threads,
    emit,
    image_of,
    progress_bar,
)

EXAMPLE = "photos pets --max-side 512 --split train=0.9,val=0.1"


def _panel(title: str) -> Callable[..., Any]:
    def option(metavar: str | None, text: str, *names: str) -> Any:
        return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=title)

    return option


_source, _images, _labels, _splits, _output = map(
    _panel, ("Source", "Images", "Labels", "Splits", "Output")
)
_Text: TypeAlias = str | None
_Number: TypeAlias = int | None


def run(
    source: Annotated[
        list[str],
        typer.Argument(
            help="A folder, archive, list, annotation, array file or URL; or TFRecords."
        ),
    ],
    dest: Annotated[
        str, typer.Argument(help="A folder, or one file ending in .tfrecord(s), .tfrec or .record.")
    ],
    kind: Annotated[
        _Text,
        _source(
            "KIND",
            "folders, names, list, cifar, idx, numpy, coco, voc, yolo or tfrecord. "
            "Default: detected.",
            "--from",
        ),
    ] = None,
    images: Annotated[_Text, _source("DIR", "Where a list's or annotation's images are.")] = None,
    masks: Annotated[_Text, _source("DIR", "Segmentation masks, named as their images.")] = None,
    encoding: Annotated[_Text, _source("NAME", "A list's text encoding, such as gbk.")] = None,
    decimal: Annotated[
        _Text, _source(",|.", "A list's decimal mark, where it is ambiguous.")
    ] = None,
    image_column: Annotated[_Text, _source("NAME", "The column, or array, of images.")] = None,
    label_column: Annotated[_Text, _source("NAME", "The column, or array, of labels.")] = None,
    label_sep: Annotated[_Text, _source("TEXT", "Splits a cell into several labels.")] = None,
    columns: Annotated[
        _Text,
        _source("NAME:KIND,...", "Kinds: image, mask, label, class, split, field, text, skip."),
    ] = None,
    shape: Annotated[_Text, _source("H,W,C", "Describes raw pixels in TFRecords.")] = None,
    size: Annotated[_Text, _images("N|HxW", "One size for all images.")] = None,
    fit: Annotated[_Text, _images("HOW", "stretch (default), crop or pad.")] = None,
    max_side: Annotated[_Number, _images("N", "Shrink until the long side is at most N.")] = None,
    min_side: Annotated[_Number, _images("N", "Shrink until the short side is at most N.")] = None,
    encode: Annotated[
        _Text, _images("AS", "keep (default: a file's own bytes), jpeg, png or raw.")
    ] = None,
    quality: Annotated[_Number, _images("Q", "Of new JPEGs. Default: 95.")] = None,
    channels: Annotated[
        _Number, _images("1|3|4", "Default: 3 for files; arrays keep their own.")
    ] = None,
    depth: Annotated[_Number, _images("8|16", "Bits a channel. Default: 8.")] = None,
    no_reduced_decode: Annotated[
        bool,
        _images(None, "Decode large JPEGs whole before shrinking them.", "--no-reduced-decode"),
    ] = False,
    classes: Annotated[
        _Text, _labels("FROM", "Fix the class order: a text file, a .pbtxt or a dataset.")
    ] = None,
    label_as: Annotated[_Text, _labels("AS", "index (default), number, text or byte.")] = None,
    no_labels: Annotated[bool, _labels(None, "Store no labels.", "--no-labels")] = False,
    label_pattern: Annotated[
        _Text, _labels("REGEX", "The label in a file name. Default: up to the first _ or dot.")
    ] = None,
    bad_boxes: Annotated[_Text, _labels("POLICY", "fix (default), drop or fail.")] = None,
    split: Annotated[
        _Text,
        _splits("NAME=SHARE,...", "Stratified and repeatable; identical files stay together."),
    ] = None,
    folds: Annotated[_Number, _splits("K", "Add a `fold` field for cross-validation.")] = None,
    group_by: Annotated[_Text, _splits("COLUMN", "Keep rows with the same value together.")] = None,
    only_split: Annotated[_Text, _splits("NAME", "Take one split of the source.")] = None,
    as_split: Annotated[
        _Text, _splits("NAME", "Name the split that is written. Default: train.")
    ] = None,
    drop_duplicates: Annotated[
        bool,
        _splits(None, "Keep one of each picture that `audit` finds repeated.", "--drop-duplicates"),
    ] = False,
    layout: Annotated[_Text, _output("NAME", "plain, inception, detection or deeplab.")] = None,
    image_key: Annotated[_Text, _output("KEY", "The image feature's name.")] = None,
    shard_size: Annotated[_Text, _output("SIZE", "A target, not a bound. Default: 256MB.")] = None,
    shards: Annotated[_Number, _output("N", "Shards a split.")] = None,
    compression: Annotated[_Text, _output("AS", "gzip or zlib.")] = None,
    seed: Annotated[_Number, _output("S", "Of the order and the splits. Default: 0.")] = None,
    no_shuffle: Annotated[bool, _output(None, "Keep the source's order.", "--no-shuffle")] = False,
    strict: Annotated[
        bool, _output(None, "Stop at the first unreadable or garbled input.", "--strict")
    ] = False,
    max_skipped: Annotated[
        float | None, _output("SHARE", "Fail if more is lost. Default: 0.1, and over 5 inputs.")
    ] = None,
    append: Annotated[bool, _output(None, "Add new files to a packed folder.", "--append")] = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
    ray: Annotated[
        _Text, typer.Option(metavar="ADDRESS", help="Convert on this Ray cluster.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Pack images, lists, arrays, annotations or other TFRecords into TFRecord."""
    options = dict(locals())  # each of the rest is the keyword of the same name
    for name in ("source", "dest", "as_json", "no_reduced_decode"):
        del options[name]
    options |= {"shape": image_of(shape), "reduced_decode": False if no_reduced_decode else None}
    with progress_bar("Packing", "images") as progress:
        report = tfreel.pack(
            source[0] if len(source) == 1 else source, dest, progress=progress, **options
        )
    emit(report, as_json)
