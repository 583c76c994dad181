import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfreel
from tfreel._dataset.mixture import Mixture

SIZES = 50, 7, 20


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The field `n` is 100 times the source's number, plus the record's."""
    root = tmp_path_factory.mktemp("sources")
    for source, size in enumerate(SIZES):
        with tfreel.Writer(root / f"{source}.tfrecord") as writer:
            writer.write_batch({"n": 100 * source + np.arange(size)})
    return [tfreel.open(root / f"{source}.tfrecord") for source in range(3)]


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


@pytest.mark.parametrize("world_size", [1, 2, 3])
def test_every_batch_of_every_rank_is_in_proportion(sources, world_size):
    mixed = tfreel.mix(sources[:2], [0.8, 0.2], length=240)
    for rank in range(world_size):
        loader = tfreel.Loader(mixed, 8, shuffle=True, rank=rank, world_size=world_size)
        assert len(loader) == 30 // world_size
        for batch in loader:
            assert np.array_equal(batch["_source"], batch["n"] // 100)
            assert abs(batch["_source"].sum() - 1.6) < 1


@given(
    st.lists(st.integers(1, 100), min_size=2, max_size=8),
    st.integers(0, 2**40),
    st.integers(1, 300),
)
def test_any_run_of_draws_is_near_the_proportion(weights, start, count):
    shares = np.array(weights) / sum(weights)
    mixture = Mixture((1000,) * len(weights), tuple(shares), 1)
    drawn = mixture.sources(mixture.as_sequence(start + np.arange(count)))
    error = np.abs(np.bincount(drawn, minlength=len(weights)) - count * shares).max()
    assert error < (1 if len(weights) == 2 else 2)


def test_a_source_is_used_up_before_it_repeats_also_across_epochs(sources):
    loader = tfreel.Loader(tfreel.mix(sources, [3, 2, 1], length=33), 4, shuffle=True)
    drawn = np.concatenate([np.concatenate(numbers(loader)) for _ in range(10)])
    for source, size in enumerate(SIZES):
        own = drawn[drawn // 100 == source] % 100
        passes = own[: len(own) // size * size].reshape(-1, size)
        assert np.array_equal(np.sort(passes), np.tile(np.arange(size), (len(passes), 1)))
        assert not np.array_equal(passes[0], passes[1])


def test_it_resumes_on_another_number_of_ranks(sources):
    def loader(batch_size, **place):
        return tfreel.Loader(tfreel.mix(sources, [3, 2, 1], 96), batch_size, shuffle=True, **place)

    first = loader(12)
    batches = iter(first)
    for _ in range(3):
        next(batches)
    state, expected = first.state_dict(), numbers(batches)
    ranks = [loader(4, rank=rank, world_size=3) for rank in range(3)]
    for own in ranks:
        own.load_state_dict(state)
    assert [[*a, *b, *c] for a, b, c in zip(*map(numbers, ranks), strict=True)] == expected
    with pytest.raises(tfreel.UsageError):
        tfreel.Loader(tfreel.mix(sources, [1, 1, 1], 96), 12, shuffle=True).load_state_dict(state)


def test_a_billion_records_take_no_memory(sources):
    tracemalloc.start()
    loader = tfreel.Loader(tfreel.mix(sources, length=10**9), 6, shuffle=True)
    found = [*itertools.islice(loader, 2), loader.batch(3, len(loader) - 2)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
    assert [np.bincount(batch["_source"]).tolist() for batch in found] == [[2, 2, 2]] * 3


def test_a_mixture_is_a_sequence(sources):
    mixed = tfreel.mix(sources, [1, 1, 0], length=10)
    assert [s["n"] // 100 for s in mixed] == mixed.column("_source").tolist()
    assert [s["n"] for s in mixed[2:6]] == mixed.column("n")[2:6].tolist()
    assert np.bincount(mixed.column("_source")).tolist() == [5, 5]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], ["a", "b"], [1, np.nan]])
def test_bad_weights_are_refused(sources, weights):
    with pytest.raises(tfreel.UsageError, match="weights needs 2 numbers"):
        tfreel.mix(sources[:2], weights)


def test_a_dict_of_weights_is_not_taken_for_a_list(sources):
    with pytest.raises(tfreel.UsageError, match="takes a list"):
        tfreel.mix({sources[0]: 1, sources[1]: 9})
