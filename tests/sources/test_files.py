"""--files, and the commands that detection prints."""

import shutil

import numpy as np
import pytest
from annotated import index_mask
from support import contents, picture, run_cli, save, words_of

import tfreel
from tfreel._sources.patterns import Pattern

PAIRED = {"image": "{split}/rgb/{id}.jpg", "mask": "{split}/seg/m{id}.png"}


@pytest.fixture
def scenes(images):
    root = images(*(f"in/{s}/rgb/{n}.jpg" for s in ("train", "test") for n in range(3))) / "in"
    for n in range(2):
        save(root / f"train/seg/m{n}.png", index_mask(n + 1))
    return root


@pytest.mark.parametrize(
    ("pattern", "path", "values"),
    [
        ("{label}/*.jpg", "cat/1.jpg", {"label": "cat"}),
        ("{label}/*.jpg", "cat/old/1.jpg", None),
        ("{label}/**/*.jpg", "cat/1.jpg", {"label": "cat"}),
        ("**/{label}_{n}.*", "a/b/great_dane_1.jpg", {"label": "great_dane", "n": "1"}),
        ("{id}/{id}.png", "a/b.png", None),
        ("{split=train|val}/**", "test/a.png", None),
        ("x/{**in}/{id}.png", "x/a/b/c.png", {"in": "a/b/", "id": "c"}),
        ("[1] {{a}}{*}.png", "[1] {a}*.png", {}),
    ],
)
def test_what_a_pattern_matches(pattern, path, values):
    assert Pattern(pattern).match(path) == values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": "image={id"}, "no pattern"),
        ({"files": "image=../{id}.jpg"}, "leaves the source"),
        ({"files": "image=" + "*_" * 7}, "too many wildcards"),
        ({"files": "rgb/{id}.jpg"}, "NAME=PATTERN"),
        ({"files": {"mask": "{id}.png"}}, "needs an image"),
        ({"files": {"image:photo": "*"}}, "image, mask"),
        ({"files": {"image": "rgb/*.jpg"}}, "No file .* matches 'rgb/.*such as"),
        ({"files": PAIRED | {"mask": "**/m*.png"}}, "share no name"),
        ({"files": PAIRED, "optional": "depth"}, r"\(mask\), not 'depth'"),
    ],
)
def test_a_wrong_pattern_is_explained(pack, scenes, options, message):
    with pytest.raises(tfreel.UsageError, match=message):
        pack(scenes, **options)


def test_a_record_lacks_a_file_only_if_its_split_does_or_that_is_allowed(pack, scenes):
    save(scenes / "cover.png", picture())
    packed = pack(scenes, files=PAIRED)
    assert packed.skipped == {"train/rgb/2.jpg": "no mask: nothing matches train/seg/m2.png"}
    assert packed.report.passed_over == {"pictures that no pattern matches": 1}
    assert packed.records["train/rgb/1.jpg"]["mask"].max() == 2
    assert (packed.records["test/rgb/1.jpg"]["mask"], packed.column("id")["test/rgb/1.jpg"]) == (
        None,
        "1",
    )
    assert pack(scenes, files=PAIRED, optional="mask").report.written == 6


def test_open_takes_patterns_in_an_archive_too(scenes, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", scenes)
    data = tfreel.open(archive, "train", files=PAIRED)
    assert [(sample["id"], sample["mask"].max()) for sample in data] == [("0", 1), ("1", 2)]
    assert (
        len(
            next(
                iter(tfreel.Loader(tfreel.open(archive, "test", files=PAIRED), 3, fields=["image"]))
            )["image"]
        )
        == 3
    )


def test_names_give_labels_captions_and_groups(pack, images):
    root = images(
        *(f"{c}/p{c}{p}/a view {n}.png" for c in "xy" for p in range(4) for n in range(2))
    )
    files = {"image": "{label}/{patient}/{caption}.png"}
    with pytest.raises(tfreel.UsageError, match=r"--group-by patient[\s\S]*--group-by none"):
        pack(root, files=files, split="train=0.5,val=0.5")
    packed = pack(root, files=files, split="train=0.5,val=0.5", group_by="patient")
    assert len({(r["patient"], packed.splits[name]) for name, r in packed.records.items()}) == 8
    assert packed.records["y/py1/a view 0.png"]["caption"] == "a view 0"
    assert packed.classes == ["x", "y"]
    assert pack(root, files=files, folds=2, group_by="none").report.written == 16


def test_the_rows_of_a_list_get_further_files(pack, scenes):
    path = save(scenes / "all.csv", "image,label\ntrain/rgb/1.jpg,fog\n")
    (record,) = pack(path, files=PAIRED).records.values()
    assert (record["mask"].max(), record["label"]) == (2, 0)


def test_two_files_for_one_field_are_never_chosen_between(pack, scenes):
    save(scenes / "train/seg/m0.bmp", index_mask(1))
    skipped = pack(scenes, files=PAIRED | {"mask": "{split}/seg/m{id}.*"}).skipped
    assert skipped["train/rgb/0.jpg"].startswith("ambiguous mask")


def test_the_printed_command_gives_the_same_bytes(scenes, tmp_path):
    said = run_cli("pack", scenes, tmp_path / "out", "--max-side", "20", "--no-shuffle").stdout
    (command,) = (line for line in said.splitlines() if line.strip().startswith("tfreel pack"))
    assert "--files" in command
    before = contents(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    run_cli(*words_of(command)[1:])
    assert contents(tmp_path / "out") == before


def test_each_command_of_a_refusal_packs_its_reading(images, tmp_path):
    root = images(*(f"in/{side}/{n}.png" for side in ("left", "right") for n in range(6))) / "in"
    with pytest.raises(tfreel.UsageError) as caught:
        tfreel.pack(root, tmp_path / "out", overwrite=True)
    found = []
    for command in (line for line in str(caught.value).splitlines() if "tfreel pack" in line):
        run_cli(*words_of(command)[1:])
        found.append((len(data := tfreel.open(tmp_path / "out")), data.classes))
    assert found == [(6, None), (12, ["left", "right"])]


def test_pictures_of_another_type_are_fields(pack, images):
    root = images(*(f"photos/{n}.jpg" for n in range(3)))
    (root / "z").mkdir()
    for n in range(3):
        np.save(root / f"z/{n}.npy", picture(n + 9)[..., 0] / np.float32(7))
    packed = pack(root)
    assert packed.report.options["files"] == {"image": "photos/{_id}.jpg", "z:dense": "z/{_id}.npy"}
    assert packed.records["photos/1.jpg"]["z"].dtype == np.float32
