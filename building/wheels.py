"""Builds wheels for Linux, Windows and macOS, on Linux, with Zig. `make wheels` runs it.

Each target's Python headers and codecs come from conda-forge, through micromamba.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
CODECS = ["libjpeg-turbo", "libdeflate", "libwebp-base"]


class Target(NamedTuple):
    zig: str
    tag: str


TARGETS = {  # by conda's names
    "linux-64": Target("x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64"),
    "linux-aarch64": Target("aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"),
    "win-64": Target("x86_64-windows-gnu", "win_amd64"),
    "osx-arm64": Target("aarch64-macos.12.0", "macosx_12_0_arm64"),
    "osx-64": Target("x86_64-macos.12.0", "macosx_12_0_x86_64"),
}


def run(*command: object, **variables: object) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    subprocess.run(list(map(str, command)), env=environment, check=True)


def prefix_for(platform: str, python: str) -> Path:
    """Returns the folder with that Python and the codecs, which is kept for the next build."""
    prefix = ROOT / "build/targets" / f"{platform}-{python}"
    if not (done := prefix / "unpacked").exists():
        options = ["--quiet", "--yes", "--override-channels", "--channel=conda-forge"]
        packages = [
            f"python={python}.*=*_cp{'ython' if python < '3.13' else python.replace('.', '')}",
            *CODECS,
        ]
        run(
            "micromamba",
            "create",
            *options,
            "--platform",
            platform,
            "--prefix",
            prefix,
            *packages,
            CONDA_OVERRIDE_OSX="12.0",
            CONDA_OVERRIDE_GLIBC="2.28",
        )
        done.touch()
    return prefix


def build(platform: str, python: str, output: Path) -> None:
    target, prefix, abi = TARGETS[platform], prefix_for(platform, python), python.replace(".", "")
    is_linux = platform.startswith("linux")
    settings = {
        "wheel.tags": f"cp{abi}-cp{abi}-{target.tag}",
        "build-dir": ROOT / "build/targets" / f"build-{platform}-{python}",
        "cmake.define.TFREEL_REQUIRE_CODECS": "ON",
    }
    with tempfile.TemporaryDirectory() as scratch:
        run(
            *(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"),
            *(f"--config-settings={name}={value}" for name, value in settings.items()),
            *("--disable-pip-version-check", "--wheel-dir", scratch if is_linux else output, ROOT),
            TFREEL_ZIG_TARGET=target.zig,
            TFREEL_TARGET_PREFIX=prefix,
        )
        if is_linux:  # auditwheel gives the codecs names that no other library in a process has
            run(
                *(sys.executable, "-m", "auditwheel", "repair"),
                *("--wheel-dir", output, *Path(scratch).glob("*.whl")),
                AUDITWHEEL_LD_LIBRARY_PATH=prefix / "lib",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platforms", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--pythons", nargs="+", choices=PYTHONS, default=PYTHONS)
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    options = parser.parse_args()
    # That is where pip has put Ninja, CMake and patchelf.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for platform, python in itertools.product(options.platforms, options.pythons):
        print(f"Building for Python {python} on {platform}.", flush=True)
        build(platform, python, options.output)


if __name__ == "__main__":
    main()
