"""The names in tfreel.torch, tfreel.keras and tfreel.tensorflow, read from their source so that no
framework is needed. frameworks.json may grow, and never shrink."""

import ast
import json
from pathlib import Path

import tfreel

PINNED = Path(__file__).with_name("frameworks.json")


def parameters(function):
    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = [a.arg for a in given.args] + [f"*{a.arg}" for a in given.kwonlyargs]
    found = [n + (f"={ast.unparse(d)}" if d else "") for n, d in zip(names, defaults, strict=True)]
    return found + ["**"] * bool(given.kwarg)


def surface():
    found = {}

    def visit(prefix, body):
        for node in body:
            name = (
                node.targets[0].id if isinstance(node, ast.Assign) else getattr(node, "name", "_")
            )
            if name.startswith("_") and name not in ("__init__", "__len__", "__getitem__"):
                continue
            found[f"{prefix}.{name}"] = parameters(node) if hasattr(node, "args") else []
            if isinstance(node, ast.ClassDef):
                visit(f"{prefix}.{name}", node.body)

    for module in ("torch", "keras", "tensorflow"):
        source = Path(tfreel.__file__).with_name(f"{module}.py").read_text("utf-8")
        visit(module, ast.parse(source).body)
    return found


def test_every_name_is_pinned_and_none_is_lost_or_moved():
    assert surface() == json.loads(PINNED.read_text())
