"""The Windows wheel, on Windows' own Python under Wine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import class_folders

import tfreel

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / "build/targets/win-64-3.11"
WINE = "/usr/lib/wine/wine64"
NOT_NEEDED = ("clang-format", "import-linter", "mypy", "ruff", "#")
PINS = (ROOT / "requirements/test.txt").read_text().splitlines()
# Wine 8 lacks this library, without which no module that is written in Rust loads.
BCRYPT_PRIMITIVES = """
unsigned char __stdcall SystemFunction036(void*, unsigned long);
__declspec(dllexport) int __stdcall ProcessPrng(void* to, unsigned long long size) {
  return SystemFunction036(to, (unsigned long)size);
}
"""


def run(*command, **options):
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout[-20000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Runs a program of Windows, in a folder outside the checkout."""
    folder, site = tmp_path_factory.mktemp("windows"), PYTHON / "Lib/site-packages"
    only = ["--platforms", "win-64", "--pythons", "3.11", "--output", folder]
    run(sys.executable, ROOT / "building/wheels.py", *only)
    shutil.rmtree(site)
    run(
        *(sys.executable, "-m", "pip", "install", "--quiet", "--target", site, "--no-compile"),
        *("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"),
        *folder.glob("*.whl"),
        *(pin for pin in PINS if not pin.startswith(NOT_NEEDED)),
        # pip reads the markers of this system, and so would miss these.
        *("colorama", "tzdata"),
    )
    (folder / "lacking.c").write_text(BCRYPT_PRIMITIVES)
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-O3", "-s"]
    run(
        *zig,
        "-shared",
        "lacking.c",
        "-ladvapi32",
        "-o",
        PYTHON / "bcryptprimitives.dll",
        cwd=folder,
    )
    # pip on Linux makes no launcher for Windows.
    (PYTHON / "tfreel.bat").write_text("@python -m tfreel %*\n")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "TFREEL"))}
    variables |= {
        "WINEPREFIX": str(ROOT / "build/wine"),
        "WINEDEBUG": "-all",
        # Wine's own C library lacks functions that NumPy calls, and conda brings Microsoft's.
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
        "WINEPATH": str(PYTHON),
        "LC_ALL": "C.UTF-8",
    }

    def wine(*command):
        offline = ["unshare", "--map-root-user", "--net", "sh", "-c"]
        script = 'ip link set lo up && "$@"; status=$?; /usr/lib/wine/wineserver -k; exit $status'
        return run(*offline, script, "sh", WINE, *command, cwd=folder, env=variables, input="")

    wine("winecfg", "-v", "win10")
    wine.folder = folder
    return wine


def test_the_main_job_runs_with_the_native_codecs(wine):
    assert "A batch: (64, 224, 224, 3)" in wine("python", ROOT / "examples/demo.py", "demo")
    version = wine("cmd", "/c", "python -m tfreel --version")
    assert "Pillow" not in version
    assert "libjpeg-turbo" in version


def test_the_readmes_commands_work_in_cmd(wine):
    class_folders(wine.folder / "photos", ["猫", "dog"], 10, "jpg")
    commands = re.findall(r"(?m)^tfreel (?:pack|show) .*", (ROOT / "README.md").read_text("utf-8"))
    (wine.folder / "readme.bat").write_text("".join(f"call {line}\r\n" for line in commands))
    assert "猫" in wine("cmd", "/c", "readme.bat")
    assert len(tfreel.open(wine.folder / "pets", "val")) == 2
    assert (wine.folder / "sheet.png").exists()


def test_the_light_suite_passes(wine):
    tests = ROOT / "tests"
    heavy = [f"--ignore=Z:{tests / name}" for name in ("interop", "release")]
    print(
        wine(
            "python",
            "-m",
            "pytest",
            "-q",
            "-n2",
            "-rs",
            "-p",
            "no:cacheprovider",
            f"Z:{tests}",
            *heavy,
        )[-3000:]
    )
