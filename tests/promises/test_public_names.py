"""The public names and flags. What leaves public.json needs an upgrade step in the changelog."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import typer
from support import run_python

import tfreel
from tfreel._cli.main import app

PINNED = Path(__file__).with_name("public.json")


def parameters(function):
    found = [p for p in inspect.signature(function).parameters.values() if p.name[0] != "_"]
    return [
        "*" * (p.kind == p.KEYWORD_ONLY)
        + p.name
        + (f"={p.default!r}" if p.default is not p.empty else "")
        for p in found
    ]


def surface():
    things = {name: getattr(tfreel, name) for name in tfreel.__all__ if name != "transforms"}
    things |= {f"transforms.{n}": getattr(tfreel.transforms, n) for n in tfreel.transforms.__all__}
    found = {}
    for name, thing in things.items():
        if typing.is_typeddict(thing):
            found[name] = [f"*{key}" for key in thing.__annotations__]
            continue
        is_made_by_users = name != "Dataset" and not name.endswith("Error")
        found[name] = parameters(thing) if is_made_by_users else []
        result = inspect.signature(thing).return_annotation if inspect.isfunction(thing) else None
        if dataclasses.is_dataclass(result):
            found[f"{name}()"] = [
                f"*{f.name}" for f in dataclasses.fields(result) if f.name[0] != "_"
            ]
        if inspect.isclass(thing) and not name.endswith("Error"):
            for member, value in vars(thing).items():
                if member[0] != "_" and (callable(value) or isinstance(value, property)):
                    found[f"{name}.{member}"] = parameters(value) if callable(value) else []
    for name, command in typer.main.get_command(app).commands.items():
        found[f"tfreel {name}"] = [
            f"*{o}" if o[0] == "-" else o for p in command.params for o in p.opts
        ]
    return found


def test_everything_public_is_pinned():
    pinned = json.loads(PINNED.read_text())
    assert surface() == pinned


def test_importing_starts_no_thread_and_loads_no_framework():
    code = """
import sys, threading, tfreel
[getattr(tfreel, name) for name in tfreel.__all__]
heavy = {"torch", "keras", "tensorflow", "jax", "ray", "fsspec", "google"}
print(heavy & set(sys.modules), threading.active_count())
"""
    assert run_python(code) == "set() 1\n"


if __name__ == "__main__":
    rows = (f"{json.dumps(name)}: {json.dumps(parts)}" for name, parts in sorted(surface().items()))
    PINNED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
