"""Installs tfreel as users do, in fresh environments outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = f"[{','.join(PROJECT['optional-dependencies'])}]"
FREE_THREADED_PYTHON = ROOT / "build/tools/bin/python"
FROM_GIT = f"git+file://localhost{ROOT}"  # older pips want a host
PINS = (ROOT / "requirements/test.txt").read_text().splitlines()
TEST_TOOLS = [pin for pin in PINS if pin.startswith(("pytest", "hypothesis", "openpyxl"))]
TESTED_EXTRAS = [
    requirement
    for name in ("heic", "parquet", "tiff", "dicom", "excel")
    for requirement in PROJECT["optional-dependencies"][name]
]
HEAVY = {"tensorflow", "torch", "protobuf", "pyarrow", "cuda-core", "fsspec"}
WITH_EXTRAS = """
import tfreel, tfreel.keras, tfreel.tensorflow, tfreel.torch
assert "/venv/" in tfreel.__file__
tfreel.unpack("demo/packed", "table", to="parquet")
data, steps = tfreel.open("table"), [tfreel.transforms.CenterCrop(32)]
for kind in (tfreel.torch.Loader, tfreel.keras.Dataset, tfreel.tensorflow.dataset):
    print(tuple(next(iter(kind(data, 8, transform=steps, channels_first=False)))[0].shape))
"""


class Environment:
    def __init__(self, folder, python=None):
        """Another Python brings its own pip, since this one's may not know its wheels."""
        self.folder, self.tools = folder, folder / "venv/bin"
        self.installer = self.tools / "python" if python else sys.executable
        self.path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        folder.mkdir()
        self.run(python or sys.executable, "-m", "venv", "venv", *["--without-pip"] * (not python))

    def run(self, *command):
        # The real files take long, and `make test` has gone through them.
        left_out = "PYTHONPATH", "TFREEL_TEST_DATA", "CC", "CXX"
        variables = {k: v for k, v in os.environ.items() if k not in left_out}
        variables["PATH"] = self.path
        words = list(map(str, command))
        done = subprocess.run(words, capture_output=True, text=True, cwd=self.folder, env=variables)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def hide_all_programs_but(self, *names):
        (own := self.folder / "programs").mkdir()
        for name in names:
            (own / name).symlink_to(shutil.which(name))
        self.path = str(own)

    def pip(self, *arguments):
        return self.run(self.installer, "-m", "pip", "--python", self.tools / "python", *arguments)

    def install(self, *requirements):
        self.pip("install", "--quiet", "--no-compile", *requirements)

    def do_the_main_job(self):
        """Gives what `--version` prints."""
        output = self.run(self.tools / "python", ROOT / "examples/demo.py", "demo")
        assert "A batch: (64, 224, 224, 3)" in output
        assert "no faults" in self.run(self.tools / "tfreel", "verify", "demo/packed")
        return self.run(self.tools / "tfreel", "--version")

    def check_that_it_is_light(self):
        assert not HEAVY & {line.split("==")[0] for line in self.pip("freeze").lower().split()}

    def pass_tests(self, *names, but=()):
        self.install(*TEST_TOOLS, *TESTED_EXTRAS)
        paths = [ROOT / "tests" / name for name in names]
        paths += [f"--ignore={ROOT / 'tests' / name}" for name in but]
        self.run(
            self.tools / "python", "-m", "pytest", "-q", "-n2", "-p", "no:cacheprovider", *paths
        )

    def use_the_extras(self, *requirements):
        """The gigabytes that this suite has installed already are lent, not fetched again."""
        (lent := self.folder / "lent").mkdir()
        for package in Path(sysconfig.get_path("purelib")).iterdir():
            if "tfreel" not in package.name:
                (lent / package.name).symlink_to(package)
        (packages,) = self.folder.glob("venv/lib/*/site-packages")
        (packages / "lent.pth").write_text(str(lent))
        self.install(*requirements)
        self.do_the_main_job()
        offline = ["unshare", "--map-root-user", "--net", self.tools / "python"]
        assert self.run(*offline, "-c", WITH_EXTRAS) == "(8, 32, 32, 3)\n" * 3


def oldest(requirements):
    return [name.replace(">=", "==") for name in requirements]


@pytest.fixture
def base(tmp_path):
    return Environment(tmp_path / "base")


def test_a_wheel_with_the_oldest_dependencies_and_with_the_extras(base, tmp_path):
    base.run(sys.executable, "-m", "build", ROOT, "--sdist", "--outdir", "dist")
    base.run(sys.executable, "-m", "pip", "wheel", "--no-deps", *base.folder.glob("dist/*.tar.gz"))
    base.run(sys.executable, "-m", "auditwheel", "repair", *base.folder.glob("*.whl"))
    (wheel,) = base.folder.glob("wheelhouse/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = " ".join(archive.namelist())
    parts = "libs/libjpeg libs/libdeflate libs/libwebp "
    parts += "py.typed __init__.pyi page/index.html LICENSE NOTICES.md"
    assert [part for part in parts.split() if part not in names] == []

    base.install(wheel, *oldest(PROJECT["dependencies"]))
    base.check_that_it_is_light()
    assert "Other JPEG: libjpeg-turbo" in base.do_the_main_job()
    base.install(*oldest(TESTED_EXTRAS))
    light = (path.name for path in (ROOT / "tests").iterdir() if any(path.glob("test_*.py")))
    # What is left out takes long, and leans on no dependency.
    slow = "packing/test_interruptions.py", "loading/test_resources.py"
    base.pass_tests(*sorted(set(light) - {"interop", "release", "gpu"}), but=slow)
    Environment(tmp_path / "full").use_the_extras(f"{wheel}{EXTRAS}")


def test_a_git_url_on_a_python_without_a_gil(tmp_path):
    free = Environment(tmp_path / "free", FREE_THREADED_PYTHON)
    free.install(FROM_GIT)
    free.check_that_it_is_light()
    assert "PNG: libdeflate" in free.do_the_main_job()
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1)); print(sys._is_gil_enabled())"
    output = free.run(free.tools / "python", "-c", code, ROOT / "examples/demo.py", "again")
    assert output.endswith("False\n")
    free.pass_tests("promises", *(f"loading/test_{n}.py" for n in ("many_threads", "resuming")))


def test_a_git_url_with_no_compiler_and_no_codec_headers_and_with_the_extras(base):
    base.hide_all_programs_but("git", "uname", "unshare")
    no_codecs = "--config-settings=cmake.define.TFREEL_CODECS=OFF"
    base.use_the_extras(f"tfreel{EXTRAS} @ {FROM_GIT}", no_codecs)
    version = base.run(base.tools / "tfreel", "--version")
    assert "Baseline JPEG: built in\nOther JPEG: Pillow" in version
    assert "libjpeg-dev" in version
    base.pass_tests("images", "promises", "loading/test_batches.py")
