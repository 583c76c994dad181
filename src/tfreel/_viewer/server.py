"""Serves the viewer's page and a dataset's records, to whoever on this machine has its address."""

import json
import re
import secrets
import socketserver
from collections.abc import Callable
from importlib import resources
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import bottle

from tfreel._errors import Error, UsageError
from tfreel._viewer.browser import Browser, Query
from tfreel._viewer.expression import ExpressionError

_PAGES = {"index.html": "text/html", "style.css": "text/css"} | {
    f"{name}.js": "text/javascript"
    for name in (
        "app",
        "charts",
        "columns",
        "common",
        "grid",
        "marks",
        "overview",
        "record",
        "zoom",
    )
}
# Any port, so that it works through an SSH tunnel. Another name means DNS rebinding.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_TOKEN_BYTES = 24
_HEADERS = {
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _text(name: str) -> str:
    return bottle.request.query.getunicode(name, default="")


def _number(name: str, default: int, least: int, most: int) -> int:
    text = _text(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,18}", text) or not least <= int(text) <= most:
        raise UsageError(f"{name} is a number from {least} to {most}.")
    return int(text)


def _query() -> Query:
    return Query(*map(_text, ("split", "class", "name", "where", "sort")))


def _guarded(route: Callable[..., Any]) -> Callable[..., Any]:
    def answer(**arguments: Any) -> Any:
        response = bottle.response
        response.headers.update(_HEADERS)
        try:
            if _OWN_HOST.fullmatch(bottle.request.get_header("Host", "")):
                result = route(**arguments)
            else:
                response.status, result = 403, {"error": "The viewer answers only as localhost."}
        except Error as error:
            response.status = 400 if isinstance(error, UsageError) else 422
            result = {"error": str(error)}
            if isinstance(error, ExpressionError):
                result["span"] = error.start, error.end
        if isinstance(result, bytes):
            return result
        response.content_type = "application/json"
        return json.dumps(result)

    return answer


def make_app(browser: Browser) -> Any:
    def page(name: str = "index.html") -> bytes:
        if name not in _PAGES:
            bottle.abort(404, "No such page.")
        bottle.response.content_type = f"{_PAGES[name]}; charset=utf-8"
        return resources.files(__package__).joinpath("page", name).read_bytes()

    def records() -> Any:
        if shape := _text("shape"):
            browser.check_shape(shape)
        if bands := _text("bands"):
            browser.check_bands(shape, bands)
        window = _number("offset", 0, 0, 2**53), _number("limit", 60, 0, 500)
        shown = list(filter(None, _text("show").split("\n")))
        return browser.page(_query(), shown, _number("seed", 0, 0, 2**53), *window)

    def picture(index: int) -> bytes:
        content = browser.picture(
            index,
            _number("size", 256, 16, 4096),
            _text("shape"),
            not _text("plain"),
            _text("bands"),
        )
        bottle.response.content_type = "image/jpeg"
        return content

    app = bottle.Bottle()
    routes: dict[str, Callable[..., Any]] = {
        "/": page,
        "/<name>": page,
        "/api/info": browser.info,
        "/api/classes": browser.classes,
        "/api/records": records,
        "/api/records/<index:int>": browser.record,
        "/api/pictures/<index:int>": picture,
        "/api/overview": lambda: browser.overview(_text("shape")),
        "/api/charts": lambda: browser.charts(_query(), [_text("rows"), _text("across")]),
        "/api/audit": lambda: browser.audit(_text("shape")),
    }
    for path, route in routes.items():
        app.get(path)(_guarded(route))
    return app


class Server(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 128
    token: str
    spare_tokens: list[str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.token}/"

    def launch_url(self) -> str:
        """Returns an address that works once, since other accounts can read a command's
        arguments.
        """
        self.spare_tokens.append(token := secrets.token_urlsafe(_TOKEN_BYTES))
        return f"http://127.0.0.1:{self.server_port}/{token}/"

    def get_app(self) -> Any:
        return self._admit

    def _admit(self, request: dict[str, Any], respond: Any) -> Any:
        """Any account on the machine can find the port, so every path begins with the token."""
        given, slash, rest = request["PATH_INFO"].removeprefix("/").partition("/")
        known = (
            t
            for t in (self.token, *self.spare_tokens)
            if secrets.compare_digest(t.encode(), given.encode())
        )
        if not (token := next(known, None)):
            respond("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Open the whole address that `tfreel view` has printed."]
        if token == self.token and slash:
            return self.application(request | {"PATH_INFO": f"/{rest}"}, respond)  # type: ignore[misc]
        self.spare_tokens = [spare for spare in self.spare_tokens if spare != token]
        query = request.get("QUERY_STRING", "")
        respond("303 See Other", [("Location", f"/{self.token}/{query and '?'}{query}")])
        return [b""]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser drops its requests for tiles that have scrolled away."""


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def listen(browser: Browser, port: int) -> Server:
    try:
        server = make_server("127.0.0.1", port, make_app(browser), Server, _QuietHandler)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error}. Leave out --port to get a free one."
        ) from None
    server.token, server.spare_tokens = secrets.token_urlsafe(_TOKEN_BYTES), []
    return server
