"""The arguments and the output that the commands share. Nothing heavy is imported here."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from tfreel._report import Line, Report, as_text

Data = Annotated[
    list[str],
    typer.Argument(help="A file, several files, a pattern, a folder or a URL.", show_default=False),
]
Split = Annotated[str | None, typer.Option("--split", metavar="NAME", help="Only this split.")]
Shape = Annotated[
    str | None,
    typer.Option(
        "--shape",
        metavar="H,W,C",
        help="Describes raw pixels. Add ,chw for planes, or a type such as ,float32.",
    ),
]
Bands = Annotated[
    str | None,
    typer.Option("--bands", metavar="R,G,B", help="The bands to show, counted from 1."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
Threads = Annotated[
    int | None, typer.Option("--threads", metavar="N", help="The default is every usable CPU.")
]

_STYLES = {"title": "bold", "warning": "yellow", "code": "cyan", "plain": ""}


def image_of(shape: str | None) -> Any:
    from tfreel._schema.pictures import parse_shape

    return None if shape is None else parse_shape(shape)


def emit(report: Report, as_json: bool, *, ok: bool = True) -> None:
    if as_json:
        print(json.dumps(report.to_dict(), indent=2))
    elif not sys.stdout.isatty():
        print(report)
    else:
        from rich.console import Console

        console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        for gap, part in report._spaced():
            head, newline, rest = as_text(part).partition("\n")
            is_line = isinstance(part, Line)
            style = _STYLES[part.style] if isinstance(part, Line) else "dim"
            console.print(gap + head, style=style)
            if newline:
                console.print(rest, style=style if is_line else "")
    sys.stdout.flush()
    if not ok:
        raise typer.Exit(1)


@contextlib.contextmanager
def progress_bar(verb: str, unit: str) -> Iterator[Callable[[int, int], None] | None]:
    """Drawn on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            return Text(f"{task.speed:,.0f} {unit}/s" if task.speed else "")

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        Rate(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(verb, *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
