"""The detectors of layouts, from tables of names. No file is written or read."""

import itertools
import re

import pytest

from tfreel._sources.detect.class_folders import class_patterns, inner_class_pattern
from tfreel._sources.detect.pairs import TwoReadings, find_fields


def expanded(*forms):
    """`<a|b>` stands for each of those, and `#` for a number."""
    for form in forms:
        parts = re.split(r"<(.*?)>", form)
        choices = [part.split("|") if n % 2 else [part] for n, part in enumerate(parts)]
        for words in itertools.product(*choices):
            path = "".join(words)
            yield from dict.fromkeys(path.replace("#", str(n)) for n in range(11, 19))


@pytest.mark.parametrize(
    ("folders", "patterns"),
    [
        ([""], ["*"]),
        (["<cat|dog>"], ["{label}/*"]),
        (["all/<cat|dog>", "all/cat/old"], ["all/{label}/**/*"]),
        (["<bus|train>"], ["{label}/*"]),
        (["<train|val>/<cat|dog>"], ["{split}/{label}/*"]),
        (["<train|holdout>/<cat|dog>"], ["{split}/{label}/*"]),
        (["train/<cat|dog>", "test"], ["{split}/{label}/*", "{split}/*"]),
        (["train/<a|b>", "test/images"], ["{split=train}/{label}/*", "{split}/images/*"]),
        (["pets_<train|test>/<cat|dog>"], ["pets_{split}/{label}/*"]),
        (["<cat|dog>/<train|test>"], ["{label}/{split}/*"]),
        (["<train|test><A|B>"], ["{split}{label}/*"]),
        (["a{1}/<cat|dog>"], ["a{{1}}/{label}/*"]),
    ],
)
def test_class_folders(folders, patterns):
    assert class_patterns(list(expanded(*folders))) == patterns


@pytest.mark.parametrize(
    ("folders", "pattern"),
    [
        ("<day|night>/<cat|dog>", "*/{label}/*"),
        ("<cat|dog>/<1|2>", None),
        ("<train|val>/<cat|dog>", None),
    ],
)
def test_a_second_reading_of_folders(folders, pattern):
    assert inner_class_pattern(list(expanded(folders))) == pattern


def judge(pairs, is_named):
    """Stands in for the pixels, which the names here tell."""
    (first, second), *_ = pairs
    masks = [
        bool(re.search(r"mask|label|annot|gt|manual|_m\.|_L|\.gif", p)) for p in (first, second)
    ]
    if masks[1] and not masks[0]:
        return "mask"
    return "scene" if re.search("[LH]R|noisy|clean", first) and not any(masks) else ""


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["images/#.jpg", "masks/#.png"], "image=images/{_id}.jpg mask=masks/{_id}.png"),
        (["#.png", "#_mask.png"], "image={_id}.png mask={_id}_mask.png"),
        (["#_img.tif", "#_masks.tif"], "image={_id}_img.tif mask={_id}_masks.tif"),
        (["img/img_#.jpg", "gt/mask_#.png"], "image=img/img_{_id}.jpg mask=gt/mask_{_id}.png"),
        (["m/a1_n_1#0.jpg", "m/a1_n_1#0_m.png"], "image=m/{_id}.jpg mask=m/{_id}_m.png"),
        (["#.jpg", "#_m.png"], "image={_id}.jpg mask={_id}_m.png"),
        (["case#/image.png", "case#/mask.png"], "image={_in1}/image.png mask={_in1}/mask.png"),
        (
            ["<train|val>/#.png", "<train|val>annot/#.png"],
            "image={split}/{_id}.png mask={split}annot/{_id}.png",
        ),
        (
            ["<train|val>/images/#.jpg", "<train|val>/masks/#.png", "test/images/#.jpg"],
            "image={split}/images/{_id}.jpg mask={split}/masks/{_id}.png",
        ),
        (
            ["photos/a/1#.jpg", "photos/b/2#.jpg", "masks/<1|2>#.png"],
            "image=photos/*/{_id}.jpg mask=masks/{_id}.png",
        ),
        (
            [
                "leftImg8bit/<train|val>/<ulm|bonn>/x_#_leftImg8bit.png",
                "gtFine/<train|val>/<ulm|bonn>/x_#_gtFine_<color|instanceIds|labelIds>.png",
            ],
            "image=leftImg8bit/{split}/{_in2}/{_id}_leftImg8bit.png "
            "mask=gtFine/{split}/{_in2}/{_id}_gtFine_labelIds.png",
        ),
        (
            ["train/good/#.png", "test/<good|cut|hole>/#.png", "gt/<cut|hole>/#_mask.png"],
            "image={split}/{_in1}/{_id}.png mask=gt/{_in1}/{_id}_mask.png",
        ),
        (["HR/#.png", "LR/#x4.png"], "lr=LR/{_id}x4.png hr=HR/{_id}.png"),
        (["HR/<a|b>.png", "LR/<a|b>x2.png"], "lr=LR/{_id}x2.png hr=HR/{_id}.png"),
        (
            ["<train|test>crop/#.jpg", "<train|test>crop/#_m.png"],
            "image={split}crop/{_id}.jpg mask={split}crop/{_id}_m.png",
        ),
        (["<clean|noisy>/#.png"], "noisy=noisy/{_id}.png clean=clean/{_id}.png"),
        (["rgb/#.jpg", "depth/#.png"], "image=rgb/{_id}.jpg depth:dense=depth/{_id}.png"),
        (["<A|B|label>/#.png"], "a=A/{_id}.png b=B/{_id}.png mask=label/{_id}.png"),
        (["<cat|dog>/#.jpg"], ""),
        (["<a|b>/#.jpg"], ""),
        (["<cat|dog>_#.jpg"], ""),
        (["<train|test>/#.jpg"], ""),
    ],
)
def test_records_of_several_files(names, files):
    found, _ = find_fields(sorted(expanded(*names)), judge)
    assert " ".join(f"{key}={text}" for key, texts in found.items() for text in texts) == files


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (["images/#_a.tif", "1st_manual/#_manual1.gif", "mask/#_a_mask.gif"], "several masks"),
        (["x/#.png", "gt/#_gtFine_<labelIds|labelTrainIds>.png"], "several masks"),
        (["<left|right>/#.png"], "may or may not"),
        (["<day|night|masks>/#.png"], "may or may not"),
        (["#_noisy_<ours|real>.png"], "may or may not"),
    ],
)
def test_two_readings(names, problem):
    with pytest.raises(TwoReadings) as caught:
        find_fields(sorted(expanded(*names)), judge)
    assert problem in caught.value.problem


def test_each_of_two_readings_covers_every_split():
    forms = "{0}/images/#_{0}.tif", "{0}/1st_manual/#_manual1.gif", "{0}/mask/#_{0}_mask.gif"
    names = sorted(expanded(*(form.format(split) for form in forms for split in ("train", "test"))))
    with pytest.raises(TwoReadings) as caught:
        find_fields(names, judge)
    images = [files["image"] for files in caught.value.readings.values()]
    assert sorted(images) == [["{split}/images/{_id}.tif"], ["{split}/images/{_id}_*.tif"]]
