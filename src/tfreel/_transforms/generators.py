"""Gives one thread generators of its own in place of the global ones, which are the model's.

Other libraries' transforms draw from torch's, Python's and NumPy's. Seeding those would disturb,
and be disturbed by, every other thread.
"""

import contextlib
import functools
import random
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

_TORCH_CALLS = {
    "rand", "randn", "randint", "randperm", "bernoulli", "multinomial", "normal", "poisson",
    "uniform_", "normal_", "bernoulli_", "random_", "exponential_", "_sample_dirichlet",
    "_standard_gamma",
}  # fmt: skip
_MAKERS: dict[object, Callable[[int], object]] = {
    random.random.__self__: random.Random,  # type: ignore[attr-defined]
    np.random.rand.__self__: lambda seed: np.random.RandomState(divmod(seed, 2**32)),  # type: ignore[attr-defined]
}
_local = threading.local()
_lock = threading.Lock()
_users: Counter[str] = Counter()


@functools.cache
def _torch_mode() -> Any:
    import torch

    class Seeded(torch.overrides.TorchFunctionMode):
        def __init__(self, seed: int) -> None:
            super().__init__()
            self.generator = torch.Generator().manual_seed(seed)

        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs, name = kwargs or {}, getattr(call, "__name__", "")
            if name in ("rand_like", "randn_like"):
                like = torch.empty_like(*args, **kwargs).as_subclass(torch.Tensor)
                return (like.uniform_ if name == "rand_like" else like.normal_)(
                    generator=self.generator
                )
            if name == "randint_like":
                like = torch.empty_like(args[0], dtype=kwargs.get("dtype")).as_subclass(
                    torch.Tensor
                )
                bounds = *args[1:], *(kwargs[end] for end in ("low", "high") if end in kwargs)
                return like.random_(*bounds, generator=self.generator)
            if name in _TORCH_CALLS and kwargs.get("generator") is None:
                kwargs = {**kwargs, "generator": self.generator}
            return call(*args, **kwargs)

    return Seeded


def _routed(method: Any) -> Callable[..., Any]:
    @functools.wraps(method)
    def draw(*args: Any, **kwargs: Any) -> Any:
        own = getattr(_local, "generators", None)
        return (getattr(own(method.__self__), method.__name__) if own else method)(*args, **kwargs)

    return draw


@functools.cache
def _draws_in(module: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A module's names for the global generators' methods: as they are, and routed by thread."""
    found = {
        name: value
        for name, value in vars(sys.modules[module]).items()
        if type(value).__name__.endswith(("method", "function_or_method"))
        and any(getattr(value, "__self__", None) is owner for owner in _MAKERS)
    }
    return found, {name: _routed(method) for name, method in found.items()}


def _count_users(modules: set[str], change: int) -> None:
    with _lock:
        for module in modules:
            _users[module] += change
            vars(sys.modules[module]).update(_draws_in(module)[_users[module] > 0])


@contextlib.contextmanager
def seeded(seed: int, foreign_modules: Iterable[str]) -> Iterator[None]:
    """`foreign_modules` may draw from more than torch, also under names that they have imported.

    While any thread is inside, those names lead to the calling thread's generators.
    """
    modules = {name for name in foreign_modules if name in sys.modules}
    modules |= {"random", "numpy.random"} if modules else set()
    _local.generators = functools.cache(lambda owner: _MAKERS[owner](seed))
    _count_users(modules, 1)
    try:
        with _torch_mode()(seed):
            yield
    finally:
        _local.generators = None
        _count_users(modules, -1)
