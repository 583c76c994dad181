"""Runs the Python examples of each page, and follows its links."""

import re
import runpy
from pathlib import Path

import pytest
from PIL import Image
from support import class_folders, picture, save

import tfreel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "README.zh-CN.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
VOC = """<annotation><filename>{0}.jpg</filename><object><name>{1}</name><bndbox>
<xmin>4</xmin><ymin>6</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>"""


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders("photos", each=12, extension="jpg", height=60, width=80)
    tfreel.pack("photos", "pets", split="train=0.75,val=0.25")
    for number in range(12):
        save(f"voc/JPEGImages/{number}.jpg", picture(number, 60, 80))
        save(f"voc/Annotations/{number}.xml", VOC.format(number, ["cat", "dog"][number % 2]))
    scope = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), scope)
    assert "tfreel" in scope


def test_the_gallery_draws_every_step_that_shows(tmp_path):
    gallery = runpy.run_path(ROOT / "docs/gallery.py")
    gallery["draw"](tmp_path / "gallery.png")
    with (
        Image.open(tmp_path / "gallery.png") as new,
        Image.open(ROOT / "docs/images/gallery.jpg") as old,
    ):
        assert new.size == old.size
    undrawn = set(tfreel.transforms.__all__) - {text.partition("(")[0] for text in gallery["STEPS"]}
    wrappers = {"Albumentations", "RandomApply", "RandomChoice", "Torchvision", "Views"}
    of_boxes = {"PadBoxes", "RandomIoUCrop", "SanitizeBoundingBoxes"}
    assert undrawn == wrappers | of_boxes | {"Normalize", "from_torchvision"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
