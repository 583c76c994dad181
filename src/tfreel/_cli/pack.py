"""Its flags are made from `PackConfig`, and their help from the docstring of `tfreel.pack`."""

import inspect
import re
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from tfreel._cli.common import Json, emit, progress_bar
from tfreel._options import flag_of, options_of
from tfreel._packing.config import GROUPS
from tfreel._packing.pack import pack
from tfreel._sources.keywords import ReadingOptions
from tfreel._sources.registry import KINDS

EXAMPLE = "photos pets --max-side 512 --split train=0.9,val=0.1"

_ARGUMENTS = re.findall(
    r"(?m)^    (\w+): (.*(?:\n     +.*)*)",
    f"{inspect.getdoc(ReadingOptions)}\n{inspect.getdoc(pack)}",
)
_HELP = {name: " ".join(text.split()).partition(" In Python")[0] for name, text in _ARGUMENTS}
_HELP["kind"] = _HELP.get("kind", "") + f" One of {', '.join(sorted(KINDS))}."
# What is on unless it is asked otherwise has a flag that turns it off.
_HELP_FOR_OFF = {
    "shuffle": "Keeps the source's order.",
    "reduced_decode": "Decodes a large JPEG whole before it is shrunk, which is slower.",
}


def run(source: list[str], dest: str, as_json: bool, **options: Any) -> None:
    """Pack images, lists, arrays, annotations or other TFRecords into TFRecord."""
    options |= {name: False if options[name] else None for name in _HELP_FOR_OFF}
    # Both flags may be repeated, whereas in Python a list holds the names themselves.
    options["keep_classes"] = ",".join(options["keep_classes"]) if options["keep_classes"] else None
    if files := options["exclude"]:
        from tfreel._packing.exclusions import read_exclusions

        options["exclude"] = [n for f in files for n in read_exclusions(f, options["encoding"])]
    with progress_bar("Packing", "images") as progress:
        report = pack(source[0] if len(source) == 1 else source, dest, progress=progress, **options)
    emit(report, as_json)


def _parameters() -> Iterator[tuple[str, Any, Any]]:
    """Each with its annotation and its default."""
    for name, kind in (("source", list[str]), ("dest", str)):
        text = _HELP.get(name)
        yield name, Annotated[kind, typer.Argument(help=text)], inspect.Parameter.empty
    for group in GROUPS:
        for name, described in options_of(group).items():
            if not described.panel:
                continue
            flag = typer.Option(
                flag_of(f"no_{name}" if name in _HELP_FOR_OFF else name),
                metavar=described.metavar,
                help=_HELP_FOR_OFF.get(name) or _HELP.get(name),
                rich_help_panel=described.panel,
                show_default=False,
            )
            if described.metavar:
                yield name, Annotated[described.parsed_as | None, flag], None
            else:
                yield name, Annotated[bool, flag], False
    yield "as_json", Json, False


run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default
        )
        for name, annotation, default in _parameters()
    ]
)
run.__annotations__ = {name: annotation for name, annotation, _ in _parameters()}
