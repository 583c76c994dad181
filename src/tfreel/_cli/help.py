"""Help in the words of a manual page. Typer's own shows Python's types, and varies by version."""

from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

_WIDEST_FLAG = 26


def _title(param: Any) -> str:
    if isinstance(param, TyperArgument):
        return str(param.name).upper() + "..." * (param.nargs != 1)
    return ", ".join(sorted(param.opts, key=len)) + (f" {param.metavar}" if param.metavar else "")


def _row(param: Any) -> tuple[str, str]:
    has_default = param.metavar and param.show_default and param.default is not None
    return _title(param), (param.help or "") + (
        f" The default is {param.default}." if has_default else ""
    )


def _write_sections(formatter: Any, rows: list[tuple[str, tuple[str, str]]]) -> None:
    for heading in dict.fromkeys(heading for heading, _ in rows):
        with formatter.section(heading):
            formatter.write_dl([row for own, row in rows if own == heading], _WIDEST_FLAG)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(_title(p) for p in self.params if isinstance(p, TyperArgument)), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = [
            ("Arguments" if isinstance(param, TyperArgument) else "Options", param)
            for param in self.get_params(ctx)
        ]
        panels = [(getattr(p, "rich_help_panel", None) or heading, _row(p)) for heading, p in rows]
        _write_sections(formatter, panels)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExample:\n  {self.epilog}\n")  # on one line, so that it can be pasted

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if not isinstance(error.param, TyperArgument):
                raise
        # The parser gives a single path to DEST, and then misses the source.
        has_path = isinstance(self.make_parser(ctx).parse_args(given)[0].get("dest"), str)
        names = [str(p.name).upper() for p in self.params if isinstance(p, TyperArgument)][
            has_path:
        ]
        verb = "is" if len(names) == 1 else "are"
        return ctx.fail(f"{' and '.join(names)} {verb} missing. For example: {self.epilog}")


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        rows = [(c.rich_help_panel, (name, c.help)) for name, c in commands.items()]
        _write_sections(formatter, rows + [("Options", _row(p)) for p in self.get_params(ctx)])
