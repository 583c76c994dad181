"""The core on its own: fuzzed under sanitizers, raced under ThreadSanitizer, and built for ARM."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import encoded, picture, write_records

import tfreel

ROOT = Path(__file__).parents[2]
FUZZ_SECONDS = os.environ.get("TFREEL_FUZZ_SECONDS")
# Sanitizers crash under the widest address randomisation, and addresses steer the fuzzer.
FIXED_ADDRESSES = ("setarch", "-R")


def run(*command):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace"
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


def test_threads_do_not_race_and_arm_gives_the_same_bytes(tmp_path):
    raced = build("tsan", ["self_check"], CMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread")
    here = run(*FIXED_ADDRESSES, raced / "self_check", tmp_path / "scratch")
    arm = build(
        "arm",
        ["self_check"],
        CMAKE_SYSTEM_NAME="Linux",
        CMAKE_CXX_FLAGS="-O3",  # at which the pixel loops become NEON
        CMAKE_C_COMPILER="aarch64-linux-gnu-gcc",
        CMAKE_CXX_COMPILER="aarch64-linux-gnu-g++",
        CMAKE_EXE_LINKER_FLAGS="-static",
        TFREEL_CODECS="OFF",
    )
    assert here.startswith("crc=1 vectors=1 ")
    assert run("qemu-aarch64", arm / "self_check", tmp_path / "scratch") == here
