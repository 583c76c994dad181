from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Shape, Split, Threads, emit, image_of, progress_bar

EXAMPLE = "pets"


def run(
    data: Data,
    no_decode: Annotated[
        bool, typer.Option("--no-decode", help="Leave images and boxes unread.")
    ] = False,
    split: Split = None,
    shape: Shape = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Check every checksum, record, image and box, and list all faults."""
    with progress_bar("Verifying", "files") as progress:
        result = tfreel.verify(
            data, split, image_of(shape), decode=not no_decode, threads=threads, progress=progress
        )
    emit(result, as_json, ok=result.ok)
