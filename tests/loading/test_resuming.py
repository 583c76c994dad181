import pytest
from support import marked_arrays

import tfreel


@pytest.fixture
def packed(tmp_path):
    tfreel.pack(marked_arrays(1, 37), tmp_path / "set", shards=3)
    return tmp_path / "set"


def indices(batches):
    return [batch["_index"].tolist() for batch in batches]


@pytest.mark.parametrize("last", ["keep", "pad"])
@pytest.mark.parametrize("world_size", [2, 3, 8])
def test_every_state_resumes_on_more_ranks(packed, world_size, last):
    data, options = tfreel.open(packed), {"shuffle": True, "fields": ["_index", "_valid"]}
    loader = tfreel.Loader(data, 4, **options)
    steps = [(batch["_index"].tolist(), loader.state_dict()) for batch in loader]
    for done, (_, state) in enumerate(steps[:-1], 1):
        passes = []
        for rank in range(world_size):
            other = tfreel.Loader(data, 4, rank=rank, world_size=world_size, last=last, **options)
            other.load_state_dict(state)
            passes.append(list(other))
        assert len({len(batches) for batches in passes}) == 1
        rest = [i for batches in passes for b in batches for i in b["_index"][b["_valid"]]]
        assert sorted(rest) == sorted(i for own, _ in steps[done:] for i in own)


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("last", ["keep", "pad", "drop"])
def test_a_stream_resumes_where_it_stood(packed, world_size, last):
    def made(shuffle=8):
        options = {"last": last, "rank": 0, "world_size": world_size, "fields": ["_index"]}
        return tfreel.Loader(tfreel.stream(packed), 4, shuffle=shuffle, **options)

    loader = made()
    steps = [(batch, loader.state_dict()) for batch in loader]
    following = indices(loader)
    for done, (_, state) in enumerate(steps[:-1], 1):
        other = made()
        other.load_state_dict(state)
        assert indices(other) == indices(batch for batch, _ in steps[done:])
        assert indices(other) == following
    other.load_state_dict(steps[-1][1])
    assert indices(other) == following
    with pytest.raises(tfreel.UsageError, match="other shuffle"):
        made(16).load_state_dict(state)
