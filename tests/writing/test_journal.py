"""A dataset may come from anyone, and so may the names that its descriptions hold."""

import json
import shutil

import pytest
from support import contents, flip_bit, marked_arrays, save, wine_lacks

import tfreel
from tfreel._writing.staging import Staging

SOUND = {"plan": "p", "moves": {}, "files": {}, "removals": [], "report": {}}


@pytest.fixture
def packed(tmp_path):
    tfreel.pack(marked_arrays(1), tmp_path / "set", shards=4)
    save(tmp_path / "photos/cat.txt", "mine")
    save(tmp_path / "set/notes/cat.txt", "mine")
    return tmp_path / "set"


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"../planted.txt": "text"}},
        {"files": {".tfreel/../../planted.txt": "text"}},
        {"files": {"a.txt": 1}},
        {"removals": ["../photos"]},
        {"removals": ["notes"]},
        {"removals": ["."]},
        {"removals": "train-00000.tfrecord"},
        {"plan": "../../../photos"},
        {"plan": None},
        {"moves": {"../../../../photos/cat.txt": "cat.txt"}},
        {"moves": {"a": "../a"}},
        {"moves": []},
        {"report": 1},
        "{",
        "[]",
        "[" * 500 + "]" * 500,
    ],
)
def test_a_strange_journal_changes_nothing(packed, tmp_path, change):
    text = change if isinstance(change, str) else json.dumps(SOUND | change)
    save(packed / ".tfreel/pending/commit.json", text)
    before = contents(tmp_path)
    with pytest.raises(tfreel.DataError, match=r"commit\.json is damaged.*Delete"):
        tfreel.pack(marked_arrays(2), packed, append=True)
    assert contents(tmp_path) == before


def test_the_journal_of_one_file_leaves_its_neighbours_alone(tmp_path):
    save(tmp_path / "thesis.txt", "mine")
    journal = SOUND | {"files": {"thesis.txt": "theirs"}}
    save(tmp_path / ".a.tfrecord.tfreel/commit.json", json.dumps(journal))
    with pytest.raises(tfreel.DataError, match=r"thesis\.txt"):
        tfreel.pack(marked_arrays(1), tmp_path / "a.tfrecord")
    assert (tmp_path / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize("link", [".tfreel", ".tfreel/pending", ".tfreel/pending/p"])
@wine_lacks("symbolic links")
def test_a_link_does_not_lead_a_pack_outside(packed, tmp_path, link):
    journal = SOUND | {"moves": {"cat.txt": "cat.txt"}}
    save(packed / ".tfreel/pending/commit.json", json.dumps(journal))
    shutil.rmtree(packed / link, ignore_errors=True)
    (packed / link).symlink_to(tmp_path / "photos")
    with pytest.raises(tfreel.DataError, match="is a link"):
        tfreel.pack(marked_arrays(2), packed, overwrite=True)
    assert contents(tmp_path / "photos") == {"cat.txt": b"mine"}


@pytest.mark.parametrize("file", ["tfreel.json", "dataset_info.json"])
def test_a_split_cannot_be_named_as_a_path(packed, file):
    if file != "tfreel.json":
        (packed / "tfreel.json").unlink()
    (packed / file).write_text((packed / file).read_text().replace('"train"', '"../train"'))
    with pytest.raises(tfreel.DataError, match=r"\.\./train"):
        tfreel.open(packed)


def test_a_repair_that_was_killed_in_its_commit_keeps_its_report(packed, tmp_path, monkeypatch):
    flip_bit(packed / "train-00001.tfrecord", 100)
    whole = tfreel.repair(packed, tmp_path / "whole")

    def killed(self):
        if self._read_journal():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Staging, "replay", killed)
        with pytest.raises(KeyboardInterrupt):
            tfreel.repair(packed, tmp_path / "out")
    again = tfreel.repair(packed, tmp_path / "out")
    assert (again.recovered, again.lost) == (39, whole.lost) != (39, [])
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
