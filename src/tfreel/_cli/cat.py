import json
import os
import sys
from typing import Annotated

import typer

import tfreel
from tfreel._cli.common import Data, Json, Split

EXAMPLE = "train.tfrecord -n 3"


def run(
    data: Data,
    n: Annotated[int | None, typer.Option("-n", metavar="N", help="Stop after this many.")] = None,
    skip: Annotated[
        int, typer.Option(metavar="N", help="Start after this many.", show_default=False)
    ] = 0,
    split: Split = None,
    as_json: Json = False,
) -> None:
    """Print records as JSON Lines, with long bytes summarised. DATA may be - for stdin."""
    from tfreel._storage.portable import is_closed_pipe

    records = tfreel.cat(data[0] if len(data) == 1 else data, n, skip, split)
    try:
        for document in [list(records)] if as_json else records:
            line = json.dumps(document, ensure_ascii=False)
            is_plain = line.isprintable() and (sys.stdout.encoding or "").lower() == "utf-8"
            print(line if is_plain else json.dumps(document))
        sys.stdout.flush()
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        # The reader has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
