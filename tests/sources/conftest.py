import itertools

import pytest
from support import picture, save

import tfreel


class Packed:
    """A report, with the records read back by file name."""

    def __init__(self, report):
        self.report, self.notes = report, " ".join(report.notes)
        self.skipped = dict(report.skipped)
        self.records, self.splits = {}, {}
        for split in report.splits:
            data = tfreel.open(report.destination, split=split)
            self.classes = data.classes
            for record in data:
                name = record["filename" if "filename" in record else "image/filename"]
                self.records[name], self.splits[name] = record, split

    def column(self, key):
        return {name: record[key] for name, record in self.records.items()}

    @property
    def labels(self):
        return {n: None if i < 0 else self.classes[i] for n, i in self.column("label").items()}

    @property
    def objects(self):
        return {
            name: [
                (self.classes[label], *(round(side, 2) for side in box))
                for label, box in zip(r["box_labels"], r["boxes"].tolist(), strict=True)
            ]
            for name, r in self.records.items()
        }


def shards_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tfrecord")}


@pytest.fixture
def pack(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("packed"), itertools.count()

    def run(source, **options):
        options = {"max_skipped": 1, "threads": 1} | options
        report = tfreel.pack(source, first := folder / str(next(numbers)), **options)
        # What detection has decided is all that it takes to get the same bytes.
        if report.options:
            tfreel.pack(source, again := folder / str(next(numbers)), **options | report.options)
            assert shards_in(again) == shards_in(first), report.options
        return Packed(report)

    return run


@pytest.fixture
def images(tmp_path):
    """Saves a different picture under each name, and returns their folder."""

    def make(*names):
        for seed, name in enumerate(names):
            save(tmp_path / name, picture(seed))
        return tmp_path

    return make


@pytest.fixture
def pack_list(pack, images):
    root = images("a.png", "b.png", "c.png")

    def run(content, classes=None, **options):
        if classes:
            save(root / "classes.txt", classes)
        return pack(save(root / "list.txt", content), **options)

    return run
