import shutil
import zipfile

import numpy as np
import pytest
from support import class_folders, encoded, picture, save, wine_lacks

import tfreel


def test_the_top_folder_is_the_class(pack, images):
    packed = pack(images("all/cat/1.png", "all/cat/old/2.png", "all/dog/1.png"))
    assert packed.report.kind == "folders"
    assert packed.labels == {
        "all/cat/1.png": "cat", "all/cat/old/2.png": "cat", "all/dog/1.png": "dog",
    }  # fmt: skip
    assert np.array_equal(packed.records["all/dog/1.png"]["image"], picture(2))


def test_splits_share_one_class_map(pack, images):
    names = "train/a/1.png", "train/b/1.png", "train/c/1.png", "val/c/1.png", "test/9.png"
    packed = pack(images(*names))
    assert packed.column("label") == dict(zip(names, [0, 1, 2, 2, -1], strict=True))
    assert packed.splits == {name: name.partition("/")[0] for name in names}


def test_a_class_may_be_called_train(pack, images):
    assert pack(images("bus/1.png", "train/1.png")).classes == ["bus", "train"]


def test_numbered_folders_sort_as_numbers(pack, images):
    assert pack(images("0/a.png", "10/a.png", "2/a.png")).classes == ["0", "2", "10"]


@wine_lacks("symbolic links")
def test_hidden_entries_and_link_loops_are_counted(pack, images):
    root = images("cat/1.png", "dog/1.png", ".ipynb_checkpoints/1.png", "__MACOSX/cat/._1.png")
    save(root / "cat/Thumbs.db", b"x")
    save(root / "cat/notes.txt", "x")
    (root / "dog/loop").symlink_to(root)
    (root / "dog/gone.png").symlink_to(root / "nowhere")
    (root / "dog/linked.png").symlink_to(root / "cat/1.png")
    packed = pack(root)
    assert sorted(packed.records) == ["cat/1.png", "dog/1.png", "dog/linked.png"]
    assert list(packed.skipped) == ["dog/gone.png"]
    assert packed.report.passed_over == {
        "hidden or system entries": 3,
        "files that are not images": 1,
        "links that lead back to their own folder": 1,
    }


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_packs_as_its_folder(pack, tmp_path, form):
    root = class_folders(tmp_path / "pets")
    archive = shutil.make_archive(tmp_path / "pets", form, root)
    packed = pack(archive)
    assert packed.labels == pack(root).labels
    assert np.array_equal(packed.records["dog/1.png"]["image"], picture(1001))
    whole = tmp_path.joinpath(archive).read_bytes()
    with pytest.raises(tfreel.DataError, match="damaged or cut short"):
        pack(save(archive, whole[: len(whole) // 4]))


def test_a_zip_from_chinese_windows_needs_its_encoding(pack, tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("QQ/1.png", encoded(picture()))
    save(path, path.read_bytes().replace(b"QQ/", "花/".encode("gbk")))
    with pytest.raises(tfreel.UsageError, match=r"花.* as gbk"):
        pack(path)
    assert pack(path, encoding="gbk").labels == {"花/1.png": "花"}


def test_labels_in_names(pack, images):
    root = images("train/cat.12.jpg", "train/猫_3.png", "val/cat.7.jpg", "test/1.jpg", "test/2.jpg")
    packed = pack(root)
    assert packed.report.kind == "names"
    assert packed.labels == {
        "train/cat.12.jpg": "cat", "train/猫_3.png": "猫", "val/cat.7.jpg": "cat",
        "test/1.jpg": None, "test/2.jpg": None,
    }  # fmt: skip


def test_label_pattern(pack, images):
    packed = pack(images("great_dane_1.png", "pug_2.png", "x.png"), label_pattern=r"(.+)_\d+")
    assert packed.classes == ["great_dane", "pug"]
    assert list(packed.skipped) == ["x.png"]


def test_camera_names_are_no_labels(pack, images):
    packed = pack(images("IMG_001.jpg", "DSC_002.jpg"))
    assert (packed.report.written, packed.classes) == (2, None)


def test_a_sheet_or_a_single_image_gets_advice(pack, images):
    root = images("a.png")
    with pytest.raises(tfreel.UsageError, match="one image"):
        pack(root / "a.png")
    with pytest.raises(tfreel.DataError, match="no workbook"):
        pack(save(root / "a.xlsx", b"PK\x03\x04"))


@pytest.mark.parametrize(
    "pattern",
    ["pets_{s}/{c}", "{S}Set/{c}", "{S}ing Data/{c}", "{zh}/{c}", "{c}_{s}", "{c}/{s}"],
)
def test_split_folders_under_other_names(pack, images, pattern):
    wanted = {
        pattern.format(s=s, S=s.title(), zh=zh, c=c) + "/1.png": (s, c)
        for s, zh in (("train", "训练集"), ("test", "測試集"))
        for c in ("cat", "dog")
    }
    packed = pack(images(*wanted))
    assert {name: (packed.splits[name], packed.labels[name]) for name in wanted} == wanted
