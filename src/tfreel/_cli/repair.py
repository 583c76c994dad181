from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Overwrite, Split, emit

EXAMPLE = "damaged.tfrecord mended.tfrecord"


def run(
    data: Data,
    dest: Annotated[str, typer.Argument(help="A new .tfrecord file, or a new folder.")],
    split: Split = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Copy out every record that survives, and report what is lost."""
    emit(tfreel.repair(data, dest, split, overwrite=overwrite), as_json)
