from typing import Annotated

import typer

from tfreel._cli.common import Json, emit

EXAMPLE = "--clear"


def run(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete it all; it is rebuilt as needed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show or clear the cache of indexes, GPU kernels, and inflated or fetched shards."""
    from tfreel._tools.index import cache_report

    emit(cache_report(clear=clear), as_json)
