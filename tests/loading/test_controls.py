"""explain, stats, set_transform and repeats."""

import re

import numpy as np
import pytest
from support import class_folders

import tfreel
from tfreel import Loader, UsageError, _native
from tfreel import transforms as T
from tfreel._loading import loader as loader_module


def crop(side):
    return [T.RandomResizedCrop(side), T.RandAugment()]


def indices(loader):
    return np.concatenate([batch["_index"] for batch in loader])


def test_new_steps_hold_from_the_next_pass_and_its_state_resumes(pictures):
    loader = Loader(pictures, 4, shuffle=True, as_tuple=True, transform=crop(8))
    sides = []
    for images, _ in loader:
        loader.set_transform(crop(16))
        sides.append(images.shape[1])
    assert sides == [8] * 6
    batches = iter(loader)
    next(batches)
    other = Loader(pictures, 4, shuffle=True, as_tuple=True, transform=crop(16))
    other.load_state_dict(state := loader.state_dict())
    np.testing.assert_equal(list(other), list(batches))
    other.transform = crop(8)
    assert (other.transform, other.batch(0, 0)[0].shape[1]) == (tuple(crop(8)), 8)
    with pytest.raises(UsageError, match="other data, or other"):
        other.load_state_dict(state)


def test_wrong_new_steps_leave_the_old_ones(pictures):
    loader = Loader(pictures, 4, transform=crop(8))
    with pytest.raises(UsageError):
        loader.set_transform([T.MixUp(), *crop(16)])
    assert (loader.transform, loader.batch(0, 0)["image"].shape[1]) == (tuple(crop(8)), 8)


def test_a_state_tells_steps_apart_by_meaning(pictures):
    def state(*steps):
        return Loader(pictures, 4, transform=steps).state_dict()["fingerprint"]

    assert state(T.ColorJitter(0.5)) == state(T.ColorJitter([0.5, 1.5], 0))
    different = [
        state(T.Resize(8)),
        state(T.Resize(8, interpolation="bicubic")),
        state(T.RandomCrop(8, 2)),
        state(T.RandomCrop(8, (2, 3))),
        state(T.RandomCrop(8, 2, fill=1)),
        *(state(T.RandomApply([T.MixUp(alpha)], p)) for alpha in (1, 2) for p in (0.2, 1)),
        *(state(T.Views([crop(8)] * count)) for count in (1, 2)),
    ]
    assert len(set(different)) == len(different)


def test_a_map_changes_no_draw_and_no_state(pictures):
    def drawn(sample, rng):
        return sample | {"drawn": rng.random()}

    plain, mapped = (
        Loader(data, 4, shuffle=True, transform=[*crop(8), drawn], reduced_decode=False)
        for data in (pictures, pictures.map(dict))
    )
    batches = iter(plain)
    next(batches)
    mapped.load_state_dict(plain.state_dict())
    np.testing.assert_equal(list(mapped), list(batches))


def test_repeats_fill_neighbouring_positions_with_other_draws(pictures):
    options = {"shuffle": True, "fields": ["_index", "image"], "transform": crop(8)}
    loader = Loader(pictures, 23, repeats=3, **options)
    (batch,) = loader
    assert np.array_equal(batch["_index"], indices(Loader(pictures, 23, **options)).repeat(3)[:23])
    assert len({image.tobytes() for image in batch["image"]}) == 23
    assert set(indices(loader)) != set(batch["_index"])
    ranks = [Loader(pictures[:18], 3, repeats=3, rank=r, world_size=3, **options) for r in range(3)]
    assert len({indices(rank).tobytes() for rank in ranks}) == 1
    with pytest.raises(UsageError, match="repeats"):
        Loader(pictures, 23, **options).load_state_dict(loader.state_dict())


def test_repeats_stay_on_their_host(numbers):
    def seen(**options):
        loader = Loader(numbers[:20000], 100, fields=["_index"], world_size=2, hosts=2, **options)
        return indices(loader)

    assert np.array_equal(seen(rank=1, repeats=4), seen(rank=1).repeat(4)[:10000])


def test_stats_tell_waiting_from_working(pictures, monkeypatch):
    class Clock:
        now = 0.0

        def perf_counter(self):
            return self.now

    def slow(batch, pipeline):
        clock.now += 2
        return batch

    monkeypatch.setattr(loader_module, "time", clock := Clock())
    loader = Loader(pictures, 10, transform=crop(8))
    monkeypatch.setattr(loader, "_convert", slow)
    for _ in loader:
        clock.now += 5
    clock.now += 100  # between passes
    next(iter(loader))
    counts = {"samples": 33, "batches": 4}
    unused = {"decoded_in_python": 0 if _native.PNG_DECODER else counts["samples"], "seeks": 0}
    assert (
        loader.stats()
        == counts | {"seconds": 23, "waited_seconds": 8, "python_seconds": 0} | unused
    )


def places(loader):
    return [
        tuple(re.split(" +", line, maxsplit=1))
        for line in loader.explain().splitlines()
        if line[0] != " "
    ]


@pytest.mark.skipif(not _native.JPEG_DECODER, reason="built without libjpeg-turbo")
def test_explain_names_each_stage_its_place_and_the_remedy(tmp_path):
    def smudge(sample, rng):
        return sample

    source = class_folders(tmp_path / "in", extension="jpg", height=300, width=400)
    tfreel.pack(source, tmp_path / "out")
    steps = [
        *crop(8),
        smudge,
        T.Normalize(),
        T.RandomErasing(),
        T.RandomChoice([T.MixUp(), T.CutMix()]),
    ]
    loader = Loader(tfreel.open(tmp_path / "out"), 4, transform=steps)
    assert places(loader) == [
        ("core", "read and check records"),
        ("core", "decode image"),
        ("core", "RandomResizedCrop, RandAugment"),
        ("Python", "smudge"),
        ("core", "Normalize, RandomErasing"),
        ("core", "RandomChoice(MixUp, CutMix)"),
    ]
    assert "processes=N" in loader.explain()
    assert "tfreel index" not in loader.explain()
    loader.set_transform([T.Normalize(), T.RandomHorizontalFlip()])
    assert places(loader)[-1] == ("core", "RandomHorizontalFlip")
    assert "decoded whole" in loader.explain()
    (tmp_path / "out/.tfreel/train-00000.tfrecord.checkpoints").unlink()
    assert "tfreel index" in Loader(tfreel.open(tmp_path / "out"), 4, transform=crop(8)).explain()
