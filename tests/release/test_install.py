"""Installs tfreel as users do, in fresh environments outside the checkout."""

import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NEWEST_PYTHON = ROOT / "build/tools/bin/python"
FROM_GIT = f"git+{ROOT.as_uri()}"
PINS = (ROOT / "requirements/test.txt").read_text().splitlines()
# pillow-heif has to follow whichever Pillow is installed.
TEST_TOOLS = ("pillow-heif", *(pin for pin in PINS if pin.startswith(("pytest", "hypothesis"))))


@pytest.fixture
def run(tmp_path):
    def run(*command):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SKBUILD_")}
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
        return result.stdout

    return run


@pytest.fixture
def install(run, tmp_path):
    def install(python, *requirements):
        run(python, "-m", "venv", "venv")
        tools = tmp_path / "venv/bin"
        run(tools / "pip", "install", "--quiet", "--no-compile", *requirements)
        assert "A batch: (64, 224, 224, 3)" in run(
            tools / "python", ROOT / "examples/demo.py", "demo"
        )
        assert "no faults" in run(tools / "tfreel", "verify", "demo/packed")
        return tools

    return install


@pytest.fixture
def wheel_for(run, tmp_path):
    def wheel_for(python):
        """Built from the source archive, with the codec libraries bundled."""
        run(sys.executable, "-m", "build", ROOT, "--sdist", "--outdir", "dist")
        run(python, "-m", "pip", "wheel", "--no-deps", *(tmp_path / "dist").glob("*.tar.gz"))
        run(sys.executable, "-m", "auditwheel", "repair", *tmp_path.glob("*.whl"))
        (wheel,) = (tmp_path / "wheelhouse").glob("*.whl")
        return wheel

    return wheel_for


def test_a_wheel_on_the_newest_python(run, install, wheel_for):
    tools = install(NEWEST_PYTHON, wheel_for(NEWEST_PYTHON))
    assert "JPEG: libjpeg-turbo" in run(tools / "tfreel", "--version")


def test_a_wheel_with_the_oldest_dependencies(run, install, wheel_for):
    wheel = wheel_for(sys.executable)
    with zipfile.ZipFile(wheel) as archive:
        names = " ".join(archive.namelist())
    for part in (
        "libs/libjpeg",
        "libs/libdeflate",
        "py.typed",
        "page/index.html",
        "LICENSE",
        "NOTICES.md",
    ):
        assert part in names
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [requirement.replace(">=", "==") for requirement in declared]
    tools = install(sys.executable, wheel, *oldest, *TEST_TOOLS)
    assert "JPEG: libjpeg-turbo" in run(tools / "tfreel", "--version")
    run_light_tests(run, tools)


def run_light_tests(run, tools):
    heavy = [f"--ignore={ROOT}/tests/{name}" for name in ("interop", "release")]
    assert " passed" in run(
        tools / "pytest", "-q", "-n2", "-p", "no:cacheprovider", ROOT / "tests", *heavy
    )


def test_a_git_url_on_the_newest_python(run, install):
    assert "PNG: libdeflate" in run(install(NEWEST_PYTHON, FROM_GIT) / "tfreel", "--version")


def test_a_build_without_codec_headers_passes_the_tests(run, install):
    tools = install(
        sys.executable, FROM_GIT, "--config-settings=cmake.define.TFREEL_CODECS=OFF", *TEST_TOOLS
    )
    version = run(tools / "tfreel", "--version")
    assert ("JPEG: Pillow" in version, "libjpeg-dev" in version) == (True, True)
    run_light_tests(run, tools)
