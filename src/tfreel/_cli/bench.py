from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Shape, Split, Threads, emit, image_of

EXAMPLE = "pets --size 176"


def run(
    data: Data,
    size: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The crop's side. The default is 224, or less for tiny images."
        ),
    ] = None,
    batch_size: Annotated[int, typer.Option(metavar="N", help="Images in a batch.")] = 64,
    seconds: Annotated[float, typer.Option(metavar="S", help="How long the loader runs.")] = 3,
    split: Split = None,
    shape: Shape = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Measure the loader on this machine, and say what bounds it and what would help."""
    result = tfreel.bench(
        data,
        split,
        image_of(shape),
        size=size,
        batch_size=batch_size,
        seconds=seconds,
        threads=threads,
    )
    emit(result, as_json)
