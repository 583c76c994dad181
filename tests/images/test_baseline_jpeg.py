import io

import numpy as np
import pytest
from PIL import Image
from support import class_folders, encoded, flip_bit, picture

import tfreel
from tfreel import _native
from tfreel._images.geometry import render
from tfreel._images.probe import format_of
from tfreel._images.steps import Step, draw_ops
from tfreel._native import Decoded, StepKind
from tfreel.transforms import RandomResizedCrop, Resize


def draw(data, plan, seek_points=b"", reduced=False):
    out = np.empty(plan.shape_after(3, _native.Element.UINT8), np.uint8)
    outcome, _, has_sought = _native.decode_image(
        data, 3, _native.Element.UINT8, plan, out, reduced, seek_points
    )
    return out if outcome == Decoded.OK else None, has_sought


def crops(height, width, rng, count):
    """Some anywhere, and some so nearly whole, or so padded, that they touch the edges."""
    for i in range(count):
        size = [int(rng.integers(1, side + 1)) for side in (height, width)]
        size = [[1, size[1]], [size[0], 1], size, size][i % 4]
        padding = max(height, width) // 3 * (i % 2)
        yield draw_ops([Step(StepKind.RANDOM_CROP, *size, (*[padding] * 4, 0))], height, width, i)


def count_exact_seeks(data, count):
    _, height, width, *_ = _native.probe_image(data)
    whole, _ = draw(data, draw_ops([], height, width))
    assert whole is None or np.array_equal(whole, Image.open(io.BytesIO(data)).convert("RGB"))
    seek_points, seeks = _native.check_image(data)[4], 0
    assert len(seek_points) + 16 < 0.05 * len(data) or not seek_points
    for plan in crops(
        height, width, np.random.default_rng(len(data)), count if whole is not None else 0
    ):
        expected = render(whole, plan)
        region, has_sought = draw(data, plan, seek_points)
        assert np.array_equal(region, expected)
        assert np.array_equal(draw(data, plan)[0], expected)
        seeks += has_sought
    return seeks


def textured(height, width):
    noise = np.random.default_rng(0).integers(-40, 40, (height, width, 3))
    return (picture(1, height, width) + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("size", [(200, 259), (131, 257), (97, 300)])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("optimize", [False, True])
def test_a_region_equals_a_whole_decode(size, subsampling, optimize):
    data = encoded(textured(*size), "JPEG", quality=92, subsampling=subsampling, optimize=optimize)
    assert count_exact_seeks(data, 60) > 30


def test_every_real_jpeg(real_data):
    files = [
        data
        for path in real_data.rglob("*")
        if path.is_file() and format_of(data := path.read_bytes()) == "jpeg"
    ]
    assert len(files) > 450
    assert sum(count_exact_seeks(data, 12) > 0 for data in files) > 0.8 * len(files)


@pytest.mark.parametrize("interval", [1, 3, 17, 33, 50, 66, 5000])  # a row has 17 or 33 MCUs
@pytest.mark.parametrize("subsampling", [0, 2])
def test_a_region_crosses_restart_markers(interval, subsampling):
    options = {"subsampling": subsampling, "restart_marker_blocks": interval, "optimize": True}
    assert count_exact_seeks(encoded(textured(200, 259), "JPEG", quality=92, **options), 60) > 30


@pytest.mark.parametrize(
    "stands_for_the_marker",
    [b"", b"\xff\xd4", b"\xff\x00\xd3", b"\xff\xd3\xff\xd4", b"\x12\x34\x56\xff\xd3"],
)
def test_a_wrong_restart_marker_is_not_taken_for_sound(stands_for_the_marker):
    data = encoded(textured(200, 200), "JPEG", restart_marker_blocks=3)
    outcome, *_, seek_points = _native.check_image(
        data.replace(b"\xff\xd3", stands_for_the_marker, 1)
    )
    assert (outcome == Decoded.OK, seek_points) == (False, b"")


@pytest.fixture(params=[0, 1, 2], ids=["portable", "vectors", "widest"])
def every_path(request):
    _native.limit_instructions(request.param)
    yield
    _native.limit_instructions(2)


@pytest.mark.parametrize("by", [1, 2, 4, 8])
@pytest.mark.parametrize("form", [0, 1, 2, "grey"])
def test_every_scale_has_libjpegs_pixels(every_path, by, form):
    pixels = textured(328, 456)
    grey = form == "grey"
    data = encoded(pixels[..., 0] if grey else pixels, "JPEG", subsampling=0 if grey else form)
    theirs = Image.open(io.BytesIO(data))
    theirs.draft(None, (456 // by, 328 // by))
    assert theirs.size == (456 // by, 328 // by)
    size = 328 // by // 3, 456 // by // 3  # so the decoder, which keeps twice this, reduces by `by`
    plan = draw_ops([Resize(size)._step()], 328, 456)
    expected = Resize(size)(np.array(theirs.convert("RGB")))
    for seek_points in (b"", _native.check_image(data)[4]):
        ours, has_sought = draw(data, plan, seek_points, reduced=True)
        assert np.array_equal(ours, expected)
        assert has_sought == bool(seek_points)


def test_a_progressive_file_has_no_seek_points():
    assert _native.check_image(encoded(textured(200, 200), "JPEG", progressive=True))[4] == b""


def test_reduced_decoding_is_close_and_only_for_large_images():
    data = encoded(textured(1200, 1600), "JPEG", quality=90)
    exact = np.array(Image.open(io.BytesIO(data)).resize((100, 100), Image.Resampling.BILINEAR))
    reduced, _ = draw(data, draw_ops([Resize((100, 100))._step()], 1200, 1600), reduced=True)
    assert 0 < np.abs(reduced.astype(int) - exact).mean() < 1
    nearly = draw_ops([Resize((301, 301))._step()], 1200, 1600)
    assert np.array_equal(draw(data, nearly, reduced=True)[0], draw(data, nearly)[0])
    for seed in range(10):
        plan = draw_ops([RandomResizedCrop(24)._step()], 1200, 1600, seed)
        region, has_sought = draw(data, plan, _native.check_image(data)[4], reduced=True)
        assert has_sought
        assert np.array_equal(region, draw(data, plan, reduced=True)[0])


def epoch_and_seeks(path):
    crop = RandomResizedCrop(48, scale=(0.1, 0.5))
    loader = tfreel.Loader(tfreel.open(path), 6, as_tuple=True, transform=[crop])
    images, _ = next(iter(loader))
    return images.tobytes(), loader.stats()["seeks"]


def test_seek_points_change_only_the_speed(tmp_path, monkeypatch, cache):
    source = class_folders(tmp_path / "in", extension="jpg", height=300, width=400)
    tfreel.pack(source, tmp_path / "out")
    expected, seeks = epoch_and_seeks(tmp_path / "out")
    assert seeks == 6
    sidecar = tmp_path / "out/.tfreel/train-00000.tfrecord.checkpoints"
    sound = sidecar.read_bytes()
    for offset in (0, 40, len(sound) // 2, len(sound) - 20, len(sound) - 1):
        flip_bit(sidecar, offset)
        pixels, seeks = epoch_and_seeks(tmp_path / "out")
        assert (pixels, seeks < 6) == (expected, True)
        sidecar.write_bytes(sound)
    sidecar.write_bytes(sound[:-9])
    assert epoch_and_seeks(tmp_path / "out") == (expected, 0)

    foreign = tmp_path / "foreign.tfrecord"
    foreign.write_bytes((tmp_path / "out/train-00000.tfrecord").read_bytes())
    assert epoch_and_seeks(foreign) == (expected, 0)
    assert epoch_and_seeks(foreign) == (expected, 6)
    (noted,) = (cache / "noted").iterdir()
    flip_bit(noted, 20)
    assert epoch_and_seeks(foreign) == (expected, 5)
    assert epoch_and_seeks(foreign) == (expected, 6)
    noted.unlink()
    tfreel.index(foreign)
    assert epoch_and_seeks(foreign) == (expected, 6)
    tfreel.pack(source, tmp_path / "one.tfrecord")
    assert epoch_and_seeks(tmp_path / "one.tfrecord") == (expected, 6)
