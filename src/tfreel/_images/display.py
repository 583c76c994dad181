"""Turns pictures of any type into bytes to look at, by the range that their data really uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.pixels import (
    Pixels,
    has_transparency,
    is_spoilt_by_white,
    on_white,
    with_channels,
)

Bands = tuple[int, ...]  # counted from 1, as GDAL counts them
_CLIPPED = 0.5  # percent of the values at each end, so that a few hot pixels do not darken the rest
_SAMPLED_SIDE = 64
_RAMP = np.array([(46, 16, 92), (44, 92, 148), (32, 156, 138), (122, 206, 84), (250, 232, 64)])
_MISSING = 24  # a grey that the ramp does not have


def checked_bands(bands: Any) -> Bands:
    """Reads `4,3,2`, or a list of such numbers."""
    parts = (
        bands.replace(",", " ").split()
        if isinstance(bands, str)
        else np.ravel(bands or ()).tolist()
    )
    if len(parts) not in (0, 1, 3) or not all(str(n).isdecimal() and int(n) > 0 for n in parts):
        raise UsageError(
            f"bands is one number or three, counted from 1, as in 4,3,2; not {bands!r}."
        )
    return tuple(map(int, parts))


def _thinned(pixels: Pixels) -> Pixels:
    step = max(pixels.shape[:2]) // _SAMPLED_SIDE + 1
    own = np.atleast_3d(pixels)[::step, ::step]
    return own.reshape(-1, own.shape[2]).astype(np.float32)


def _in_colour(shares: Pixels) -> Pixels:
    stops = np.linspace(0, 1, len(_RAMP))
    return np.stack([np.interp(shares, stops, part) for part in _RAMP.T], axis=2)


def _on_a_wheel(flow: Pixels) -> Pixels:
    """A vector's direction is its hue, and its length how far that is from white."""
    angle, length = np.arctan2(flow[..., 1:], flow[..., :1]), np.hypot(flow[..., :1], flow[..., 1:])
    hue = (0.5 + np.cos(angle - np.array([0, 2, 4]) * np.pi / 3)).clip(0, 1)
    return 255 * (1 - length.clip(0, 1) * (1 - hue))


class Display(NamedTuple):
    """How the pictures of one field are shown."""

    bands: Bands = ()
    low: Any = None  # for each band that is shown; None shows bytes as they are
    high: Any = None
    is_dense: bool = False
    missing: float = np.nan

    @classmethod
    def of(
        cls, pictures: Sequence[Pixels], bands: Bands = (), *, missing: float | None = None
    ) -> "Display":
        """`pictures` are a sample. A dense field says which value stands for a `missing` one."""
        first = np.atleast_3d(pictures[0])
        channels, is_dense = first.shape[2], missing is not None
        bands = () if is_dense or channels == 1 else bands
        if bands and max(bands) > channels:
            raise UsageError(f"There is no band {max(bands)}: these images have {channels}.")
        if first.dtype == np.uint8 and channels <= 4 and not is_dense:
            has_a_band = channels == 4 and any(
                has_transparency(p)
                and is_spoilt_by_white(p, may_be_a_band=True)
                and np.ptp(p[..., :3])
                for p in pictures
            )
            return cls(bands or (1, 2, 3) * has_a_band)
        is_flow = is_dense and channels == 2
        bands = bands or ((1, 2) if is_flow else (1, 2, 3) if channels > 2 else (1,))
        values = np.concatenate(
            [
                _thinned(p)[:, np.subtract(bands, 1)]
                for p in pictures
                if np.atleast_3d(p).shape[2] == channels
            ]
        )
        values = np.hypot(*values.T)[:, None] if is_flow else values
        # Colours share one range, which keeps their balance. Bands have their own.
        columns = values.T if channels > 3 else [values.ravel()]
        known = [own[np.isfinite(own) & (own != missing)] for own in columns]
        ranges: Any = np.array(
            [
                np.percentile(own, [_CLIPPED, 100 - _CLIPPED]) if len(own) else (0, 1)
                for own in known
            ]
        )
        low, high = ranges.T
        is_flat = high <= low
        low, high = (
            np.where(is_flat, np.minimum(low, 0), low),
            np.where(is_flat, np.maximum(high, 1), high),
        )
        if first.dtype.kind == "f" and not is_dense and low.min() >= 0 and 0.5 < high.max() <= 1:
            low, high = np.zeros(1), np.ones(1)
        return cls(
            bands, low * (not is_flow), high, is_dense, np.nan if missing is None else missing
        )

    def show(self, pixels: Pixels) -> Pixels:
        """Returns uint8 RGB."""
        pixels = np.atleast_3d(pixels)
        pixels = pixels[..., np.minimum(self.bands, pixels.shape[2]) - 1] if self.bands else pixels
        if self.low is None:
            return with_channels(on_white(pixels) if has_transparency(pixels) else pixels, 3)
        is_known = np.isfinite(pixels).all(axis=2, keepdims=True)
        shares = (np.where(is_known, pixels, 0) - self.low) / (self.high - self.low)
        if self.is_dense and pixels.shape[2] == 2:
            shown = _on_a_wheel(shares)
        else:
            is_known &= (pixels != self.missing).any(axis=2, keepdims=True)
            is_ramp = self.is_dense and pixels.shape[2] == 1
            shown = _in_colour(shares[..., 0]) if is_ramp else 255 * shares.clip(0, 1)
        return with_channels(np.where(is_known, np.rint(shown), _MISSING).astype(np.uint8), 3)


def comparable(pixels: Pixels) -> Pixels:
    """Returns uint8 RGB in which every band counts, on a scale that a copy of it would share."""
    pixels = np.atleast_3d(pixels)
    if pixels.dtype == np.uint8 and pixels.shape[2] <= 4:
        return Display.of([pixels]).show(pixels)
    values = pixels.astype(np.float32)
    is_known = np.isfinite(values)
    above = values[is_known & (values > values[is_known].min(initial=np.inf))]
    # A value far below all others marks holes, whose outline would hide what the picture shows.
    if len(above) and 0 < 4 * np.ptp(above) < above.min() - values[is_known].min():
        is_known &= values >= above.min()
    values[~is_known] = above.mean() if len(above) else 0
    if values.shape[2] > 3:
        values = np.stack([part.mean(axis=2) for part in np.array_split(values, 3, axis=2)], 2)
    values = values.mean(axis=2, keepdims=True) if values.shape[2] == 2 else values
    reach = 2 ** np.ceil(np.log2(max(float(np.abs(values).max()), 1e-30)))
    return Display((), -reach if values.min() < 0 else 0, reach).show(values)
