"""Results that show themselves as text, as HTML in a notebook, and as JSON."""

import dataclasses
import html
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from tfreel._text import printable


class Line(NamedTuple):
    text: str
    style: Literal["title", "plain", "warning", "code"] = "plain"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def cells(self) -> list[list[str]]:
        rows = [self.header, *self.rows]
        return [[f"{c:,}" if type(c) is int else printable(c, 160) for c in row] for row in rows]

    def is_numeric(self, column: int) -> bool:
        return all(type(row[column]) is int or row[column] == "" for row in self.rows)


Part = Line | Table


def shortened(header: Sequence[str], rows: Sequence[Sequence[object]], most: int) -> Table:
    if len(rows) <= most + 1:
        return Table(header, rows)
    return Table(
        header, [*rows[:most], [f"… {len(rows) - most:,} more", *[""] * (len(header) - 1)]]
    )


def as_text(part: Part) -> str:
    if isinstance(part, Line):
        lines = part.text.split("\n") if part.style == "code" else [part.text]
        return "Warning: " * (part.style == "warning") + "\n".join(map(printable, lines))
    from rich import console, table, text

    grid = table.Table(box=None, padding=(0, 0, 0, 2))
    header, *rows = ([text.Text(cell) for cell in row] for row in part.cells())
    for column, name in enumerate(header):
        grid.add_column(name, justify="right" if part.is_numeric(column) else "left")
    for row in rows:
        grid.add_row(*row)
    page = io.StringIO()
    console.Console(file=page, width=1 << 16, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def as_html(part: Part) -> str:
    if isinstance(part, Line):
        tag = {"title": "h3", "code": "pre"}.get(part.style, "p")
        text = html.escape(as_text(part))
        if tag == "p":
            text = re.sub("`(tfreel [^`]*)`", r"<code>\1</code>", text)
        return f'<{tag} class="{part.style}">{text}</{tag}>'
    rows = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * len(part.rows)], part.cells(), strict=True)
    )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


@dataclasses.dataclass(repr=False)
class Report(ABC):
    @abstractmethod
    def _parts(self) -> Iterator[Part]: ...

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = [field.name for field in dataclasses.fields(self) if field.name[0] != "_"]
        return {name: _plain(getattr(self, name)) for name in names}

    def _spaced(self) -> Iterator[tuple[str, Part]]:
        """Each part, after the blank line that sets it off, if any."""
        was_line = None
        for part in self._parts():
            is_line = isinstance(part, Line) and part.style in ("plain", "warning")
            yield "" if was_line is None or (was_line and is_line) else "\n", part
            was_line = is_line or (isinstance(part, Line) and part.style == "title")

    def __repr__(self) -> str:
        return "\n".join(gap + as_text(part) for gap, part in self._spaced())

    def _repr_html_(self) -> str:
        return "".join(map(as_html, self._parts()))
