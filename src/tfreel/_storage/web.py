"""HTTP: files that may be served in ranges, and folders that are pages of links."""

import html
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from tfreel._errors import UsageError, import_extra
from tfreel._storage.location import Stat, is_plain_name
from tfreel._storage.remote import PIECE_SIZE, Remote, stat_of
from tfreel._storage.retry import redact

_LINK = re.compile(r"""href\s*=\s*(?:"([^"]*)"|'([^']*)')|(https?://[^\s"'<>]+)""", re.IGNORECASE)
_FILE_ENDING = re.compile(r"\.\d*[a-z][^.]*$", re.IGNORECASE)
_serves_ranges: dict[str, bool] = {}  # by server


class _Answer(NamedTuple):
    status: int
    url: str  # after redirects
    content_range: str
    body: bytes


def _path_of(url: str) -> str:
    return unquote(urlsplit(url).path)


@dataclass(frozen=True, repr=False)
class Web(Remote):
    def __str__(self) -> str:
        return redact(self.url)

    def _parts(self) -> tuple[str, str]:
        base, mark, query = self.url.partition("?")
        return base.rstrip("/"), mark + query

    @staticmethod
    def _spelled(name: str) -> str:
        return quote(name)

    @staticmethod
    def _meant(segment: str) -> str:
        return unquote(segment)

    @property
    def address(self) -> str:
        """The query is sent as it was given, since a signature may cover its very bytes."""
        base, mark, query = self.url.partition("?")
        path = import_extra("yarl", "http", "An http:// address").URL(base)
        return f"{path}{mark}{quote(query, safe=string.punctuation)}"

    def _get(self, system: Any, headers: Mapping[str, str], *, reads: str | None) -> _Answer:
        """The body is left unread unless it is what `reads` names: a "page" or a "range"."""
        from fsspec.asyn import sync

        async def get() -> _Answer:
            session = await system.set_session()
            asked = {**system.kwargs["headers"], **headers}
            async with session.get(system.encode_url(self.address), headers=asked) as response:
                if response.status != 416:  # a range of an empty file
                    response.raise_for_status()
                is_page = response.headers.get("Content-Type", "text/html").startswith("text/html")
                kind = "range" if response.status == 206 else "page" if is_page else "file"
                body = await response.read() if kind == reads else b""
                span = response.headers.get("Content-Range", "")
                return _Answer(response.status, str(response.url), span, body)

        answer: _Answer = sync(system.loop, get)
        return answer

    def stat(self) -> Stat | None:
        if (info := self._info()) is None:
            return None
        found = stat_of(info)
        ends_in_slash = _path_of(info.get("url", "")) == _path_of(self._parts()[0]) + "/"
        is_page = info.get("mimetype") == "text/html"
        if is_page and (ends_in_slash or not _FILE_ENDING.search(self.name)):
            return found._replace(is_folder=True)
        if found.size < 0:
            with self._reader(None) as reader:
                size = sum(map(len, iter(lambda: reader.read(PIECE_SIZE), b"")))
            return found._replace(size=size)
        return found

    def _linked_names(self, ending: str) -> set[str]:
        base, query = self._parts()
        index = Web(f"{base}{ending}{query}")
        page = self._call(lambda system: index._get(system, {}, reads="page"))
        folder = page.url.partition("?")[0].rstrip("/") + "/"
        links = (
            html.unescape("".join(found)) for found in _LINK.findall(page.body.decode("latin-1"))
        )
        # The page was taken byte for byte, so that a name in UTF-8 is decoded only once.
        quoted = (quote(link, string.punctuation, "latin-1", "replace") for link in links)
        paths = (_path_of(urljoin(folder, link)) for link in quoted if "[" not in link[:9])
        own = _path_of(folder)
        return {path[len(own) :].rstrip("/") for path in paths if path.startswith(own)}

    def children(self) -> dict[str, Stat]:
        try:
            names = self._linked_names("/") or self._linked_names("")
        except FileNotFoundError:
            return {}
        plain = sorted(filter(is_plain_name, names))
        return {name: found for name in plain if (found := (self / name).stat())}

    def serves_ranges(self) -> bool:
        server = "/".join(self.url.split("/")[:3])
        if server not in _serves_ranges:
            first_byte = {"Range": "bytes=0-0"}
            answer = self._call(lambda system: self._get(system, first_byte, reads=None))
            _serves_ranges[server] = answer.status != 200
        return _serves_ranges[server]

    def _range(self, system: Any, offset: int, size: int) -> bytes:
        asked = f"{offset}-{offset + size - 1}"
        answer = self._get(system, {"Range": f"bytes={asked}"}, reads="range")
        if not re.match(rf"bytes[ =]{asked}(/|$)", answer.content_range):
            given = answer.content_range or "no range"
            raise ConnectionError(f"the server gave {given} when asked for bytes {asked}")
        return answer.body

    def check_writable(self) -> None:
        raise UsageError(f"{self}: http(s) is read-only. Write to s3://, gs:// or a folder.")
