"""The build backend: scikit-build-core's, with Zig as the compiler where there is no other."""

import importlib.util
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, Any] | None
ZIG = ["ziglang==0.16.0", "ninja>=1.11"]
_SYSTEMS = {"linux": "linux-gnu.2.28", "darwin": "macos.12.0", "win32": "windows-gnu"}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}


def _compiles(compiler: str) -> bool:
    """An old compiler, or macOS's stand-in for one, counts as none."""
    command = [compiler, "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
    source = b"#include <bit>\n#include <span>\nint n = std::bit_cast<int>(1.0f);"
    try:
        return subprocess.run(command, input=source, capture_output=True).returncode == 0
    except OSError:
        return False


def _zig_target() -> str | None:
    """Returns None if the system's compiler is to be used. On Windows only Zig's is tested."""
    if target := os.environ.get("TFREEL_ZIG_TARGET"):
        return target
    system = _SYSTEMS.get(sys.platform)
    if os.environ.get("CXX") or not system or (sys.platform != "win32" and _compiles("c++")):
        return None
    if sys.platform == "linux":
        libc, version = platform.libc_ver()
        system = f"linux-gnu.{version}" if libc == "glibc" else "linux-musl"
    processor = platform.machine().lower()
    return f"{_PROCESSORS.get(processor, processor)}-{system}"


def _with_compiler(settings: Settings) -> Settings:
    if not (target := _zig_target()):
        return settings
    if not (spec := importlib.util.find_spec("ziglang")) or not spec.origin:
        raise SystemExit(f"No C++20 compiler was found. Run: pip install {' '.join(ZIG)}")
    zig = Path(spec.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
    os.environ.update(TFREEL_ZIG=zig.as_posix(), TFREEL_ZIG_TARGET=target, CMAKE_GENERATOR="Ninja")
    # Zig lies in pip's temporary folder, so a build folder that was kept would point to nothing.
    toolchain = Path(__file__).with_name("zig.cmake").as_posix()
    return {"build-dir": "", "cmake.define.CMAKE_TOOLCHAIN_FILE": toolchain, **(settings or {})}


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + (ZIG if _zig_target() else [])


get_requires_for_build_editable = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    return build.build_wheel(wheel_directory, _with_compiler(config_settings), metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    settings = _with_compiler(config_settings)
    return build.build_editable(wheel_directory, settings, metadata_directory)
