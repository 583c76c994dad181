"""The stops that keep a part of a dataset from passing for the whole."""

import numpy as np

from tfreel._edits.convert import CROPPED_AWAY
from tfreel._errors import DataError
from tfreel._packing.encoding import PackStats
from tfreel._packing.plan import DUPLICATE, Plan
from tfreel._packing.recipe import Recipe
from tfreel._packing.report import skip_summary
from tfreel._packing.shard_task import check_strictly
from tfreel._sources.placing import LOST, MOSTLY_OUTSIDE, SPECK
from tfreel._sources.source import Source
from tfreel._text import listed, printable

DEFAULT_MAX_SKIPPED = 0.1
_ALWAYS_ALLOWED = 5  # skips, so that a handful of files is not judged by a share
_REMEDY = "Mend the source, or accept the loss with --max-skipped 1."


def check_losses(
    stats: PackStats, inputs: int, max_skipped: float | None, strict: bool, advice: str = ""
) -> None:
    share, grace = (
        (DEFAULT_MAX_SKIPPED, _ALWAYS_ALLOWED) if max_skipped is None else (max_skipped, 0)
    )
    lost = [skip for skip in stats.skipped if not skip.reason.startswith(DUPLICATE)]
    if strict:
        check_strictly(lost, stats.suspects)
    remedy = f"{advice} {_REMEDY}".lstrip()
    if lost and (len(lost) == inputs or len(lost) > max(grace, share * inputs)):
        examples = "".join(f"\n  {printable(s.source)}: {s.reason}" for s in lost[:10])
        verdict = f"which is over {share * 100:g}%. {remedy}"
        if len(lost) == inputs:
            verdict = f"so there is nothing to write. {advice}".rstrip()
        raise DataError(
            f"{len(lost):,} of {inputs:,} inputs cannot be packed ({skip_summary(lost)}), "
            f"{verdict}{examples}"
        )
    bad = {c: n for c, n in stats.changes.items() if c.startswith(LOST) or c == MOSTLY_OUTSIDE}
    dropped = sum(bad.values()) - stats.changes[MOSTLY_OUTSIDE]
    given = stats.boxes + dropped + stats.changes[CROPPED_AWAY]
    if 0 < given == stats.changes[SPECK]:
        raise DataError(
            f"Every box is smaller than a pixel, as in {stats.examples[SPECK]}. Their sizes may be "
            "fractions of the image, or they were divided by its size twice. Mend the source."
        )
    grace *= dropped < given
    if sum(bad.values()) > max(grace, share * given):
        examples = "".join(
            f"\n  {count:,} {change}, as in {stats.examples[change]}"
            for change, count in bad.items()
        )
        raise DataError(
            f"{sum(bad.values()):,} of {given:,} boxes are lost, which is over "
            f"{share * 100:g}%. Corners may be given where width and height are expected, or the "
            f"reverse. {remedy}{examples}"
        )


def check_classes(source: Source, plan: Plan, recipe: Recipe, stats: PackStats) -> None:
    """A class of which no file can be read is more than a few stray files."""
    codes = np.frombuffer(source.summary.stratum_codes, np.int32)
    planned = {code for shard in plan.shards for code in np.unique(codes[shard.indices]).tolist()}
    renamed, classes = source.classes.renamed or {}, recipe.classes
    labels = (own for own, code in source.summary.strata.items() if code in planned)
    labels = (renamed.get(own, own) for own in labels if isinstance(own, str))
    names = {classes.name_of(own) for own in labels if classes.numbers.get(own, -1) >= 0}
    if classes.names and stats.classes and (lost := sorted(names - stats.classes.keys())):
        raise DataError(
            f"No file of the class {listed(lost)} can be packed "
            f"({skip_summary(stats.skipped)}). {_REMEDY}"
        )
