"""How large a record's pictures are beside its first."""

from collections.abc import Iterable
from fractions import Fraction

Size = tuple[int, int]
Scale = tuple[float, float]
_NEARLY_ONE = 0.02


def simple_scale(size: Size, frame: Size, most_parts: int = 4) -> Scale | None:
    """Returns a ratio such as 4, 1/2 or 3/2 that fits both sides, but for rounding."""
    large, small = (size, frame) if max(size) >= max(frame) else (frame, size)
    if not min(small):
        return None
    ratio = Fraction(max(large), max(small)).limit_denominator(most_parts)
    if any(abs(big - ratio * own) >= ratio for big, own in zip(large, small, strict=True)):
        return None
    return (float(ratio if large is size else 1 / ratio),) * 2


def common_scale(pairs: Iterable[tuple[Size, Size]], *, is_mask: bool) -> Scale | None:
    """Takes a picture's size and the first picture's in several records.

    Returns None if they keep to no one ratio.
    """
    scales = set()
    for size, frame in pairs:
        exact = size[0] / frame[0], size[1] / frame[1]
        is_a_slip = is_mask or all(abs(part - 1) < _NEARLY_ONE for part in exact)
        scales.add(
            simple_scale(size, frame, 1 if is_mask else 4) or ((1, 1) if is_a_slip else exact)
        )
    return None if len(scales) > 1 else next(iter(scales), (1, 1))
