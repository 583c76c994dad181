"""All of the CUDA path that needs NVIDIA's packages or a framework, but no GPU."""

import re

import jax
import numpy as np
import pytest
import torch
from cuda.bindings import nvrtc
from cuda.core import ProgramOptions
from gpu.conftest import loop  # noqa: F401
from loading.conftest import pictures, pictures_path  # noqa: F401
from support import run_python

import tfreel
from tfreel import _native
from tfreel import transforms as T
from tfreel._executors.cuda import choice, kernels

ARCHITECTURES = [n for n in nvrtc.nvrtcGetSupportedArchs()[1] if n >= kernels.OLDEST_ARCHITECTURE]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_nvrtc_compiles_every_kernel(architecture):
    code = kernels.compile_kernels(architecture)
    assert all(f".text.{name}\0".encode() in code for name in _native.KERNELS)


def test_the_gpu_rounds_every_operation_as_the_cpu_does():
    # cuda-core asks the driver before it makes PTX.
    options = ProgramOptions(arch="compute_90", **kernels._OPTIONS).as_bytes("nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(
        "".join(_native.kernel_source()).encode(), b"k", 0, [], []
    )
    nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetPTX(program, text := bytes(nvrtc.nvrtcGetPTXSize(program)[1]))
    ptx = text.decode()
    operations = set(re.findall(r"\b(?:add|sub|mul|div|fma|mad|rcp)\.[\w.]*f(?:32|64)\b", ptx))
    exact = {
        f"{name}.rn.f{bits}" for name in ("add", "sub", "mul", "div", "rcp") for bits in (32, 64)
    }
    assert {"mul.rn.f32", "div.rn.f64"} <= operations <= exact


def test_compiled_kernels_are_cached_and_a_damaged_copy_is_made_again(cache, monkeypatch):
    made = []
    monkeypatch.setattr(kernels, "compile_kernels", lambda n: made.append(n) or b"code %d" % n)
    assert [kernels.cubin(n) for n in (80, 80, 90)] == [b"code 80", b"code 80", b"code 90"]
    for path in cache.glob("kernels/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert (kernels.cubin(80), made) == (b"code 80", [80, 90, 80])


def test_a_missing_driver_is_named(pictures_path):  # noqa: F811
    code = """
import os, sys, tfreel.torch
os.environ["CUDA_VISIBLE_DEVICES"] = ""
for kind in (tfreel.Loader, tfreel.torch.Loader):
    try: kind(tfreel.open(sys.argv[1]), 4, device="cuda", decode="gpu")
    except tfreel.UsageError as error: print(error)
"""
    assert run_python(code, pictures_path).count("It needs NVIDIA's driver") == 2


def test_without_the_extra_auto_decodes_on_the_cpu_with_one_hint(pictures, monkeypatch, caplog):  # noqa: F811
    monkeypatch.setattr(choice, "HAS_RUN_ON_A_GPU", True)
    monkeypatch.setattr(choice, "_has_extra", lambda: False)
    for _ in range(2):
        loader = tfreel.torch.Loader(pictures, 4, transform=[T.Resize((8, 8))], device="cuda")
    assert "The CPU decodes: the `cuda` extra" in loader.explain()
    assert ['".[cuda]"' in record.message for record in caplog.records] == [True]


@pytest.mark.usefixtures("loop")
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_and_jax_take_the_arrays(pictures, dtype):  # noqa: F811
    options = {"transform": [T.Resize((8, 9)), T.Normalize(dtype=dtype)], "as_tuple": True}
    images, _ = tfreel.Loader(pictures, 4, device="cuda", decode="gpu", **options).batch(0, 0)
    expected, _ = tfreel.Loader(pictures, 4, **options).batch(0, 0)
    tensor, array = torch.from_dlpack(images), jax.dlpack.from_dlpack(images)
    assert (tensor.dtype, array.dtype.name) == (getattr(torch, dtype), dtype)
    assert np.array_equal(tensor.float(), expected.astype(np.float32))
    assert np.array_equal(array, expected)
