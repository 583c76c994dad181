"""Whether the GPU or the CPU decodes."""

import functools
import importlib.util
import logging
from collections.abc import Callable

from tfreel._batching.builder import BatchBuilder
from tfreel._errors import Error, UsageError, missing_extra
from tfreel._executors.cuda.card import Card
from tfreel._text import listed
from tfreel._transforms.base import name_of

# `make test-gpu` has to pass on a real card before "auto" may choose the kernels.
HAS_RUN_ON_A_GPU = False

_log = logging.getLogger("tfreel")


def _obstacle(builder: BatchBuilder) -> str:
    program = builder.program
    steps = [
        step for stage in program.python_stages for step, _ in stage.steps if stage.touches_pixels
    ]
    if steps:
        return f"Python needs the pixels, for {listed([name_of(step) for step in steps])}."
    placed = (own for stage in program.native_stages for own in stage.placed)
    if lacking := [source for source, step in placed if any(e.needs_cpu for e in step.effects())]:
        return f"the GPU has no kernel for {listed([name_of(step) for step in lacking])}."
    if not program.is_native:
        return "only erasing and mixing can follow Normalize there."
    if any(stage.swapped(builder.selection.spatial) for stage in program.first_stages):
        return "a flip exchanges fields in Python."
    if not any(map(builder.reader.can_send, builder.reader.pictures)):
        return "the kernels take images of uint8, with up to 4 channels, that every record has."
    return ""


def _has_extra() -> bool:
    return all(importlib.util.find_spec(name) for name in ("cuda", "cuda.core"))


@functools.cache
def _hint_once() -> None:
    _log.warning("%s Until then the CPU decodes.", missing_extra("cuda", "Decoding on the GPU"))


def why_on_cpu(card: Card | None, decode: str, builder: Callable[[], BatchBuilder]) -> str:
    """Empty if the GPU decodes. With decode="gpu", any reason is raised instead."""
    if card and (decode == "gpu" or not card.framework_uploads):
        card.open()
    if card is None:
        reason = "the loader has no device='cuda'."
    elif decode == "cpu":
        reason = "decode='cpu' asks for that."
    elif decode == "auto" and not HAS_RUN_ON_A_GPU:
        reason = "the kernels have not yet been run on a real GPU. To try them, pass decode='gpu'."
    elif decode == "auto" and not _has_extra():
        _hint_once()
        reason = "the `cuda` extra is not installed."
    elif not (reason := _obstacle(builder())):
        try:
            card.open().load_kernels()
        except Error as error:
            reason = str(error)
    if reason and decode == "gpu":
        raise UsageError(f"The GPU cannot decode: {reason}")
    return reason
