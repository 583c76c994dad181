"""Which epoch a pass is, in the loops that people write."""

import itertools
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfreel
from tfreel import UsageError


def drawn(sample, rng):
    return sample | {"drawn": rng.random()}


@pytest.fixture(scope="module")
def made(numbers):
    def make(count=24, **options):
        options = {"shuffle": True, "fields": ["_index", "drawn"], "transform": [drawn]} | options
        return tfreel.Loader(numbers[:count], 4, threads=1, **options)

    return make


def seen(batch):
    return tuple(batch["_index"].tolist()), tuple(batch["drawn"].tolist())


def whole(batches):
    return list(map(seen, batches))


def records(batches):
    return [index for indices, _ in batches for index in indices]


@pytest.fixture(scope="module")
def epochs(made):
    loader = made()
    return [whole(loader) for _ in range(5)]


def resumed(made, loader, **options):
    other = made(**options)
    other.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    return other


def test_one_look_is_free(made, epochs):
    loader = made()
    looks = [seen(next(iter(loader))) for _ in range(4)]
    assert looks == [epochs[n][0] for n in (0, 0, 1, 2)]
    loader.set_epoch(1)
    next(iter(loader))
    assert whole(loader) == epochs[1]


def test_a_look_whose_iterator_is_held_is_free_too(made, epochs):
    loader = made()
    held = iter(loader)
    next(held)
    assert [whole(loader), whole(loader), loader.epoch] == [*epochs[:2], 2]


@pytest.mark.parametrize("is_held", [False, True])
def test_a_look_between_epochs_keeps_a_rank_with_the_others(made, epochs, is_held):
    loader, held = made(), []
    for number in range(3):
        passed = [(seen(batch), loader.state_dict()["samples"]) for batch in loader]
        assert passed == list(zip(epochs[number], [4, 8, 12, 16, 20, 0], strict=True))
        held.append(iter(loader))
        next(held[-1] if is_held else held.pop())


def test_an_evaluation_and_a_look_within_one_step_leave_the_state_alone(made):
    loader, looks = made(), set()
    for _ in itertools.islice(batches := iter(loader), 1, 5):
        before = loader.state_dict()
        whole(loader)
        looks.add(seen(next(iter(loader))))
        assert loader.state_dict() == before
    assert (len(looks), len(whole(batches))) == (4, 1)


def test_an_iterator_that_is_held_for_good_does_not_stop_the_epochs(made):
    loader = made()
    held = iter(loader)
    next(held), next(held)
    passes = [tuple(whole(loader)) for _ in range(4)]
    assert (len(set(passes)), loader.epoch) == (4, 4)


@given(
    st.lists(
        st.tuples(st.integers(0, 17), st.sampled_from([1, 2, 6])),
        max_size=4,
        unique_by=lambda p: p[0],
    )
)
def test_passes_inside_a_loop_leave_its_epochs_and_states_alone(made, epochs, inner):
    loader, lengths, steps = made(), dict(inner), itertools.count()
    expected = [batch for epoch in epochs for batch in epoch]
    while loader.epoch < 3:
        for batch in loader:
            step = next(steps)
            assert seen(batch) == expected[step]
            before = loader.state_dict()
            others = whole(itertools.islice(loader, lengths.get(step, 0)))
            if step % 6:  # an epoch's first batch may have been a look, until its pass goes on
                assert not set(others) & set(expected)
                assert loader.state_dict() == before
            assert seen(next(iter(resumed(made, loader)))) == expected[step + 1] or not step % 6
    assert next(steps) == 18


def test_passes_side_by_side_each_give_every_record_in_an_order_of_their_own(made, epochs):
    loader = made()
    pairs = [[tuple(map(seen, pair)) for pair in zip(loader, loader, strict=True)] for _ in "12"]
    (first, second), (third, fourth) = (map(list, zip(*own, strict=True)) for own in pairs)
    assert [first, third] == epochs[:2]
    assert sorted(records(second)) == sorted(records(fourth)) == list(range(24))
    assert len({*first, *second, *third, *fourth}) == 24


def test_a_pass_that_begins_within_the_first_step_does_not_follow_it(made, epochs):
    loader = made()
    first, second = zip(*zip(loader, loader.repeat(), strict=False), strict=True)
    assert whole(first) == epochs[0]
    assert not set(whole(second[1:])) & set(epochs[0])


@pytest.mark.parametrize("last", ["keep", "drop", "pad"])
def test_a_state_saved_after_the_last_batch_is_of_the_next_epoch(made, last):
    loader = made(22, last=last)
    for _ in loader:
        plain, told = (resumed(made, loader, count=22, last=last) for _ in range(2))
    assert (plain.epoch, plain.state_dict()["epoch"]) == (1, 1)
    following = whole(loader)
    assert whole(plain) == following
    told.set_epoch(0)  # a loop that has saved its own count finishes that epoch first
    assert [whole(told), whole(told)] == [[], following]


def test_an_old_state_at_an_epochs_end_is_of_the_next_epoch(made, epochs):
    loader = made()
    loader.load_state_dict({"version": 1, "seed": 0, "epoch": 2, "samples": 24})
    assert (loader.epoch, whole(loader)) == (3, epochs[3])


def test_a_pass_that_fails_at_once_is_tried_again(made, epochs):
    loader = made()
    loader.set_transform([lambda sample, rng: 1 / 0])
    with pytest.raises(tfreel.Error, match="ZeroDivision"):
        list(loader)
    loader.set_transform([drawn])
    assert whole(loader) == epochs[0]


def test_a_copy_made_within_a_pass_goes_on_with_the_next_epoch(made, epochs):
    loader = made()
    batches = iter(loader)
    next(batches), next(batches)
    assert whole(pickle.loads(pickle.dumps(loader))) == epochs[1]


@pytest.mark.parametrize("world_size", [1, 2])
def test_repeats_without_a_shuffle_go_on_through_the_records(made, world_size):
    options = {"shuffle": False, "repeats": 3, "world_size": world_size, "hosts": world_size}
    loaders = [made(rank=rank, **options) for rank in range(world_size)]
    found = [index for loader in loaders for _ in range(3) for index in records(whole(loader))]
    assert found == sorted(list(range(24)) * 3)


def test_torchrun_divides_the_plain_loader(made, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        expected = whole(made(rank=rank, world_size=2))
        assert whole(made()) == whole(made(world_size=2)) == expected
        assert (len(expected), len(made(world_size=1))) == (3, 6)


@pytest.mark.parametrize(
    "variable",
    [
        ("SLURM_STEP_NUM_TASKS", "4"),
        ("OMPI_COMM_WORLD_SIZE", "4"),
        ("TF_CONFIG", json.dumps({"cluster": {"chief": ["a"], "worker": ["b", "c", "d"]}})),
    ],
)
def test_under_other_launchers_a_loader_has_to_be_told(made, monkeypatch, epochs, variable):
    monkeypatch.setenv(*variable)
    loader = made()
    assert seen(next(iter(loader))) == epochs[0][0]
    for use in (lambda: list(made()), lambda: next(iter(loader)), lambda: loader.batch(0, 0)):
        with pytest.raises(UsageError, match="one of 4 processes"):
            use()
    assert whole(made(world_size=1)) == epochs[0]


def test_a_world_size_needs_a_rank(made):
    with pytest.raises(UsageError, match="Give rank="):
        list(made(world_size=2))
