from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Shape, Split, Threads, emit, image_of, progress_bar
from tfreel._export.registry import FORMATS

EXAMPLE = "pets pets-as-files --to folders"


def run(
    data: Data,
    dest: Annotated[str, typer.Argument(help="A new or empty folder.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help=f"One of {', '.join(FORMATS)}. The default is coco for boxes, and otherwise list.",
        ),
    ] = None,
    split: Split = None,
    shape: Shape = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Write the records as image files, or as COCO, YOLO, WebDataset or Parquet."""
    with progress_bar("Unpacking", "images") as progress:
        result = tfreel.unpack(
            data, dest, split, image_of(shape), to=to, threads=threads, progress=progress
        )
    emit(result, as_json, ok=not result.skipped)
