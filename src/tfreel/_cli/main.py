"""The `tfreel` command."""

import logging
import os
import sys
import warnings
from typing import Annotated

import typer

import tfreel
from tfreel._cli import (
    audit,
    bench,
    cache,
    cat,
    index,
    inspect,
    pack,
    repair,
    show,
    unpack,
    verify,
    view,
)
from tfreel._cli.help import Command, Group
from tfreel._errors import Error, UsageError
from tfreel._text import printable

_COMMANDS = {
    "Write": (pack, unpack, repair),
    "Look": (inspect, show, view, cat),
    "Check": (verify, audit),
    "Speed up": (bench, index, cache),
}

app = typer.Typer(
    cls=Group,
    rich_markup_mode=None,
    help="Packs images into TFRecords, and opens anyone's without TensorFlow.\n\n"
    "Exit status: 0 done, 1 the data has a fault, 2 the call is wrong.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _heading, _modules in _COMMANDS.items():
    for _module in _modules:
        _name = _module.__name__.rpartition(".")[2]
        _example = f"tfreel {_name} {_module.EXAMPLE}"
        app.command(_name, cls=Command, epilog=_example, rich_help_panel=_heading)(_module.run)


def _print_version(is_asked: bool) -> None:
    if not is_asked:
        return
    from tfreel import _native

    decoders = {
        "Other JPEG": _native.JPEG_DECODER,
        "PNG": _native.PNG_DECODER,
        "WebP": _native.WEBP_DECODER,
    }
    print(f"tfreel {tfreel.__version__}")
    print("Baseline JPEG: built in")
    for name, decoder in decoders.items():
        print(f"{name}: {decoder or 'Pillow'}")
    print(f"CRC: {'hardware' if _native.has_crc_instructions() else 'portable'}")
    vectors = "AVX-512" if _native.has_avx512() else "AVX2 or NEON"
    print(f"Vectors: {vectors if _native.has_vector_instructions() else 'none'}")
    if not all(decoders.values()):
        print(
            "What Pillow decodes is several times faster if tfreel is built with the headers of "
            "libjpeg-turbo, libdeflate and libwebp (Debian: libjpeg-dev libdeflate-dev "
            "libwebp-dev). Install them, then reinstall."
        )
    raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Show the version and the decoders.",
        ),
    ] = False,
) -> None:
    pass


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"Warning: {printable(record.getMessage())}", file=sys.stderr)


def main() -> None:
    logging.getLogger("tfreel").addHandler(_Warnings())
    # Pillow remarks on files without naming them; whatever matters is in the summary.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows has a code page, which lacks most of the world's letters.
        is_stated = sys.platform != "win32" or "PYTHONIOENCODING" in os.environ
        stream.reconfigure(encoding=None if is_stated else "utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="tfreel")
    except (Error, OSError, MemoryError) as error:
        message = str(error) or "Out of memory."
        if isinstance(error, OSError) and error.strerror:
            message = (
                f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
            )
        lines = message.split("\n  ")  # a list of examples keeps its lines
        print("Error:", "\n  ".join(map(printable, lines)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError | FileNotFoundError) else 1)
