from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import (
    Bands,
    Data,
    Json,
    Overwrite,
    Shape,
    Split,
    Threads,
    emit,
    image_of,
    progress_bar,
)

EXAMPLE = "pets --html audit.html"


def run(
    data: Data,
    html: Annotated[
        str | None,
        typer.Option("--html", "-o", metavar="FILE", help="Also write a page with pictures."),
    ] = None,
    split: Split = None,
    shape: Shape = None,
    bands: Bands = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find duplicates, leaks and label conflicts. Exits 1 on leaks or conflicts."""
    from tfreel._storage import locate
    from tfreel._writing.writer import already_exists

    if html and not overwrite and locate(html).exists():
        raise already_exists(locate(html))  # before the work, not after it
    with progress_bar("Auditing", "images") as progress:
        result = tfreel.audit(
            data, split, image_of(shape), bands=bands, threads=threads, progress=progress
        )
    if html:
        result.save(html, overwrite=overwrite)
    emit(result, as_json, ok=result.ok)
