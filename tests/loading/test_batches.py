import io

import numpy as np
import pytest
from PIL import Image
from support import encoded, flip_bit, picture, write_records

import tfreel
from tfreel import Loader, _native
from tfreel._dataset.dataset import reader_of
from tfreel.transforms import CenterCrop, Normalize, RandomHorizontalFlip, RandomResizedCrop, Resize

CROPS = [RandomResizedCrop((12, 16)), RandomHorizontalFlip()]


def images(data, transform, **options):
    return np.concatenate(
        [b[0] for b in Loader(data, 5, as_tuple=True, transform=transform, **options)]
    )


def unchanged(sample, rng):
    return sample


@pytest.mark.parametrize("channels_first", [False, True])
def test_the_core_and_python_give_the_same_batch(pictures_path, channels_first, tmp_path):
    data = tfreel.open(pictures_path)
    in_python = tfreel.open(
        write_records(
            tmp_path / "b.tfrecord", ({"image": encoded(s["image"], "BMP")} for s in data)
        )
    )
    plain = images(data, CROPS)
    expected = (plain / np.float32(255) - np.float32([0.5, 0.4, 0.3])) / np.float32(0.25)
    expected = expected.transpose(0, 3, 1, 2) if channels_first else expected
    normalize = Normalize([0.5, 0.4, 0.3], 0.25)
    decoder = "core" if _native.PNG_DECODER else "Python"
    for source, place in ((data, decoder), (in_python, "Python")):
        assert f"{place:8}decode image" in Loader(source, 5, transform=CROPS).explain()
    for source, steps in [(data, []), (data, [unchanged]), (in_python, [])]:
        found = images(source, [*CROPS, *steps, normalize], channels_first=channels_first)
        assert found.dtype == np.float32
        assert np.array_equal(found, expected)


def test_what_the_core_cannot_decode_goes_to_pillow(tmp_path):
    files = [
        encoded(picture(i), kind) for i, kind in enumerate(["PNG", "BMP", "WEBP", "GIF", "JPEG"])
    ]
    files += [encoded(picture(7, channels=channels)) for channels in (1, 4)]
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", ({"image": f} for f in files)))
    expected = [np.array(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
    assert np.array_equal(images(data, None), expected)


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("side", [4, 81])
def test_raw_pixels_are_exact_wherever_they_lie_in_the_record(tmp_path, side, preload):
    pixels = np.random.default_rng(0).integers(0, 256, (40, side, side, 3), np.uint8)
    records = [
        {"a": "x" * (i % 3), "image": p, "label": i, "z": "y" * (i // 9)}
        for i, p in enumerate(pixels)
    ]
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", records), preload=preload)
    for batch in Loader(data, 16, shuffle=True):
        assert np.array_equal(batch["image"], pixels[batch["label"]])
        assert batch["z"] == ["y" * (i // 9) for i in batch["label"]]
    assert np.array_equal(images(data, None, channels_first=True), pixels.transpose(0, 3, 1, 2))
    flip_bit(
        tmp_path / "a.tfrecord", reader_of(data).shards.place(30).offset + 3 * side**2 // 2 + 30
    )
    with pytest.raises(tfreel.CorruptRecordError, match="record 30"):
        images(tfreel.open(tmp_path / "a.tfrecord", preload=preload), None)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_deep_pixels_keep_their_type(tmp_path, dtype):
    pixels = (picture(0).astype(np.uint16) * 200).astype(dtype)
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", [{"image": pixels}]))
    found = images(data, [CenterCrop((10, 12))])
    assert found.dtype == dtype
    assert np.array_equal(found[0], pixels[7:17, 10:22])


def test_fine_stripes_are_antialiased(tmp_path):
    stripes = np.tile(np.uint8([0, 255]), (300, 200))[..., None]
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", [{"image": encoded(stripes)}]))
    expected = np.array(
        Image.fromarray(stripes[..., 0]).resize((57, 43), Image.Resampling.BILINEAR)
    )
    assert np.abs(images(data, [Resize((43, 57))])[0, ..., 0].astype(int) - expected).max() <= 2


@pytest.mark.parametrize("size", [(40, 40), (4, 40), 40])
def test_shrinking_and_enlarging_again_blurs(pictures, size):
    small, large = Resize((4, 4)), Resize(size)
    images, _ = next(iter(Loader(pictures, 1, as_tuple=True, transform=[small, large])))
    assert np.array_equal(images[0], large(small(pictures[0]["image"])))


def test_unequal_sizes_say_what_to_add(pictures):
    with pytest.raises(
        tfreel.UsageError, match=r"\(30, 50, 3\) in .*record 0.*Resize\(\(224, 224\)\)"
    ):
        list(Loader(pictures, 4))
    assert [b["image"].shape[1] for b in Loader(pictures, 1)] == list(range(30, 53))


def test_fields_of_every_kind(tmp_path):
    records = [
        {
            "name": "a",
            "tags": [1, 2],
            "score": 0.5,
            "vector": [1.0, 2.0],
            "rare": 4,
            "blob": b"\xff",
        },
        {"name": "bb", "tags": [3], "score": 1.5, "vector": [3.0, 4.0], "blob": b"\xfe\x00"},
    ]
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", records))
    (batch,) = Loader(data, 2)
    assert (batch["name"], batch["rare"], batch["blob"]) == (
        ["a", "bb"],
        [4, None],
        [b"\xff", b"\xfe\x00"],
    )
    assert [tags.tolist() for tags in batch["tags"]] == [[1, 2], [3]]
    assert (batch["score"].dtype, batch["vector"].tolist()) == (np.float32, [[1, 2], [3, 4]])
    with pytest.raises(tfreel.UsageError, match="Did you mean 'score'"):
        Loader(data, 2, fields=["scor"])


def test_augmentation_depends_on_position_and_not_on_threads(pictures):
    def noisy(sample, rng):
        return sample | {"noise": rng.random()}

    def epoch(threads):
        batches = list(Loader(pictures[[0] * 12], 4, transform=[*CROPS, noisy], threads=threads))
        return [
            (image.tobytes(), n)
            for b in batches
            for image, n in zip(b["image"], b["noise"], strict=True)
        ]

    assert epoch(1) == epoch(4)
    assert [len(set(values)) for values in zip(*epoch(2), strict=True)] == [12, 12]


def test_maps_and_functions_can_make_fields(pictures):
    doubled = pictures.map(lambda sample: sample | {"twice": 2 * sample["label"]})
    _, twice = next(
        iter(Loader(doubled, 3, fields=["image", "twice"], as_tuple=True, transform=CROPS))
    )
    assert twice.tolist() == [0, 2, 4]


def test_batches_belong_to_the_caller(pictures):
    loader = Loader(pictures, 2, shuffle=True, transform=CROPS, as_tuple=True)
    # Only a view is kept, which must hold on to the memory as well.
    kept = [(images[1:], images[1:].copy()) for _ in range(3) for images, _ in loader]
    assert all(view.flags.writeable and np.array_equal(view, copy) for view, copy in kept)


def test_memory_is_reused_once_the_caller_lets_go(pictures):
    loader = Loader(pictures, 1, transform=CROPS, as_tuple=True, prefetch=1)
    assert len({images.ctypes.data for images, _ in loader}) <= 5


def test_a_failing_transform_names_its_record_and_leaves_the_loader_usable(pictures):
    def fussy(sample, rng):
        if sample["filename"] == "13.x":
            raise KeyError("no")
        return sample

    loader = Loader(pictures, 4, transform=[*CROPS, fussy], as_tuple=True)
    offset = reader_of(pictures).shards.place(13).offset
    where = rf"pictures\.tfrecord, record 13, offset {offset} \(13\.x\)"
    with pytest.raises(tfreel.Error, match=where) as caught:
        list(loader)
    assert isinstance(caught.value.__cause__, KeyError)
    assert loader.batch(0, 0)[1].tolist() == [0, 1, 2, 0]


def damage(path, records):
    data = tfreel.open(path)
    for offset in [reader_of(data).shards.payload(record)[1].offset for record in records]:
        flip_bit(path, offset + 60)


def test_skipping_keeps_the_step_count_on_every_rank(pictures_path, caplog):
    damage(pictures_path, [0, 9])
    data = tfreel.open(pictures_path)
    with pytest.raises(tfreel.CorruptRecordError):
        list(Loader(data, 4, transform=CROPS))

    def epoch(rank):
        loader = Loader(data, 4, transform=CROPS, on_error="skip", rank=rank, world_size=2)
        batches = list(loader)
        assert (len(batches), len(loader.skipped) > 0) == (3, True)
        return [
            (n, bool(v)) for b in batches for n, v in zip(b["filename"], b["_valid"], strict=True)
        ]

    rows = epoch(0) + epoch(1)
    assert {name for name, is_valid in rows if is_valid} == {f"{i}.x" for i in range(23)} - {
        "0.x",
        "9.x",
    }
    assert (len(rows), rows) == (23, epoch(0) + epoch(1))
    assert "record 9" in caplog.text
    streamed = Loader(tfreel.stream(pictures_path), 4, transform=CROPS, on_error="skip")
    assert sum(len(batch["label"]) for batch in streamed) == 21


def test_skipping_is_capped(pictures_path):
    damage(pictures_path, range(1, 14))
    with pytest.raises(tfreel.DataError, match="too many to skip"):
        list(Loader(tfreel.open(pictures_path), 4, transform=CROPS, on_error="skip"))


def test_a_cut_jpeg_is_never_painted_over(tmp_path):
    whole = encoded(picture(0, 64, 64), "JPEG")
    records = [{"image": whole}, {"image": whole[:-150] + b"\xff\xd9", "filename": "cut.jpg"}]
    with pytest.raises(tfreel.DataError, match=r"record 1.*cut\.jpg.*damaged JPEG"):
        list(Loader(tfreel.open(write_records(tmp_path / "a.tfrecord", records)), 2))
