"""The core on its own: fuzzed, raced under ThreadSanitizer, and built for other platforms."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import encoded, picture, write_records

import tfreel

ROOT = Path(__file__).parents[2]
NOT_CORE = ("bindings", "checks")
FUZZ_SECONDS = os.environ.get("TFREEL_FUZZ_SECONDS")
# Sanitizers crash under the widest address randomisation, and addresses steer the fuzzer.
FIXED_ADDRESSES = ("setarch", "-R")


def run(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout + result.stderr


def build(name, targets, **settings):
    folder = ROOT / "build" / name
    settings = {
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_FLAGS": "-O1 -g1",
        "TFREEL_WERROR": "ON",
    } | settings
    run("cmake", "-S", ROOT, "-B", folder, *(f"-D{key}={value}" for key, value in settings.items()))
    run("cmake", "--build", folder, "-j2", "--target", *targets)
    return folder / "native" / "checks"


@pytest.fixture(scope="module")
def fuzzers():
    return build(
        "fuzz",
        ["fuzz_records", "fuzz_images", "fuzz_kernels"],
        CMAKE_CXX_COMPILER="clang++",
        TFREEL_FUZZ="ON",
    )


def image_seeds(_):
    for seed, (height, width) in enumerate([(40, 56), (17, 90), (64, 33)]):
        pixels = picture(seed, height, width)
        for subsampling in range(3):
            yield encoded(pixels, "JPEG", subsampling=subsampling, optimize=seed == 1)
        yield encoded(pixels[..., :1], "JPEG", optimize=True)
        yield encoded(pixels, "JPEG", progressive=True)
        yield encoded(pixels, "JPEG", subsampling=seed, restart_marker_blocks=1 + 2 * seed)
        yield from (encoded(picture(seed, 9, 13, channels)) for channels in (1, 3, 4))


def record_seeds(folder):
    record = {
        "image": bytes(range(72)),
        "height": 4,
        "width": 6,
        "label": -3,
        "x": np.ones(3, "f4"),
    }
    path = write_records(folder / "seed.tfrecord", [record, {"names": ["a", ""], "none": None}])
    return [path.read_bytes(), *map(tfreel.open(path).payload, range(2))]


@pytest.mark.parametrize(
    ("target", "seeds"),
    [("fuzz_records", record_seeds), ("fuzz_images", image_seeds), ("fuzz_kernels", image_seeds)],
)
def test_fuzzing_finds_nothing(fuzzers, tmp_path, target, seeds):
    (corpus := tmp_path / "corpus").mkdir()
    for number, seed in enumerate(seeds(tmp_path)):
        (corpus / str(number)).write_bytes(seed)
    length = (
        f"-max_total_time={FUZZ_SECONDS}"
        if FUZZ_SECONDS
        else f"-runs={4000 if target == 'fuzz_kernels' else 20000}"
    )
    output = run(
        *FIXED_ADDRESSES,
        fuzzers / target,
        "-seed=1",
        "-reload=0",  # it goes by the clock
        length,
        "-max_len=4096",
        f"-artifact_prefix={tmp_path}/",
        corpus,
    )
    print(output[-300:])
    assert "DONE" in output


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Runs a build's self-check, and gives its digests of steps and of JPEGs."""
    folder = tmp_path_factory.mktemp("self-check")
    photos = [encoded(picture(n, 75, 131), "JPEG", subsampling=n, quality=92) for n in range(3)]
    photos.append(encoded(picture(3, 90, 41, 1), "JPEG", restart_marker_blocks=4))
    for number, photo in enumerate(photos):
        (folder / f"{number}.jpg").write_bytes(photo)

    def check(*program, **options):
        names = sorted(path.name for path in folder.glob("*.jpg"))
        output = run(*program, "scratch", *names, cwd=folder, **options)
        return next(line.strip() for line in output.splitlines() if line.startswith("crc="))

    return check


@pytest.fixture(scope="module")
def digests(check):
    raced = build("tsan", ["self_check"], CMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread")
    return check(*FIXED_ADDRESSES, raced / "self_check")


def cross_build(name, system, prefix, flags):
    return build(
        name,
        ["self_check"],
        CMAKE_SYSTEM_NAME=system,
        CMAKE_CXX_FLAGS=flags,
        CMAKE_C_COMPILER=prefix.format("gcc"),
        CMAKE_CXX_COMPILER=prefix.format("g++"),
        CMAKE_EXE_LINKER_FLAGS="-static",
        TFREEL_CODECS="OFF",
    )


def test_threads_do_not_race(digests):
    assert digests.startswith("crc=1 vectors=1 ")
    assert len(set(digests.split()[2:])) == 8


def test_arm_gives_the_same_bytes(check, digests):
    # At this level the pixel loops become NEON.
    arm = cross_build("arm", "Linux", "aarch64-linux-gnu-{}", "-O3")
    assert check("qemu-aarch64", arm / "self_check") == digests


def test_an_older_clang_compiles_for_any_arm64(tmp_path):
    special = [ROOT / "native/base/crc32c.cc", *ROOT.glob("native/*/*_neon.cc")]
    flags = ["--target=aarch64-linux-gnu", "-std=c++20", "-Wall", "-Werror", f"-I{ROOT}/native"]
    run("clang++", *flags, "-S", *special, cwd=tmp_path)
    assert "crc32cx" in (tmp_path / "crc32c.s").read_text()


def test_the_core_compiles_for_macos(tmp_path):
    """Zig's compiler is Clang with Apple's C headers. Nothing here can run the result."""
    sources = {path for path in ROOT.glob("native/*/*.cc") if path.parent.name not in NOT_CORE}
    apart = ROOT / "native/codecs/jpeg_kernels_neon.cc"
    (tmp_path / "core.cc").write_text(
        "".join(f'#include "{p}"\n' for p in sorted(sources - {apart}))
    )
    flags = ["-target", "aarch64-macos", "-std=c++20", "-O0", "-Wall", "-Wextra", "-Werror"]
    flags.append("-Wno-bitwise-instead-of-logical")  # as in CMakeLists.txt
    compiler = [sys.executable, "-m", "ziglang", "c++", f"-I{ROOT}/native", *flags]
    environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(tmp_path / "cache")}
    for source in ("core.cc", apart):
        run(*compiler, "-c", source, "-o", "made.o", cwd=tmp_path, env=environment)
        assert (tmp_path / "made.o").read_bytes()[:8].hex() == "cffaedfe0c000001"  # Mach-O, ARM64
