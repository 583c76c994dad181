"""The viewer from Python, served by a thread of the calling process."""

import contextlib
import html
import sys
import threading
from typing import Self
from urllib.parse import urlencode

from tfreel._errors import UsageError
from tfreel._storage import PathLike
from tfreel._tools.opening import Opened, Shape
from tfreel._viewer.browser import Browser, Query
from tfreel._viewer.expression import ExpressionError
from tfreel._viewer.joined_table import Join
from tfreel._viewer.server import Server, listen

_POLL = 0.1  # seconds, after which the server notices that it is closed
_HEIGHT = 640


class Viewer:
    """A running viewer. It shows inline in a notebook, and ends with `close` or the process."""

    def __init__(self, server: Server, query: str) -> None:
        self._server, self._query = server, query and f"?{query}"
        self._thread = threading.Thread(target=server.serve_forever, args=[_POLL], daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        """The address. Whoever has it on this machine can see the data."""
        return self._server.url + self._query

    def open(self) -> None:
        """Shows it in a new tab of the system's browser."""
        import webbrowser

        address = self._server.launch_url() + self._query
        # Some launchers do not return until the page has loaded.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    def wait(self) -> None:
        """Keeps a script running until Ctrl-C or `close`."""
        with contextlib.suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                self._thread.join(_POLL)

    def close(self) -> None:
        """Stops serving, and frees the port."""
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tfreel viewer at {self.url}>"

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        return (
            f'<iframe src="{url}" title="tfreel" style="width:100%;height:{_HEIGHT}px;border:0">'
            f'</iframe><a href="{url}" target="_blank" rel="noreferrer">Open in a tab</a>'
        )


def serve(browser: Browser, where: str | None, sort: str | None, port: int) -> Viewer:
    if not isinstance(where or "", str) or not isinstance(sort or "", str):
        raise UsageError('where and sort take text, such as where="loss > 2" and sort="-loss".')
    try:
        browser.matching(Query(where=where or "", sort=sort or ""))
    except ExpressionError as error:
        mark = " " * error.start + "^" * max(error.end - error.start, 1)
        raise UsageError(f"{error}\n  {where}\n  {mark}") from None
    query = {name: text for name, text in (("where", where), ("sort", sort)) if text}
    return Viewer(listen(browser, port), urlencode(query))


def view(
    data: Opened,
    where: str | None = None,
    sort: str | None = None,
    *,
    split: str | None = None,
    shape: Shape = None,
    bands: str | None = None,
    join: PathLike | None = None,
    port: int = 0,
) -> Viewer:
    """Starts the viewer, and returns at once. A notebook shows it, and a script prints its address.

    Example:
        scored = data.with_columns(prediction=predictions, loss=losses)
        tfreel.view(scored, where="prediction != label", sort="-loss")

    Args:
        data: A dataset, or whatever `tfreel.open` takes.
        where: A condition over the columns.
        sort: A column. With "-" before it, the largest values come first.
        split: Only this split.
        shape: Describes raw pixels.
        bands: The bands to show, counted from 1, such as "4,3,2".
        join: A CSV or Parquet table of further columns, matched by file name.
        port: The default is a free one.
    """
    viewer = serve(
        Browser(data, split, shape, bands, Join(join) if join else None), where, sort, port
    )
    if "ipykernel" not in sys.modules:
        print(f"The viewer is at {viewer.url}", file=sys.stderr)
    return viewer
