"""Sums, mixtures, buckets and folders that are read in place give the CPU's batches."""

import numpy as np
import pytest
from gpu.test_same_bytes import detailed
from loading.test_objects import PAIRS
from painted import painted_scenes
from support import save

import tfreel
from tfreel import transforms as T

BUCKETS = [(48, 48), (32, 64), (64, 32)]
SHAPES = [(300, 310), (200, 420), (430, 220)]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two packed datasets whose keys and class numbers differ, and a folder."""
    root = tmp_path_factory.mktemp("sources")
    for source, classes in enumerate([("cat", "dog"), ("ant", "cat"), ("bee", "dog")]):
        for n in range(6):
            save(
                root / f"{source}/{classes[n % 2]}/{n}.jpg",
                detailed(6 * source + n, *SHAPES[n % 3]),
            )
    tfreel.pack(root / "0", root / "plain")
    tfreel.pack(root / "1", root / "inception", layout="inception")
    sources = [tfreel.open(root / name) for name in ("plain", "inception", "2")]
    list(tfreel.Loader(sources[2], 6, transform=[T.Resize((8, 8))]))  # notes its seek points
    return sources


def test_a_sum_mixes_its_labels_by_the_merged_classes(gpu, sources):
    steps = [T.RandomResizedCrop(40), T.Normalize(), T.MixUp()]
    found, _ = gpu.check(sources[0] + sources[1], steps, 4, as_tuple=True)
    assert (gpu.decoded, gpu.redone) == (12, 0)
    assert found.batch(0, 0)[1].shape == (4, len(["cat", "dog", "background", "ant"]))


@pytest.mark.parametrize(
    "steps", [None, [T.RandomHorizontalFlip(), T.RandAugment(), T.Normalize()]]
)
@pytest.mark.parametrize("place", [{}, {"rank": 1, "world_size": 2, "last": "pad"}])
def test_a_mixture_of_a_sum_and_a_folder_in_buckets(gpu, sources, steps, place):
    mixed = tfreel.mix([sources[0] + sources[1], sources[2]], [2, 1])
    options = {"buckets": BUCKETS, "fields": ["image", "label", "_source"], **place}
    _, expected = gpu.check(mixed, steps, 4, **options)
    batches = list(map(expected.batch, [0] * len(expected), range(len(expected))))
    assert {batch["image"].shape[1:3] for batch in batches} == set(BUCKETS)
    assert (gpu.decoded, gpu.redone) == (sum(len(batch["label"]) for batch in batches), 0)


def test_a_folder_is_decoded_on_the_card_from_its_second_epoch(gpu, sources, cache):
    folder = tfreel.open(sources[2]._reader.catalog.name)
    list(gpu.loader(folder, 3, transform=[T.RandomResizedCrop(40)]))
    first = gpu.decoded
    gpu.check(folder, [T.RandomResizedCrop(40)], 3)
    assert (gpu.decoded - first, gpu.redone) == (6, 0)


def test_objects_follow_their_buckets(gpu, tmp_path):
    for name, size in (("wide", (400, 800)), ("tall", (800, 420))):
        tfreel.pack(painted_scenes(3, *size), tmp_path / name, encode="jpeg")
    both = sum(tfreel.open(tmp_path / name, schema=PAIRS) for name in ("wide", "tall"))
    fields = ["image", "boxes", "box_labels", "masks", "keypoints"]
    gpu.check(both, [T.RandomHorizontalFlip()], 3, buckets=BUCKETS, fields=fields)
    assert (gpu.decoded, gpu.redone) == (6, 0)


def test_a_state_saved_on_the_cpu_resumes_on_the_card(gpu, sources):
    mixed = tfreel.mix(sources, [3, 2, 1], length=20)
    options = {"shuffle": True, "buckets": BUCKETS, "fields": ["image", "_source"]}
    saver, resumer = tfreel.Loader(mixed, 3, **options), gpu.loader(mixed, 3, **options)
    batches = iter(saver)
    next(batches), next(batches)
    resumer.load_state_dict(saver.state_dict())
    np.testing.assert_equal(list(map(gpu.on_host, resumer)), list(batches))
