import io

import numpy as np
import pytest
from PIL import Image
from support import encoded, flip_bit, picture, write_records

import tfreel
from tfreel._images.similar import look_the_same


def copy_of(image, scale, quality):
    size = round(image.width * scale), round(image.height * scale)
    file = io.BytesIO()
    image.convert("RGB").resize(size, Image.Resampling.BICUBIC).save(file, "JPEG", quality=quality)
    return file.getvalue()


def record(name, pixels, label=0):
    image = pixels if isinstance(pixels, bytes) else encoded(pixels)
    return {"image": image, "label": label, "filename": name}


@pytest.fixture(scope="module")
def spoiled(tmp_path_factory):
    root = tmp_path_factory.mktemp("spoiled")
    images = [picture(seed, 96, 128) for seed in range(20)]
    train = [record(f"{n}.png", image) for n, image in enumerate(images)]
    train += [
        record("<i>same.png", images[0]),
        record("relabelled.png", images[1], 1),
        record("blank.png", np.full((96, 128, 3), 9, np.uint8)),
        record("strip.png", picture(50, 12, 400)),
    ]
    write_records(root / "train.tfrecord", train)
    leaked = record("leaked.jpg", copy_of(Image.fromarray(images[2]), 0.6, 80))
    write_records(root / "val.tfrecord", [leaked, record("own.png", picture(51, 96, 128))])
    return root


def test_each_planted_fault_is_found_and_nothing_else(spoiled):
    for source in (spoiled, tfreel.open(spoiled, "all")):
        result = tfreel.audit(source)
        assert [([m.name for m in group.members], *group[1:]) for group in result.duplicates] == [
            (["0.png", "<i>same.png"], True, False, False),
            (["1.png", "relabelled.png"], True, False, True),
            (["2.png", "leaked.jpg"], False, True, False),
        ]
    assert (result.ok, result.leaks, result.conflicts) == (False, 1, 1)
    assert [member.name for member in result.blank + result.odd_sizes] == ["blank.png", "strip.png"]
    assert result.warnings[0].startswith("train is imbalanced: 23 of 0, but 1 of 1.")
    assert result.warnings[1:] == ["val has no records of 1."]
    assert tfreel.audit(spoiled, "val").ok


def test_the_mean_and_deviation_are_those_of_all_pixels(spoiled):
    pixels = np.concatenate([s["image"].reshape(-1, 3) for s in tfreel.open(spoiled, "all")]) / 255
    result = tfreel.audit(spoiled)
    np.testing.assert_allclose(
        [result.mean, result.std], [pixels.mean(0), pixels.std(0)], atol=1e-4
    )
    assert result.normalize == f"Normalize(mean={result.mean}, std={result.std})"


def test_the_page_holds_its_pictures_and_no_markup_from_names(spoiled, tmp_path):
    tfreel.audit(spoiled).save(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text("utf-8")
    assert page.count("<img") == page.count('src="data:image/jpeg') == 8
    assert "&lt;i&gt;same.png" in page
    assert "<i>" not in page


def test_unreadable_records_are_named_and_match_nothing(tmp_path):
    images = [b"\xff\xd8\xff", b"\xff\xd8\xff", picture(1), picture(2), picture(3)]
    path = write_records(tmp_path / "a.tfrecord", [record("a", image) for image in images])
    flip_bit(path, -10)
    result = tfreel.audit(path)
    assert (len(result.unreadable), result.duplicates, result.blank) == (3, [], [])


def test_pictures_that_differ_in_one_patch_are_not_copies():
    shirt = np.zeros((28, 28, 1), np.uint8)
    shirt[2:26, 6:22] = 220
    printed = shirt.copy()
    printed[8:13, 11:16] -= 40
    assert look_the_same(shirt, shirt + 2)
    assert not look_the_same(shirt, printed)


def test_copies_planted_among_photographs_are_found(real_data, tmp_path):
    files = sorted((real_data / "photos").iterdir())
    changes = [(0.5, 75), (1, 40), (0.75, 60), (0.33, 85), (1.25, 90)]
    records = [record(file.name, file.read_bytes()) for file in files]
    for n, file in enumerate(files[::4]):
        with Image.open(file) as image:
            records.append(record(file.name, copy_of(image, *changes[n % len(changes)])))
    groups = tfreel.audit(write_records(tmp_path / "a.tfrecord", records)).duplicates
    names = [{member.name for member in group.members} for group in groups]
    found, others = sum(len(n) == 1 for n in names), sum(len(n) for n in names if len(n) > 1)
    print(f"found {found} of {len(files[::4])}; flagged {others} others")
    assert found >= 0.95 * len(files[::4])
    assert others < 0.01 * (len(files) - len(files[::4]))


def test_a_record_without_an_image_is_passed_over(tmp_path):
    records = [{"image": encoded(picture(n)), "label": 0} for n in range(3)]
    whole = tfreel.audit(write_records(tmp_path / "whole.tfrecord", records))
    gapped = tfreel.audit(write_records(tmp_path / "gapped.tfrecord", [*records, {"label": 0}]))
    assert (gapped.records, gapped.mean, gapped.std) == (4, whole.mean, whole.std)
