from typing import Annotated

import typer

from tfreel._cli.common import Bands, Data, Json, Shape, Split, image_of

EXAMPLE = "pets"


def run(
    data: Data,
    where: Annotated[
        str | None,
        typer.Option(
            metavar="EXPRESSION", help='A condition, such as "prediction != label and loss > 2".'
        ),
    ] = None,
    sort: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="With - before it, the largest values come first."),
    ] = None,
    join: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A CSV or Parquet table of further columns, matched by file name."
        ),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="That table's encoding, if it is in doubt.")
    ] = None,
    decimal: Annotated[
        str | None,
        typer.Option(metavar="MARK", help="That table's decimal mark, if it is in doubt."),
    ] = None,
    split: Split = None,
    shape: Shape = None,
    bands: Bands = None,
    port: Annotated[
        int, typer.Option(metavar="N", help="The default is a free one.", show_default=False)
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Browse the records in a web page, served to this machine only."""
    import json

    from tfreel._text import check_choice
    from tfreel._viewer.browser import Browser
    from tfreel._viewer.joined_table import Join
    from tfreel._viewer.viewer import serve

    check_choice("--decimal", decimal or ".", (".", ","))
    table = Join(join, encoding, decimal) if join else None
    with serve(Browser(data, split, image_of(shape), bands, table), where, sort, port) as viewer:
        url = viewer.url
        print(json.dumps({"url": url}) if as_json else f"Serving {url} until Ctrl-C.", flush=True)
        if not no_browser:
            viewer.open()
        viewer.wait()
