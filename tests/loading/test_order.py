"""Each record once, equal steps, a true shuffle, and resuming."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import write_records

import tfreel
from tfreel import Loader
from tfreel._dataset.dataset import reader_of
from tfreel._sampling.order import Epoch, Order
from tfreel.transforms import RandomHorizontalFlip, RandomResizedCrop

CROPS = [RandomResizedCrop(8), RandomHorizontalFlip()]


def ids(loader):
    return [i for batch in loader for i in batch["id"].tolist()]


@given(
    size=st.one_of(st.sampled_from([0, 1, 2]), st.integers(3, 80)),
    batch=st.integers(1, 9),
    world=st.integers(1, 5),
    threads=st.integers(1, 4),
    last=st.sampled_from(["keep", "drop", "pad"]),
    shuffle=st.sampled_from([False, True, 5]),
)
@example(size=65537, batch=4096, world=4, threads=3, last="keep", shuffle=True)
@example(size=65537, batch=1000, world=3, threads=2, last="pad", shuffle=999)
@example(size=10, batch=2, world=4, threads=1, last="keep", shuffle=True)
@example(size=3, batch=2, world=4, threads=1, last="pad", shuffle=True)
@example(size=3, batch=2, world=4, threads=1, last="keep", shuffle=True)
@example(size=0, batch=2, world=2, threads=1, last="keep", shuffle=True)
def test_each_record_once_in_equal_steps(numbers, size, batch, world, threads, last, shuffle):
    options = {"world_size": world, "last": last, "shuffle": shuffle, "threads": threads}
    width = batch * world
    if last == "keep" and -(-size // width) * world > size:
        with pytest.raises(tfreel.UsageError, match="last='pad'"):
            Loader(numbers[:size], batch, **options)
        return
    seen = []
    for rank in range(world):
        loader = Loader(
            numbers[:size], batch, rank=rank, fields=["id", "_index", "_valid"], **options
        )
        batches = list(loader)
        assert (
            len(batches) == len(loader) == (size // width if last == "drop" else -(-size // width))
        )
        for b in batches:
            assert np.array_equal(b["id"], b["_index"])
            assert 0 < len(b["id"]) <= batch if last == "keep" else len(b["id"]) == batch
            seen += b["id"][b["_valid"]].tolist()
    assert len(seen) == len(set(seen)) == (size // width * width if last == "drop" else size)


def chi_square_is_ordinary(counts):
    counts = np.asarray(counts, float).ravel()
    score = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    return abs(score - counts.size) < 5 * (2 * counts.size) ** 0.5 + counts.size**0.5 * 2


@pytest.mark.parametrize("size", [2, 3, 5])
def test_every_order_of_a_few_records_is_as_likely(size):
    orders = Counter(
        tuple(Epoch(Order(size, True), 0, e).indices(np.arange(size))) for e in range(6000)
    )
    assert len(orders) == len(list(itertools.permutations(range(size))))
    assert chi_square_is_ordinary(list(orders.values()))


@pytest.mark.parametrize("size", [300, 65537])
def test_places_and_neighbours_are_uniform(size):
    places, gaps = np.zeros((20, 20)), np.zeros(20)
    for epoch in range(400_000 // size):
        order = Epoch(Order(size, True), 7, epoch).indices(np.arange(size))
        np.add.at(places, (np.arange(size) * 20 // size, order * 20 // size), 1)
        np.add.at(gaps, (np.diff(order) % size - 1) * 13 // (size - 1), 1)
    assert chi_square_is_ordinary(places)
    assert chi_square_is_ordinary(gaps[:13])


def test_class_ordered_data_gives_mixed_batches(numbers):
    batches = Loader(numbers, 1000, shuffle=True, last="drop")
    assert chi_square_is_ordinary([np.bincount(b["label"], minlength=10) for b in batches])


def test_no_two_seeds_or_epochs_share_an_order(numbers):
    loaders = [Loader(numbers[:40], 40, shuffle=True, seed=seed) for seed in range(5)]
    assert len({tuple(ids(loader)) for loader in loaders for _ in range(5)}) == 25


def test_a_window_keeps_to_few_shards(numbers):
    order = np.array(ids(Loader(numbers, 4096, shuffle=2000)))
    assert sorted(order) == list(range(65537))
    assert (
        max(len(set(run * 7 // 65537)) for run in np.array_split(order, range(2000, 65537, 2000)))
        <= 3
    )
    assert np.abs(np.diff(order[:2000])).mean() > 300
    chosen = np.random.default_rng(0).choice(65537, 500, replace=False)
    assert sorted(ids(Loader(numbers[chosen], 64, shuffle=50))) == sorted(chosen)


def test_hosts_keep_to_their_own_shards_in_every_epoch(numbers):
    loaders = [Loader(numbers, 4000, shuffle=True, rank=r, world_size=4, hosts=2) for r in range(4)]
    first, second = ([ids(loader) for loader in loaders] for _ in range(2))
    assert sorted(itertools.chain(*first)) == list(range(65537))
    assert first[0] != second[0]
    assert set(first[0] + first[1]) == set(second[0] + second[1])
    assert len({int(reader_of(numbers).shards.table.shard_of(i)) for i in first[0] + first[1]}) == 4


def test_sampling_repeat_and_one_hot(numbers):
    skewed = numbers[np.r_[0:1900, 7000:7100]]
    labels = np.concatenate([b["label"] for b in Loader(skewed, 500, sampling="balanced")])
    assert len(labels) == 2000
    assert 0.45 < labels.mean() < 0.55
    assert set(ids(Loader(numbers[:50], 8, sampling=[0, 1, 0, 2] + [0] * 46))) == {1, 3}
    with pytest.raises(tfreel.UsageError, match="50 weights"):
        Loader(numbers[:50], 8, sampling=[1, 2])
    repeated = ids(itertools.islice(Loader(numbers[:6], 4, shuffle=True).repeat(), 6))
    assert [sorted(repeated[i : i + 6]) for i in (0, 6, 12)] == [list(range(6))] * 3
    batch = Loader(numbers[[0, 20000]], 2, one_hot=True).batch(0, 0)
    assert np.array_equal(batch["label"], np.eye(10, dtype=np.float32)[[0, 3]])


def test_a_look_changes_nothing_and_a_break_ends_the_epoch(numbers):
    loader, reference = (Loader(numbers[:20], 4, shuffle=True) for _ in range(2))
    epochs = [ids(reference) for _ in range(3)]
    next(iter(loader))
    assert ids(loader) == epochs[0]
    list(itertools.islice(loader, 2))
    assert ids(loader) == epochs[2]
    loader.set_epoch(1)
    assert ids(loader) == epochs[1] == ids(loader.batch(1, step) for step in range(5))


def samples(batches):
    return sorted(
        (int(i), image.tobytes())
        for b in batches
        for i, image in zip(b["_index"], b["image"], strict=True)
    )


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": 6}, {"sampling": "balanced", "shuffle": False}]
)
def test_resume_at_every_step_and_at_other_sizes(pictures, options):
    def make(batch, **more):
        settings = {"shuffle": True, "seed": 5, "fields": ["image", "_index"], "transform": CROPS}
        return Loader(pictures, batch, **settings | options | more)

    loader = make(4)
    list(loader)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        batches.append(batch)
        states.append(json.loads(json.dumps(loader.state_dict())))
    following = list(loader)
    for step, state in enumerate(states[:-1]):
        same = make(4, threads=1, seed=99)
        same.load_state_dict(state)
        assert [samples([b]) for b in same] == [samples([b]) for b in batches[step:]]
        assert samples(same) == samples(following)
        ranks = [make(3, rank=rank, world_size=2) for rank in range(2)]
        for rank in ranks:
            rank.load_state_dict(state)
        assert samples(itertools.chain(*ranks)) == samples(batches[step:])


def test_a_state_from_other_data_or_options_is_refused(pictures, pictures_path, tmp_path):
    state = Loader(pictures, 4, shuffle=True, transform=CROPS).state_dict()
    others = [
        Loader(pictures[1:], 4, shuffle=True, transform=CROPS),
        Loader(pictures, 4, transform=CROPS),
        Loader(pictures, 4, shuffle=True, transform=[RandomResizedCrop(9)]),
    ]
    for other in others:
        with pytest.raises(tfreel.UsageError, match="other data"):
            other.load_state_dict(state)
    (copy := tmp_path / "copy.tfrecord").write_bytes(pictures_path.read_bytes())
    assert Loader(tfreel.open(copy), 2, shuffle=True, transform=CROPS).state_dict() == state


@pytest.mark.parametrize("size", [1, 2, 13, 100])
@pytest.mark.parametrize("last", ["keep", "pad"])
def test_a_stream_is_dealt_exactly(tmp_path, size, last):
    path = write_records(tmp_path / "a.tfrecord.gz", ({"id": i} for i in range(size)))
    world = min(size, 3)
    options = {"shuffle": 10, "world_size": world, "last": last, "fields": ["id", "_valid"]}
    ranks = [list(Loader(tfreel.stream(path), 4, rank=rank, **options)) for rank in range(world)]
    assert len({len(batches) for batches in ranks}) == 1
    assert sorted(i for bs in ranks for b in bs for i in b["id"][b["_valid"]]) == list(range(size))


def test_a_streams_buffer(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", ({"id": i} for i in range(300)))
    loader = Loader(tfreel.stream(path), 7, shuffle=20)
    first, second = ids(loader), ids(loader)
    assert first != second
    assert max(i - place for place, i in enumerate(first)) == 19
    with pytest.raises(TypeError, match="no length"):
        len(loader)
    with pytest.raises(tfreel.UsageError, match="no random access"):
        loader.batch(0, 0)


def test_a_window_of_one_is_taken_for_a_slip(numbers):
    with pytest.raises(tfreel.UsageError, match="Pass True"):
        Loader(numbers, 4, shuffle=1)
