import numpy as np
import pytest
from support import encoded, picture

import tfreel
from tfreel import transforms as T
from tfreel._sampling import buckets

BUCKETS = [(16, 16), (12, 24), (24, 12)]
SHAPES = [(30, 32), (20, 44), (50, 22), (40, 40), (24, 60)]
BUCKET_OF = [0, 1, 2, 0, 1]


def shaped_samples(count):
    for n in range(count):
        image = encoded(picture(n, *SHAPES[n % 5]), "JPEG")
        yield {"image": image, "n": n, "caption": f"picture {n}"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("shaped")
    tfreel.pack(shaped_samples(103), root, shuffle=False, shards=3)
    return tfreel.open(root)


@pytest.fixture(autouse=True, params=[16, 1 << 16])
def chunk(request, monkeypatch):
    monkeypatch.setattr(buckets, "_CHUNK", request.param)


def loader(data, batch_size=4, **options):
    return tfreel.Loader(data, batch_size, **{"buckets": BUCKETS, "shuffle": True, **options})


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def test_each_record_covers_its_nearest_bucket_once(data):
    batches = list(loader(data, reduced_decode=False))
    assert sorted(np.concatenate(numbers(batches))) == list(range(103))
    for batch in batches:
        assert {BUCKETS[BUCKET_OF[n % 5]] for n in batch["n"]} == {batch["image"].shape[1:3]}
        assert list(batch["caption"]) == [f"picture {n}" for n in batch["n"]]
    [image] = next(iter(loader(data[[4]], reduced_decode=False)))["image"]
    assert np.array_equal(image, T.CenterCrop((12, 24))(T.Resize((12, 30))(data[4]["image"])))


@pytest.mark.parametrize("last", ["keep", "drop", "pad"])
def test_ranks_take_the_same_bucket_at_every_step(data, last):
    loaders = [loader(data, rank=rank, world_size=3, last=last) for rank in range(3)]
    ranks = list(map(list, loaders))
    assert {*map(len, loaders), *map(len, ranks)} == {len(ranks[0])}
    assert all(len({b["image"].shape[1:] for b in step}) == 1 for step in zip(*ranks, strict=True))
    seen = [n for own in ranks for b in own for n in b["n"][b.get("_valid", slice(None))]]
    assert len(set(seen)) == len(seen) == (84 if last == "drop" else 103)


@pytest.mark.parametrize("stop", [2, 9, 25])
def test_it_resumes_at_any_step_on_any_number_of_ranks(data, stop):
    first = loader(data, transform=[T.RandomHorizontalFlip()])
    batches = iter(first)
    for _ in range(stop):
        next(batches)
    state, rest = first.state_dict(), list(batches)
    assert numbers(first.batch(0, stop + n) for n in range(len(rest))) == numbers(rest)
    expected = {n: x.tobytes() for b in rest for n, x in zip(b["n"], b["image"], strict=True)}
    found, lengths = {}, set()
    for rank in range(2):
        own = loader(
            data, 3, rank=rank, world_size=2, transform=[T.RandomHorizontalFlip()], last="pad"
        )
        own.load_state_dict(state)
        lengths.add(len(batches := list(own)))
        for b in batches:
            rows = zip(b["n"], b["image"], b["_valid"], strict=True)
            found |= {n: x.tobytes() for n, x, is_valid in rows if is_valid}
    assert (found, len(lengths)) == (expected, 1)


def test_with_a_mixture_and_steps_in_python(data):
    def invert(sample, rng):
        return {**sample, "image": 255 - sample["image"]}

    mixed = tfreel.mix([data[:80], data[80:]], [1, 1], length=60)
    plain, inverted = list(loader(mixed)), list(loader(mixed, transform=[invert]))
    assert np.concatenate([batch["_source"] for batch in plain]).sum() == 30
    for a, b in zip(plain, inverted, strict=True):
        assert np.array_equal(a["image"], 255 - b["image"])
        assert np.array_equal(a["_source"], a["n"] >= 80)


def test_planning_decodes_no_image(tmp_path, cache):
    with tfreel.Writer(tmp_path / "cut.tfrecord") as writer:
        for sample in shaped_samples(10):
            writer.write({"image": sample["image"][:-40]})
    planned = loader(tfreel.open(tmp_path), 2)
    assert len(planned) == 2 + 2 + 1
    with pytest.raises(tfreel.DataError):
        next(iter(planned))


@pytest.mark.parametrize("sizes", [[], [512], [(0, 4)], "512x512"])
def test_bad_buckets_are_refused(data, sizes):
    with pytest.raises(tfreel.UsageError, match="bucket"):
        loader(data, buckets=sizes)
