from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Overwrite, Split, Threads, emit, progress_bar

EXAMPLE = "imagenet/ --dali"


def run(
    data: Data,
    dali: Annotated[
        bool, typer.Option("--dali", help="Also write SHARD.idx files for DALI.")
    ] = False,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Where those go, if not beside the shards."
        ),
    ] = None,
    save: Annotated[
        str | None,
        typer.Option(
            "--save", metavar="PLACE", help="For tar shards: note there where each sample lies."
        ),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option("--ray", metavar="ADDRESS", help="Read those tars on this Ray cluster."),
    ] = None,
    split: Split = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Build record offsets and JPEG seek points ahead of time, which speeds up random crops."""
    with progress_bar("Indexing", "files") as progress:
        result = tfreel.index(
            data,
            split,
            save=save,
            ray=ray,
            dali=dali,
            output=output,
            overwrite=overwrite,
            threads=threads,
            progress=progress,
        )
    emit(result, as_json)
