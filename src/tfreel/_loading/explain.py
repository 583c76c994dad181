"""Says where each stage of a loader runs, why, and what would make it faster."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfreel import _native
from tfreel._batching.builder import BatchBuilder
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.record_file import RecordFile
from tfreel._images.probe import format_of
from tfreel._schema.pictures import Image
from tfreel._text import count_of, listed, printable
from tfreel._transforms.adapters import Albumentations, Torchvision
from tfreel._transforms.base import name_of
from tfreel._transforms.geometry import FusedGeometry
from tfreel._transforms.stages import NativeStage, PythonStage, Stage

_WIDTH = 100


class Line(NamedTuple):
    where: str
    what: str
    why: str


class Facts(NamedTuple):
    builder: BatchBuilder
    reader: RecordReader | None  # None for a stream
    first_file: bytes  # the image of a sound record, if that is a file
    threads: int
    processes: int
    why_on_cpu: str | None  # None without a GPU, and empty if that decodes

    @property
    def native_place(self) -> str:
        return "GPU" if self.why_on_cpu == "" else "core"


def _crops_first(facts: Facts) -> bool:
    stages = facts.builder.program.first_stages
    return all(s.placed and isinstance(s.placed[0].source, FusedGeometry) for s in stages)


def _decoding(facts: Facts) -> Iterator[Line]:
    builder, kind = facts.builder, format_of(facts.first_file)
    spatial, schema = builder.selection.spatial, builder.selection.schema
    if not spatial.images:
        return
    field = schema[spatial.images[0]]
    assert isinstance(field, Image)
    what = f"decode {listed(spatial.pictures)}"
    if not builder.reader.pictures:
        why = "The core reads pictures that are files or raw bytes, beside boxes that are floats."
        yield Line("Python", what, f"{why} Pack them in that form for more speed.")
    elif field.encoding == "raw":
        yield Line(
            facts.native_place, what, "The pixels are stored raw, so there is nothing to decode."
        )
    elif kind != "jpeg" and not (kind == "png" and _native.PNG_DECODER):
        remedy = "`tfreel --version` names its decoders, and `pack --encode jpeg` converts."
        yield Line("Python", what, f"This core does not decode {kind}, so Pillow does. {remedy}")
    elif kind != "jpeg":
        yield Line("core", what, "A PNG is always decoded whole.")
    else:
        yield _jpeg_line(facts, what)


def _jpeg_line(facts: Facts, what: str) -> Line:
    reader = facts.reader
    if reader is None:
        why = "A stream has no seek points, so each JPEG is read from its start, on the CPU."
        return Line("core", what, f"{why} tfreel.open is faster.")
    if facts.native_place == "GPU":
        why = "Seek points let each JPEG be decoded in many pieces at once."
        why += " Unusual files, such as progressive ones, go to the core."
    elif facts.builder.program.mosaic or _crops_first(facts):
        why = "Seek points let it decode only the region that is needed."
    else:
        why = "Each JPEG is decoded whole."
        why += " If a crop or a resize comes first in the list, only what it needs is decoded."
    first = reader.shards.files[reader.shard_of(0)] if len(reader) else None
    if reader.shards.has_made_records:
        why += " The files are read in place, and their seek points are noted in the first epoch."
        why += (
            " Python converts those that need it, such as turned photos, when they are first met."
        )
    elif isinstance(first, RecordFile) and not first.seek_point_path():
        why += " The core notes a JPEG's seek points in the cache when it first decodes it."
        why += " So the first epoch is slower, unless `tfreel index` has made them."
    return Line(facts.native_place, what, why)


def _native_line(stage: NativeStage, facts: Facts) -> Line:
    steps = [placed.source for placed in stage.placed]
    names = list(map(name_of, steps))
    if stage.format.normalize:
        late = sum(any(s.op.name == "ERASE_OUTPUT" for s in p.step.leaves()) for p in stage.placed)
        names.insert(len(names) - late, "Normalize")
    if facts.native_place == "GPU":
        return Line("GPU", ", ".join(names), "These give the same bytes there as on the CPU.")
    is_first = stage in facts.builder.program.first_stages
    when = "as each record is read" if is_first else "a batch at a call"
    return Line("core", ", ".join(names), f"These run without the GIL, {when}.")


def _python_line(stage: PythonStage, processes: int) -> Line:
    steps = [step for step, _ in stage.steps]
    if not stage.touches_pixels:
        why = "It touches no pixels, so it costs little."
    elif processes:
        why = f"A pass runs this in {count_of(processes, 'worker process', 'worker processes')}."
    else:
        why = "This holds the GIL, so threads take turns at it. If it is slow, pass processes=N."
    if any(isinstance(step, Torchvision) for step in steps):
        why += " from_torchvision(t) moves the steps that have a native form into the core."
    if any(isinstance(step, Albumentations) for step in steps):
        why += " from_albumentations(t) moves the steps that have a native form into the core."
    return Line("Python", ", ".join(map(name_of, steps)), why)


def _stage_lines(stages: Sequence[Stage], facts: Facts, prefix: str = "") -> Iterator[Line]:
    for stage in stages:
        if isinstance(stage, PythonStage):
            line = _python_line(stage, facts.processes)
        elif stage.changes_pixels:
            line = _native_line(stage, facts)
        else:
            continue
        yield line._replace(what=prefix + line.what)


def _lines(facts: Facts) -> Iterator[Line]:
    builder, program = facts.builder, facts.builder.program
    threads = count_of(facts.threads, "thread")
    if facts.reader is None:
        why = "A stream is read in order, by one thread. tfreel.open reads on all of them."
        yield Line("Python", "read and check records", why)
    else:
        yield Line("core", "read and check records", f"Every CRC is checked, on {threads}.")
    pictures = builder.selection.spatial.pictures
    if keys := [key for key in builder.reader.python_keys if key not in pictures]:
        why = "These vary in length or may be missing. Leave out with fields=[...] any not needed."
        yield Line("Python", f"convert {listed(keys)}", why)
    yield from _decoding(facts)
    for key, form in builder.selection.spatial.forms.items():
        if form.motion.scale != (1, 1):
            times = " by ".join(dict.fromkeys(f"{side:g}" for side in form.motion.scale))
            yield Line(
                "core", f"scale of {key}", f"It shows the same view at {times} times the size."
            )
    if program.mosaic:
        yield Line(
            facts.native_place, "Mosaic", "Only the part of each photo that shows is decoded."
        )
    objects = builder.selection.spatial.moved - {*pictures, *builder.reader.python_keys}
    if objects:
        why = "They are read and moved with the image, without the GIL."
        yield Line("core", f"objects: {listed(sorted(objects))}", why)
    yield from _stage_lines(program.trunk, facts)
    for number, view in enumerate(program.views, 1):
        yield from _stage_lines(view, facts, f"view {number}: " if program.has_views else "")
    for step in program.batch_steps:
        yield Line(facts.native_place, name_of(step), "It works on the finished batch, in place.")
    if facts.why_on_cpu:
        yield Line("GPU", "upload the finished batch", f"The CPU decodes: {facts.why_on_cpu}")


def _paragraph(line: Line) -> Iterator[str]:
    indent = " " * 8
    first = line.where.ljust(len(indent))
    yield textwrap.fill(
        printable(line.what), _WIDTH, initial_indent=first, subsequent_indent=indent
    )
    yield textwrap.indent(line.why.replace(". ", ".\n"), f"{indent}  ")  # a sentence a line


def python_advice(facts: Facts) -> list[str]:
    return [
        f"In Python: {line.what}. {line.why}" for line in _lines(facts) if line.where == "Python"
    ]


def explain(facts: Facts, *, defers_normalize: bool) -> str:
    lines = list(_lines(facts))
    if defers_normalize:
        lines.append(
            Line("device", "Normalize", "It runs after the upload, which is then smaller.")
        )
    return "\n".join(text for line in lines for text in _paragraph(line))
