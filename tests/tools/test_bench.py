"""No rate is asserted here: the verdict is checked on given measurements."""

import pytest
from support import class_folders, write_records

import tfreel
from tfreel import transforms as T
from tfreel._tools import bench
from tfreel._tools.bench import _Run

FAST_READS, SLOW_READS = _Run(0, 50_000, 0.9, 0), _Run(0, 1100, 0.05, 0)


@pytest.fixture
def verdict(monkeypatch, tmp_path):
    class_folders(tmp_path / "photos", height=100, width=120)
    tfreel.pack(tmp_path / "photos", tmp_path / "pets")

    def verdict(loading, reading, free=1.0, name="pets", **options):
        runs = iter([loading, reading])
        monkeypatch.setattr(bench, "_run", lambda *_: next(runs))
        monkeypatch.setattr(bench, "_free_share", lambda *_: free)
        result = tfreel.bench(tmp_path / name, **options)
        return result.bound, " ".join(result.remedies)

    return verdict


def brightened(sample, rng):
    return sample | {"image": sample["image"] | 128}


@pytest.mark.parametrize(
    ("runs", "options", "bound", "remedy"),
    [
        ((_Run(0, 1000, 1, 0), FAST_READS), {}, "decoding", "--encode jpeg"),
        ((_Run(0, 1000, 1, 0), FAST_READS), {"size": 16}, "decoding", "--min-side 32"),
        ((_Run(0, 1000, 0.1, 0), SLOW_READS), {}, "disk", "local SSD"),
        ((_Run(0, 1000, 0.1, 0), SLOW_READS), {"name": "photos"}, "disk", "read in place"),
        ((_Run(0, 40_000, 1, 0), FAST_READS), {}, "reading", "preload=True"),
        ((_Run(0, 1000, 0.3, 0), _Run(0, 1100, 0.3, 0), 0.3), {}, "reading", "only 30% of a CPU"),
        ((_Run(0, 99, 0.5, 0.9), FAST_READS), {"transform": [brightened]}, "Python", "processes=N"),
    ],
)
def test_the_bound_comes_with_its_remedy(verdict, runs, options, bound, remedy):
    found = verdict(*runs, **options)
    assert (found[0], remedy in found[1]) == (bound, True)


def test_a_run_counts_the_time_in_python_and_keeps_a_dataset_as_it_is(tmp_path):
    seen = []
    data = tfreel.open(class_folders(tmp_path / "photos")).map(lambda s: seen.append(1) or s)
    result = tfreel.bench(data, transform=[T.CenterCrop(8), brightened], seconds=0.1)
    assert seen
    assert result.steps == ["CenterCrop", "brightened"]
    assert min(result.images_per_second, result.python_share, result.reading_bytes_per_second) > 0
    assert "images a second" in str(result)


def test_records_without_images_are_refused(tmp_path):
    with pytest.raises(tfreel.UsageError, match="no images"):
        tfreel.bench(write_records(tmp_path / "a.tfrecord", [{"number": 1}]))
