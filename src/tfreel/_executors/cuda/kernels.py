"""Compiles the kernels with NVRTC, on first use, and keeps the result in the cache."""

import contextlib

from tfreel import _native
from tfreel._errors import Error
from tfreel._storage import cache

OLDEST_ARCHITECTURE = 75
_OPTIONS = {
    "std": "c++20",
    "device_as_default_execution_space": True,
    # The CPU's bytes need every operation rounded by itself, as IEEE 754 says.
    "fma": False,
    "ftz": False,
    "prec_div": True,
}


def compile_kernels(architecture: int) -> bytes:
    from cuda.core import Program, ProgramOptions

    options = ProgramOptions(name="tfreel_kernels.cu", arch=f"sm_{architecture}", **_OPTIONS)
    try:
        return bytes(
            Program("".join(_native.kernel_source()), "c++", options).compile("cubin").code
        )
    except Exception as error:
        raise Error(
            f"NVRTC cannot compile the kernels for sm_{architecture}: {error}. For a new card, "
            "upgrade nvidia-cuda-nvrtc; or pass decode='cpu'."
        ) from error


def cubin(architecture: int) -> bytes:
    """A copy in the cache starts with its CRC, since the driver trusts what it is given."""
    from cuda.bindings import nvrtc

    key = cache.key_of(_native.kernel_source(), _OPTIONS, architecture, nvrtc.nvrtcVersion()[1:])
    with contextlib.suppress(OSError):
        stored = path.read_bytes() if (path := cache.find("kernels", key)) else b""
        if stored[4:] and stored[:4] == _native.crc32c(stored[4:]).to_bytes(4):
            return stored[4:]
    code = compile_kernels(architecture)
    cache.keep("kernels", key, _native.crc32c(code).to_bytes(4) + code)
    return code
