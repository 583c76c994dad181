"""The names in tfreel.torch, tfreel.keras and tfreel.tensorflow, read from their source so that no
framework is needed. What leaves frameworks.json needs an upgrade step in the changelog."""

import ast
import json
from pathlib import Path

import tfreel
from tfreel._loading.framework import LoaderOptions

PINNED = Path(__file__).with_name("frameworks.json")
FILES = {
    "torch": ["_torch/loader", "_torch/dataset", "_torch/targets"],
    "keras": ["keras"],
    "tensorflow": ["tensorflow"],
}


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
            is_private = name.startswith("_") or name.isupper()
            if is_private and name not in ("__init__", "__len__", "__getitem__"):
                continue
            found[f"{prefix}.{name}"] = parameters(node) if hasattr(node, "args") else []
            if isinstance(node, ast.ClassDef):
                visit(f"{prefix}.{name}", node.body)

    package = Path(tfreel.__file__).parent
    for module, names in FILES.items():
        for name in names:
            visit(module, ast.parse((package / f"{name}.py").read_text("utf-8")).body)
    return found


def test_every_name_is_pinned_and_none_is_lost_or_moved():
    assert surface() == json.loads(PINNED.read_text())


def test_the_frameworks_take_every_option_of_the_loader():
    options = tfreel.Loader.__init__.__kwdefaults__.keys()
    assert options - LoaderOptions.__optional_keys__ == {"seed", "device"}


if __name__ == "__main__":
    rows = (f"{json.dumps(name)}: {json.dumps(parts)}" for name, parts in surface().items())
    PINNED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
