from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Bands, Data, Json, Overwrite, Shape, Split, emit, image_of

EXAMPLE = "pets -o sheet.png -n 25"


def run(
    data: Data,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="A .png, .jpg or .webp.")
    ] = "sheet.png",
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many records.")] = 16,
    seed: Annotated[int, typer.Option(metavar="S", help="Chooses other records.")] = 0,
    split: Split = None,
    shape: Shape = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Draw a labelled contact sheet."""
    sheet = tfreel.show(
        data,
        output,
        n,
        split=split,
        shape=image_of(shape),
        bands=bands,
        seed=seed,
        overwrite=overwrite,
    )
    emit(sheet, as_json, ok=not sheet.faults)
