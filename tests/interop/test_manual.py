"""Builds the manual, runs its notebook, and runs the pages whose examples need a framework."""

import importlib
import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from test_docs import (  # noqa: F401
    PAGES,
    ROOT,
    blocks_of,
    inputs,
    needs_framework,
    run_blocks,
    workplace,
)

import tfreel

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
# Before TensorFlow: PyTorch's optimisers load a compiler that cannot be loaded after it.
pytest.importorskip("torchvision")
pytestmark = pytest.mark.usefixtures("only_loopback")

HAS_LEARNT = {
    "tutorial.md": lambda made: made["accuracy"] > 0.9,
    "captions.md": lambda made: np.mean(made["losses"][-6:]) < np.mean(made["losses"][:6]) / 2,
}


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("page", list(filter(needs_framework, PAGES)), ids=lambda page: page.name)
def test_examples_with_frameworks_run(page):
    made = run_blocks(blocks_of(page), has_frameworks=True)
    if page.name in HAS_LEARNT:
        assert HAS_LEARNT[page.name](made)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """From a strict build, which fails on a broken link, a page left out or a bad docstring."""
    site = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return (site / "reference.html").read_text("utf-8")


def public_objects():
    for name in (
        "tfreel",
        "tfreel.transforms",
        "tfreel.torch",
        "tfreel.keras",
        "tfreel.tensorflow",
    ):
        module = importlib.import_module(name)
        for own in module.__all__:
            if not inspect.ismodule(value := getattr(module, own)):
                yield f"{name}.{own}", value
    for owner in (tfreel.Dataset, tfreel.Loader, tfreel.Writer, tfreel.keras.Dataset):
        prefix = "tfreel.keras" if owner is tfreel.keras.Dataset else "tfreel"
        for own, value in vars(owner).items():
            if own[0] != "_" and value.__doc__ and (callable(value) or isinstance(value, property)):
                yield f"{prefix}.{owner.__name__}.{own}", value


def test_the_reference_has_every_public_name_with_its_docstring(reference):
    def letters(text):
        return re.sub(r"<[^>]*>|&#?\w+;|[\W_]", "", text)

    parts = re.split(r'<h\d id="(tfreel[\w.]*)"', reference)
    entries = dict(zip(parts[1::2], parts[2::2], strict=True))
    for name, value in public_objects():
        assert name in entries
        assert letters(inspect.getdoc(value).partition("\n")[0]) in letters(entries[name]), name
    for option in inspect.signature(tfreel.pack).parameters.values():
        stars = "**" * (option.kind is option.VAR_KEYWORD)
        assert f"<code>{stars}{option.name}</code>" in entries["tfreel.pack"]


def test_the_notebook_is_stored_clean_and_shows_pictures(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs/seeing.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    for variable in ("TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    _, inspection, sheet, audit, batch = (cell.outputs[-1].data["text/html"] for cell in cells)
    assert "62 records" in inspection
    assert all(words in audit for words in ("1 leak,", "copy.jpg", "blank.jpg"))
    assert all("<img" in shown for shown in (sheet, audit, batch))
