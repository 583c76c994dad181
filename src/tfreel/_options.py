"""Options that are dataclass fields, so that a keyword, its flag and its check stay together."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._text import check_choice, check_count

ON_BY_DEFAULT = ("shuffle", "reduced_decode")
_REPEATED = ("files", "exclude", "rename")
Check = Callable[[str, Any], Any]  # from the flag and the given value to the value that is kept


class Option(NamedTuple):
    panel: str  # its heading in --help
    metavar: str | None  # None for a switch
    check: Check | None
    parsed_as: Any  # on the command line


def option(
    default: Any,
    panel: str,
    metavar: str | None = None,
    check: Check | None = None,
    parsed_as: Any = str,
) -> Any:
    described = Option(panel, metavar, check, parsed_as if metavar else bool)
    return dataclasses.field(default=default, metadata={"option": described})


def python_only(check: Check) -> Any:
    """An option that has no flag."""
    return option(None, "", "", check)


def choice(default: Any, panel: str, *choices: Any) -> Any:
    def check(flag: str, value: Any) -> Any:
        check_choice(flag, value, choices)
        return value

    return option(default, panel, "|".join(map(str, choices)), check, type(choices[0]))


def number(default: int | None, panel: str, metavar: str, *bounds: int) -> Any:
    return option(default, panel, metavar, lambda flag, n: check_count(flag, n, *bounds), int)


def check_name(flag: str, value: Any) -> str:
    if not (isinstance(value, str) and value):
        raise UsageError(f"{flag} takes a name, not {value!r}.")
    return value


def options_of(group: Any) -> dict[str, Option]:
    return {f.name: f.metadata["option"] for f in dataclasses.fields(group) if f.metadata}


def flag_of(name: str) -> str:
    return "--from" if name == "kind" else "--" + name.replace("_", "-")


def checked(group: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The group's own options among those given. None stands for one that was left out."""
    return {
        name: described.check(flag_of(name), given[name]) if described.check else given[name]
        for name, described in options_of(group).items()
        if given.get(name) is not None
    }


def _spelled(name: str, value: Any) -> list[str]:
    """Returns the flag's value for each time that it is given."""
    if name == "files" and isinstance(value, Mapping):
        lists = ((key, [own] if isinstance(own, str) else own) for key, own in value.items())
        return [f"{key}={pattern}" for key, own in lists for pattern in own]
    if isinstance(value, Mapping):
        mark = ":" if name == "columns" else "="
        return [",".join(f"{key}{mark}{own}" for key, own in value.items())]
    if not isinstance(value, list | tuple):
        return [str(value)]
    return list(map(str, value)) if name in _REPEATED else [",".join(map(str, value))]


def as_flags(keywords: Mapping[str, Any]) -> list[str]:
    """Returns the words of a command that say what these keywords of `pack` say."""
    words = []
    for name, value in keywords.items():
        if name in ON_BY_DEFAULT:
            words += [flag_of(f"no_{name}")] * (value is False)
        elif isinstance(value, bool):
            words += [flag_of(name)] * value
        elif value is not None:
            words += [word for own in _spelled(name, value) for word in (flag_of(name), own)]
    return words
