"""WebDataset shards."""

import io
import tarfile

import numpy as np
import pytest
from annotated import YOLO_CAT, index_mask
from support import encoded, picture, save

import tfreel


def tar_of(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            data = encoded(picture(content)) if isinstance(content, int) else content.encode()
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def samples(numbers):
    return {
        f"{n}.{kind}": content
        for n in numbers
        for kind, content in (("cls", b"%d" % (2 * n)), ("png", encoded(picture(n))))
    }


@pytest.mark.parametrize("suffix", ["cls", "txt", "label.txt"])
def test_a_shard_whose_files_are_in_any_order(pack, tmp_path, suffix):
    members = [("a.png", 0), ("b.png", 1), (f"b.{suffix}", "1"), (f"a.{suffix}", "0")]
    packed = pack(tar_of(tmp_path / "000000.tar", members), kind="webdataset")
    assert sorted(packed.labels.items()) == [("a.png", "0"), ("b.png", "1")]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.png", 0), ("a.txt", YOLO_CAT)], "--from yolo"),
        ([("cat/a.png", 0), ("dog/b.png", 1)], "--from folders"),
    ],
)
def test_numbered_tars_that_are_no_shards(pack, tmp_path, members, message):
    for n in range(2):
        tar_of(tmp_path / f"{n:06}.tar", [(name.replace(".", f"{n}."), v) for name, v in members])
    with pytest.raises(tfreel.UsageError, match=message):
        pack(tmp_path)


@pytest.mark.parametrize("source", ["", "*.tar", "train-{000..001}.tar"])
def test_shards_are_read_together(pack, tmp_path, source):
    write_tar(tmp_path / "train-000.tar", samples([0, 1]))
    write_tar(tmp_path / "train-001.tar", samples([2]) | {"3.cls": b"1"})
    packed = pack(tmp_path / source)
    assert packed.column("label") == {"0.png": 0, "1.png": 2, "2.png": 4}
    assert np.array_equal(packed.records["2.png"]["image"], picture(2))
    assert list(packed.skipped) == ["3.cls"]


def test_a_shard_with_masks_captions_and_fields(pack, tmp_path):
    members = {
        "a.jpg": encoded(picture(), "jpeg"),
        "a.json": b'{"score": 0.5, "url": "u"}',
        "a.seg.png": encoded(index_mask(3)),
        "a.txt": b"a cat",
    }
    record = pack(write_tar(tmp_path / "a.tgz", members, "w:gz")).records["a.jpg"]
    assert (record["mask"].max(), record["caption"], record["score"]) == (3, "a cat", 0.5)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_in_every_form_of_tar(pack, tmp_path, form):
    members = {f"{'長/' * 30}{name}": content for name, content in samples([1]).items()}
    assert pack(write_tar(tmp_path / "a.tar", members, format=form)).column("label") == {
        f"{'長/' * 30}1.png": 2
    }


@pytest.mark.parametrize("kept", [1024, 1100, 2048])
def test_a_shard_that_was_cut_short_is_refused(pack, tmp_path, kept):
    whole = write_tar(tmp_path / "whole.tar", samples(range(9))).read_bytes()
    at = whole.index(b"5.cls")
    with pytest.raises(tfreel.DataError, match="cut short"):
        pack(save(tmp_path / "cut.tar", whole[: at + kept]))
