import os
import pickle
import shutil
import time
from types import SimpleNamespace

import numpy as np
import pytest
from annotated import YOLO_CAT, coco, index_mask, voc
from support import class_folders, contents, encoded, picture, python_calls, save, wine_lacks

import tfreel
from tfreel import transforms as T
from tfreel._in_place import listing
from tfreel._storage import portable

pytestmark = pytest.mark.usefixtures("cache")

SOURCES = {
    "folders": {"cat/a.jpg": picture(0), "dog/b.png": picture(1), "dog/c.bmp": picture(2)},
    "list": {"a.png": picture(0), "b.jpg": picture(1), "l.csv": "file,label\na.png,x\nb.jpg,y\n"},
    "coco": {"a.png": picture(0), "b.png": picture(1), "instances.json": coco()},
    "voc": {"JPEGImages/a.jpg": picture(0), "Annotations/a.xml": voc()},
    "yolo": {"images/a.jpg": picture(0), "labels/a.txt": YOLO_CAT, "classes.txt": "cat\n"},
    "masks": {"images/a.jpg": picture(0), "masks/a.png": index_mask(1)},
    "captions": {"a.jpg": picture(0), "a.txt": "A cat.", "b.jpg": picture(1), "b.txt": "A dog."},
}


def settled(root):
    time.sleep(0.05)  # a listing is not kept while its files are newer than the clock can tell
    return root


@pytest.mark.parametrize("archive", [None, "zip", "tar", "gztar"])
@pytest.mark.parametrize("kind", SOURCES)
def test_it_gives_the_samples_of_the_packed_form(tmp_path, kind, archive):
    root = tmp_path / "source"
    for name, content in SOURCES[kind].items():
        save(root / name, content)
    before = contents(root)
    source = settled(shutil.make_archive(tmp_path / "all", archive, root) if archive else root)
    tfreel.pack(source, tmp_path / "out", shuffle=False)
    packed, steps = tfreel.open(tmp_path / "out"), [T.RandomResizedCrop(12)]
    for _ in range(2):  # the second time from the cache
        data = tfreel.open(source)
        assert (data.classes, data.schema.roles) == (packed.classes, packed.schema.roles)
        np.testing.assert_equal(
            *(list(tfreel.Loader(d, 2, transform=steps)) for d in (data, packed))
        )
        np.testing.assert_equal(list(data), list(packed))
    assert contents(root) == before


def test_splits_options_and_the_tools(tmp_path):
    for split in ("train", "val"):
        class_folders(tmp_path / "photos" / split, each=2)
    root = tmp_path / "photos"
    data = tfreel.open(root, split="val", classes=["dog", "cat"], channels=1)
    assert (data.column("label").tolist(), data[0]["image"].shape) == ([1, 1, 0, 0], (24, 32, 1))
    with pytest.raises(tfreel.UsageError, match="train, val"):
        tfreel.open(root)
    assert tfreel.audit(root).leaks == 4
    assert tfreel.show(root, tmp_path / "sheet.png").faults == []


def test_later_epochs_and_openings_do_no_work_for_each_file(tmp_path):
    root = settled(class_folders(tmp_path, each=300, extension="jpg"))

    def epoch():
        list(tfreel.Loader(tfreel.open(root), 600, as_tuple=True, transform=[T.CenterCrop(8)]))

    assert python_calls(epoch) > 5 * python_calls(epoch)


def test_changed_files_are_noticed(tmp_path):
    root = settled(class_folders(tmp_path))
    data = tfreel.open(root)
    list(tfreel.Loader(data, 6))
    save(root / "cat/0.png", picture(77))
    assert np.array_equal(next(iter(tfreel.Loader(data, 6)))["image"][0], picture(77))
    assert np.array_equal(data[0]["image"], picture(77))
    save(root / "ant/0.png", picture(78))
    (root / "dog/2.png").unlink()
    again = tfreel.open(settled(root))
    assert (again.classes, again.column("label").tolist()) == (
        ["ant", "cat", "dog"],
        [0, 1, 1, 1, 2, 2],
    )
    with pytest.raises(tfreel.DataError, match=r"2\.png"):
        data[5]


def test_an_edited_list_is_noticed(tmp_path):
    for name, content in SOURCES["list"].items():
        save(tmp_path / name, content)
    assert [s["label"] for s in tfreel.open(settled(tmp_path))] == [0, 1]
    save(tmp_path / "l.csv", "file,label\na.png,y\nb.jpg,x\n")
    assert [s["label"] for s in tfreel.open(tmp_path)] == [1, 0]


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        ("folders", "dog/c.bmp", picture(9, 32, 24)),
        ("coco", "instances.json", coco(bbox=[5, 6, 8, 12])),
        ("yolo", "labels/a.txt", YOLO_CAT.replace("0.25", "0.35")),
        ("masks", "masks/a.png", index_mask(2)),
        ("captions", "a.txt", "A rat."),
    ],
    ids=lambda value: "",
)
def test_nothing_stale_comes_from_the_cache(tmp_path, kind, name, content):
    def epoch(path):
        return list(tfreel.Loader(tfreel.open(path), 1, buckets=[(8, 12), (12, 8)]))

    root = tmp_path / "source"
    for path, old in SOURCES[kind].items():
        save(root / path, old)
    epoch(settled(root))
    save(root / name, content)
    tfreel.pack(root, tmp_path / "out", shuffle=False)
    np.testing.assert_equal(epoch(root), epoch(tmp_path / "out"))


def test_on_windows_an_old_file_that_was_just_written_counts_as_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(portable, "sys", SimpleNamespace(platform="win32"))
    path, since = save(tmp_path / "labels.csv", ""), time.time_ns() + 10**10
    assert listing._state_of(str(tmp_path), since)
    os.utime(path, ns=(since + 999,) * 2)  # st_ctime stays before it, as a creation time does
    assert not listing._state_of(str(tmp_path), since)


def test_bad_files_follow_on_error(tmp_path):
    root = class_folders(tmp_path, each=6, extension="jpg")
    save(root / "dog/1.jpg", encoded(picture(), "JPEG")[:300])
    data = tfreel.open(root)
    with pytest.raises(tfreel.DataError, match=r"dog/1\.jpg.*\n.*on_error='skip'"):
        list(tfreel.Loader(data, 4))
    loader = tfreel.Loader(data, 4, on_error="skip")
    assert sum(batch["_valid"].sum() for batch in loader) == 11
    assert ["dog/1.jpg" in reason for reason in loader.skipped] == [True]


@wine_lacks("the deletion of a folder whose files are open")
def test_it_survives_pickling_and_a_lost_or_damaged_cache(tmp_path, cache):
    root = settled(class_folders(tmp_path, extension="jpg"))
    expected = list(data := tfreel.open(root))
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(data))), expected)
    for path in filter(lambda path: path.is_file(), cache.rglob("*")):
        path.write_bytes(bytes(reversed(path.read_bytes())))
    np.testing.assert_equal(list(again := tfreel.open(root)), expected)
    shutil.rmtree(cache)
    images = next(iter(tfreel.Loader(again, 6)))["image"]
    assert np.array_equal(images, [sample["image"] for sample in expected])


def test_it_joins_packed_data_in_buckets(tmp_path):
    tfreel.pack(class_folders(tmp_path / "a", height=40, width=20), tmp_path / "out")
    both = tfreel.open(tmp_path / "out") + tfreel.open(
        class_folders(tmp_path / "b", ("ant", "dog"))
    )
    batches = tfreel.Loader(both, 6, buckets=[(8, 12), (16, 8)])
    found = [(b["image"].shape[1:3], sorted(b["label"])) for b in batches]
    assert found == [((16, 8), [0, 0, 0, 1, 1, 1]), ((8, 12), [1, 1, 1, 2, 2, 2])]
