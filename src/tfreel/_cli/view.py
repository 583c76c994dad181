import contextlib
from typing import Annotated

import typer

from tfreel._cli.common import Bands, Data, Json, Shape, Split, image_of

EXAMPLE = "pets"


def run(
    data: Data,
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
    import threading
    import webbrowser

    from tfreel._viewer.browser import Browser
    from tfreel._viewer.server import listen

    with listen(Browser(data, split, image_of(shape), bands), port) as server:
        url = server.url
        print(json.dumps({"url": url}) if as_json else f"Serving {url} until Ctrl-C.", flush=True)
        if not no_browser:  # some launchers do not return until the page has loaded
            threading.Thread(
                target=webbrowser.open, args=[server.launch_url()], daemon=True
            ).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
