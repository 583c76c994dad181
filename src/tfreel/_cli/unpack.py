from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Shape, Split, Threads, emit, image_of, progress_bar

EXAMPLE = "pets pets-as-files"


def run(
    data: Data,
    dest: Annotated[str, typer.Argument(help="A new or empty folder.")],
    split: Split = None,
    shape: Shape = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Turn records back into image files, with a list or COCO annotations."""
    with progress_bar("Unpacking", "images") as progress:
        result = tfreel.unpack(
            data, dest, split, image_of(shape), threads=threads, progress=progress
        )
    emit(result, as_json, ok=not result.skipped)
