"""Runs each page's examples in order, checks the output that it shows, and follows its links.

tests/interop/test_manual.py runs the blocks that need a framework.
"""

import contextlib
import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import typer
from gpu.loop_device import LoopDevice
from PIL import Image
from support import class_folders, encoded, picture, save, write_records

import tfreel
from tfreel import _native
from tfreel._cli.main import app
from tfreel._executors.cuda import driver

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "README.zh-CN.md", ROOT / "CHANGELOG.md", *MANUAL]
ARCHITECTURE = ROOT / "docs/architecture.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FRAMEWORK = re.compile(
    r"^[^#\n]*\b(torch|torchvision|keras|tensorflow|albumentations)\b", re.MULTILINE
)
CLI = typer.main.get_command(app)


def blocks_of(page):
    return FENCE.findall(page.read_text("utf-8"))


def needs_framework(page):
    return any(kind == "python" and FRAMEWORK.search(code) for kind, code in blocks_of(page))


def make_coco(root):
    images, annotations = [], []
    for n in range(4):
        save(root / f"images/{n}.jpg", picture(n, 60, 80))
        images.append({"id": n, "file_name": f"{n}.jpg"})
        outline, points = [[10, 10, 60 + n, 12, 30, 50]], [20, 15, 2, 50, 15, 2]
        shape = {"bbox": [10, 10, 50 + n, 40], "segmentation": outline, "keypoints": points}
        annotations.append({"id": n, "image_id": n, "category_id": 1, **shape})
    categories = [{"id": 1, "name": "cat", "keypoints": ["left_eye", "right_eye"]}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    save(root / "annotations/instances_train.json", json.dumps(content))


def make_tars(root):
    root.mkdir()
    for shard in range(2):
        with tarfile.open(root / f"{shard:05}.tar", "w") as tar:
            for name, content in (("jpg", encoded(picture(shard), "JPEG")), ("txt", b"A cat.")):
                member = tarfile.TarInfo(f"{shard}.{name}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


def make_inputs(root):
    """Every file and folder that the pages name without making it."""
    class_folders(root / "photos", ("cat", "dog", "kitten"), 12, "jpg", height=60, width=80)
    class_folders(root / "digits", ("2", "10"))
    tfreel.pack(root / "photos", root / "pets", split="train=0.75,val=0.25")
    (root / "bucket").mkdir()
    make_tars(root / "bucket/laion")
    tfreel.unpack(root / "pets", root / "hub", to="parquet")
    make_coco(root / "coco")
    make_tars(root / "laion")
    table = "id,label,patient\n"
    for n in range(12):
        name, pixels = ["cat", "dog"][n % 2], picture(100 + n, 60, 80)
        for path in (f"new-photos/{name}/new-{n}", f"named/{name}_{n}", f"train_images/{n}"):
            save(root / f"{path}.jpg", pixels)
        table += f"{n},{name},{n // 2}\n"
        deep = pixels[..., 0].astype(np.uint16) * 16
        save(root / f"rooms/rgb/{n}.jpg", pixels)
        for path in (f"rooms/depth/{n}.png", f"xrays/{name}/{n}.png"):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(deep).save(root / path)
        save(root / f"sizes/low/{n}.png", pixels[::4, ::4])
        save(root / f"sizes/high/{n}.png", pixels)
        save(root / f"scenes/images/{n}.jpg", pixels)
        save(root / f"scenes/masks/{n}.png", pixels[..., :1] // 128)
        save(root / f"captioned/{n}.jpg", picture(n, *[(64, 64), (48, 96), (96, 48)][n % 3]))
        save(root / f"captioned/{n}.txt", f"A {name} that is called {'abcdefghijkl'[n] * 5}.")
    save(root / "train.csv", table)
    for n in range(2):
        land = picture(n, 150, 200)
        save(root / f"land/masks/{n}.png", land[..., :1] // 128)
        (root / "land/images").mkdir(exist_ok=True)
        bands = np.dstack([land, land]).astype(np.uint16) * 39
        tifffile.imwrite(root / f"land/images/{n}.tif", bands, planarconfig="contig", tile=(64, 64))
    raw = [picture(n, 32, 32).tobytes() for n in range(4)]
    write_records(root / "raw.tfrecords", [{"img_raw": own, "label": 1} for own in raw])
    save(root / "cifar-10-batches-bin/data_batch_1.bin", b"".join(b"\1" + own for own in raw))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    make_inputs(root := tmp_path_factory.mktemp("inputs"))
    return root


@pytest.fixture
def workplace(inputs, tmp_path, monkeypatch, cache):
    shutil.copytree(inputs, tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    device = LoopDevice()
    monkeypatch.setattr(driver, "device_count", lambda: 1)
    monkeypatch.setattr(driver, "open_device", lambda number: device)


def run_command(line):
    """Only tfreel's. One that serves or needs a cluster is parsed, and not run."""
    words = shlex.split(line, comments=True)
    if "tfreel" not in words:
        return
    words, _, target = shlex.join(words[words.index("tfreel") + 1 :]).partition(" '>' ")
    arguments = shlex.split(words)
    if arguments[0] == "view" or "--ray" in arguments:
        CLI.commands[arguments[0]].make_context(arguments[0], arguments[1:])
        return
    with contextlib.ExitStack() as stack:
        if target:
            file = stack.enter_context(Path(target).open("w", encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(file))
        assert not CLI.main(arguments, "tfreel", standalone_mode=False), line


def check_output(shown, printed):
    """Each line that the page shows was printed, in that order. Three dots stand for anything."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        assert any(re.fullmatch(pattern, own) for own in lines), f"{line!r} not in:\n{printed}"


def run_blocks(blocks, *, has_frameworks=False):
    """Returns the names that they made. Without frameworks, it stops where one is needed."""
    if any("tfreel pack photos pets " in code for _, code in blocks):
        shutil.rmtree("pets")
    scope, printed = {"__name__": "__main__"}, ""
    for kind, code in blocks:
        if kind == "python" and FRAMEWORK.search(code) and not has_frameworks:
            break
        code = code.replace("s3://bucket/", "bucket/")
        if kind == "output":
            check_output(code, printed)
        elif kind in ("python", "sh"):
            with contextlib.redirect_stdout(io.StringIO()) as output:
                if kind == "python":
                    exec(compile(code, code.partition("\n")[0], "exec"), scope)
                else:
                    list(map(run_command, code.splitlines()))
            printed = output.getvalue()
    return scope


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks_of(p) and p != ARCHITECTURE], ids=lambda page: page.name
)
def test_examples_run_and_print_what_the_page_shows(page):
    run_blocks(blocks_of(page))


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([("python", "import tfreel\ntfreel.open('absent')")], "absent"),
        ([("python", "print(1); print(2)"), ("output", "2\n1")], "'1' not in"),
        ([("sh", "tfreel inspect absent")], "absent"),
        ([("sh", "ssh server tfreel view pets --prot 80")], "prot"),
    ],
)
def test_a_wrong_example_fails(blocks, message):
    with pytest.raises(Exception, match=message):
        run_blocks(blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_code_hides_in_a_block_that_is_not_run(page):
    for kind, code in blocks_of(page):
        assert kind in ("python", "sh", "output", "diff", "text")
        assert kind != "text" or not re.search(r"(?m)^(tfreel |import |\w+ = )", code)


def apply_diff(root, diff):
    name, _, body = diff.partition("\n")
    path = root / name.removeprefix("--- ")
    for hunk in body.split("@@\n"):
        lines, text = hunk.splitlines(keepends=True), path.read_text()
        old, new = ("".join(own[1:] for own in lines if own[0] != sign) for sign in "+-")
        assert text.count(old) == 1, old
        path.write_text(text.replace(old, new))


@pytest.mark.usefixtures("workplace")
def test_a_field_a_format_and_a_container_are_added_as_the_page_says(tmp_path):
    package = tmp_path / "src/tfreel"
    shutil.copytree(Path(tfreel.__file__).parent, package)
    shutil.copy(_native.__file__, package)
    *edits, (_, program) = [b for b in blocks_of(ARCHITECTURE) if b[0] in ("python", "diff")]
    for kind, code in edits:
        if kind == "diff":
            apply_diff(tmp_path, code)
        else:
            (tmp_path / code.partition("\n")[0].removeprefix("# ")).write_text(code)
    # Without `site`, no editable install can take the copy's place.
    paths = {"PYTHONPATH": os.pathsep.join([str(package.parent), *sys.path])}
    subprocess.run([sys.executable, "-S", "-c", program], env=os.environ | paths, check=True)


def test_the_files_that_the_architecture_names_exist():
    text = FENCE.sub("", ARCHITECTURE.read_text("utf-8"))
    named = re.findall(r"`((?:_|native/|tests/|docs/)[\w/]*(?:/|\.\w+))`", text)
    assert named
    assert [n for n in named if not (ROOT / ("src/tfreel" * (n[0] == "_")) / n).exists()] == []


def test_the_gallery_draws_every_step_that_shows(tmp_path):
    gallery = runpy.run_path(ROOT / "docs/gallery.py")
    gallery["draw"](tmp_path / "gallery.png")
    with (
        Image.open(tmp_path / "gallery.png") as new,
        Image.open(ROOT / "docs/images/gallery.jpg") as old,
    ):
        assert new.size == old.size
    undrawn = set(tfreel.transforms.__all__) - {text.partition("(")[0] for text in gallery["STEPS"]}
    wrappers = {"Albumentations", "RandomApply", "RandomChoice", "Torchvision", "Views", "Only"}
    of_boxes = {"PadBoxes", "RandomIoUCrop", "SanitizeBoundingBoxes"}
    assert undrawn == wrappers | of_boxes | {"Normalize", "from_albumentations", "from_torchvision"}


def test_the_table_of_steps_is_whole():
    page = (ROOT / "docs/transforms.md").read_text("utf-8")
    table = page[page.index("| Group") :].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(tfreel.transforms.__all__)


@pytest.mark.parametrize("readme", PAGES[:2], ids=lambda page: page.name)
def test_the_readme_leads_to_every_page(readme):
    text = readme.read_text("utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = FENCE.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text("utf-8")))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
