"""The kernels give the CPU's batches, byte for byte."""

import numpy as np
import pytest
from loading.test_objects import PAIRS, RECIPES
from loading.test_spatial import scene
from loading.test_steps import COLOUR, CROPS, GEOMETRY, POLICIES, STEPS, name
from painted import painted_scenes
from support import encoded, picture, write_records

import tfreel
from tfreel import _native
from tfreel import transforms as T
from tfreel._executors.cuda import builder


def indexed(folder, files):
    path = write_records(
        folder / "a.tfrecord", ({"image": f, "label": i % 5} for i, f in enumerate(files))
    )
    tfreel.index(path)
    return tfreel.open(path)


def detailed(seed, height, width, channels=3):
    noise = np.random.default_rng(seed).integers(0, 60, (height, width, channels), np.uint8)
    return picture(seed, height, width, channels) // 4 * 3 + noise


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    options = [
        *({"subsampling": sampling, "quality": 90} for sampling in range(3)),
        *({"subsampling": 2 - i, "restart_marker_blocks": n} for i, n in enumerate((1, 7, 33))),
        {"optimize": True, "quality": 100},
    ]
    files = [
        encoded(detailed(i, 301 + 9 * i, 420 - 13 * i), "JPEG", **o) for i, o in enumerate(options)
    ]
    files.append(encoded(detailed(9, 333, 257, 1), "JPEG", quality=95))
    return indexed(tmp_path_factory.mktemp("jpegs"), files)


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomResizedCrop(96), T.RandomHorizontalFlip()],
        [T.RandomCrop((250, 255), padding=40)],
        *([T.Resize((side, side))] for side in (60, 30, 14)),  # at a half, a quarter and an eighth
        [T.RandomResizedCrop(9, interpolation="bicubic")],
        [T.Views([[T.RandomResizedCrop(20)], [T.RandomCrop(1)]])],
    ],
)
def test_every_sampling_and_scale(gpu, jpegs, steps):
    gpu.check(jpegs[list(range(8)) * 3], steps, 8)
    assert (gpu.decoded, gpu.redone) == (24, 0)


@pytest.mark.parametrize("side", [224, 40, 12])
def test_every_real_jpeg(gpu, real_data, tmp_path, side):
    paths = (path for path in sorted(real_data.rglob("*")) if path.is_file())
    files = [data for path in paths if (data := path.read_bytes())[:2] == b"\xff\xd8"]
    data = indexed(tmp_path, files)
    found, expected = gpu.check(data, [T.RandomResizedCrop(side)], 32, on_error="skip", seed=side)
    assert found.skipped == expected.skipped
    assert gpu.decoded >= 0.9 * sum(bool(_native.check_image(file)[4]) for file in files) > 350
    assert gpu.redone == 0


@pytest.mark.parametrize("step", STEPS, ids=name)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_step_on_raw_images(gpu, tmp_path, step, channels):
    images = [np.random.default_rng(i).integers(0, 256, (21, 35, channels), "u1") for i in range(3)]
    path = write_records(tmp_path / "a.tfrecord", ({"image": i.tobytes()} for i in images))
    data = tfreel.open(path, schema={"image": tfreel.Image(images[0].shape)})
    gpu.check(data[[0, 1, 2] * 8], [step])
    assert gpu.redone == 0


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_whole_recipes(gpu, jpegs, dtype, channels_first):
    mixing = [T.RandomChoice([T.MixUp(0.8), T.CutMix()]), T.RandomApply([T.MixUp()])]
    late = [
        T.Normalize(dtype=dtype),
        T.RandomErasing(value="random"),
        T.RandomErasing(value=(1, 2, 3)),
    ]
    for steps in (
        [*CROPS, *POLICIES, *late, *mixing],
        [*CROPS, *COLOUR, *GEOMETRY[::-1], T.Grayscale(), T.Grayscale(3), *mixing],
        [T.Resize(99), T.Views([[*CROPS, *COLOUR[:4]], [T.RandomCrop(9), T.Grayscale(3)]]), *late],
    ):
        gpu.check(jpegs[list(range(8)) * 3], steps, 5, channels_first=channels_first)
    assert gpu.redone == 0


def test_bfloat16(gpu, jpegs, monkeypatch):
    monkeypatch.setattr("tfreel._loading.loader.as_bfloat16", lambda bits: bits.view("u2"))
    steps = [*CROPS, T.Normalize(dtype="bfloat16"), T.RandomErasing(value="random"), T.MixUp()]
    gpu.check(jpegs, steps, 3)


def test_what_the_kernels_cannot_decode_joins_the_batch(gpu, tmp_path):
    from PIL import Image

    large = detailed(0, 400, 500)
    Image.fromarray(large).convert("CMYK").save(tmp_path / "cmyk.jpg")
    files = [
        encoded(large, "JPEG", quality=90),
        encoded(large, "JPEG", progressive=True),
        (tmp_path / "cmyk.jpg").read_bytes(),
        *(encoded(pixels, kind) for kind in ("PNG", "WEBP") for pixels in (large, picture(1))),
    ]
    steps = [T.RandomResizedCrop(40, (0.6, 1)), T.RandAugment(), T.Normalize(), T.MixUp()]
    gpu.check(indexed(tmp_path, files), steps)
    assert (gpu.decoded, gpu.redone) == (1, 0)


def test_jpegs_without_seek_points_work_and_the_remedy_is_named(gpu, tmp_path):
    records = ({"image": encoded(detailed(i, 300, 400), "JPEG")} for i in range(3))
    loader, _ = gpu.check(tfreel.open(write_records(tmp_path / "a.tfrecord", records)), CROPS)
    assert gpu.decoded == 0
    assert "`tfreel index`" in loader.explain() or not _native.JPEG_DECODER


def test_boxes_masks_and_text_come_along(gpu, tmp_path):
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", [scene()] * 5 + [scene(0)]))
    fields = [
        "image",
        "mask",
        "boxes",
        "box_labels",
        "image/object/class/text",
        "image/object/mask",
    ]
    gpu.check(data, [*CROPS, T.RandomRotation(20), T.Normalize()], fields=fields)
    gpu.check(data, [T.Letterbox(50), T.PadBoxes(3)], 4, as_tuple=True, last="pad")
    assert gpu.redone == 0


def test_a_stream_and_images_of_changing_size(gpu, pictures, pictures_path):
    gpu.check(tfreel.stream(pictures_path), CROPS, 5)
    gpu.check(pictures[:4], [T.Resize(20)], 1)
    with pytest.raises(tfreel.UsageError, match="differ in size"):
        list(gpu.loader(pictures, 4))


@pytest.mark.parametrize("limit", [1 << 20, 150_000, 20_000])
def test_a_small_work_space_changes_only_the_number_of_waves(gpu, jpegs, monkeypatch, limit):
    monkeypatch.setattr(builder, "WORK_SPACE", limit)
    gpu.check(
        jpegs[list(range(8)) * 2], [T.RandomResizedCrop(64), *POLICIES, T.Normalize(), T.MixUp()]
    )
    assert gpu.redone == 0


def test_a_state_saved_on_one_resumes_on_the_other(gpu, jpegs):
    options = {"shuffle": True, "transform": [*CROPS, T.RandAugment()], "fields": ["image"]}
    loaders = gpu.loader(jpegs, 2, **options), tfreel.Loader(jpegs, 2, **options)
    for saver, resumer in (loaders, loaders[::-1]):
        batches = iter(saver)
        next(batches)
        resumer.load_state_dict(saver.state_dict())
        np.testing.assert_equal(*(list(map(gpu.on_host, rest)) for rest in (resumer, batches)))


def test_two_loaders_at_once_and_batches_that_are_kept(gpu, jpegs):
    data = jpegs[list(range(8)) * 4]
    options = [{"transform": [T.RandomResizedCrop(side), T.ColorJitter(0.4)]} for side in (30, 41)]
    kept = list(zip(*(gpu.loader(data, 3, threads=3, **o) for o in options), strict=True))
    expected = list(zip(*(tfreel.Loader(data, 3, **o) for o in options), strict=True))
    np.testing.assert_equal([tuple(map(gpu.on_host, pair)) for pair in kept], expected)


@pytest.mark.parametrize("recipe", RECIPES)
def test_detection_recipes(gpu, tmp_path, recipe):
    tfreel.pack(painted_scenes(6, 300, 340), tmp_path / "scenes", encode="jpeg", quality=100)
    data = tfreel.open(tmp_path / "scenes", schema=PAIRS)
    padding = {"pad_to_multiple": 16, "channels_first": True} if recipe == "detr" else {}
    gpu.check(data, RECIPES[recipe], 3, **padding)
    assert gpu.decoded >= 6
    assert not gpu.redone


@pytest.mark.parametrize("fill", [0, 114])
@pytest.mark.parametrize("channels_first", [False, True])
def test_zooms_and_late_flips_which_have_loops_of_their_own_on_the_cpu(
    gpu, pictures, fill, channels_first
):
    zoom = T.RandomAffine(0, (0.7, 0.7), (0.2, 2.5), interpolation="bilinear", fill=fill)
    steps = [T.Resize((45, 83)), zoom, T.ColorJitter(0.4, 0.4, 0.7, 0.5), T.RandomHorizontalFlip()]
    gpu.check(pictures, steps, channels_first=channels_first)
