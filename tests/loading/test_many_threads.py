"""Users' threads share one dataset and one loader. The release tests run this without a GIL."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import class_folders

import tfreel
from tfreel import transforms as T
from tfreel._dataset.dataset import reader_of


def test_batches_stay_the_same_while_shards_and_memory_change_hands(tmp_path):
    photos = class_folders(tmp_path / "photos", each=20, extension="jpg", height=48, width=64)
    tfreel.pack(photos, tmp_path / "pets", shards=5)
    data = tfreel.open(tmp_path / "pets")
    steps = [T.RandomResizedCrop(24), T.TrivialAugmentWide(), lambda sample, rng: sample]

    def loader(threads):
        return tfreel.Loader(data, 4, shuffle=True, as_tuple=True, transform=steps, threads=threads)

    expected, shared = [images for images, _ in loader(1)], loader(2)

    def work(turn):
        reader_of(data).shards.attach(turn % 5)
        if turn % 20 == 0:
            return all(map(np.array_equal, (images for images, _ in loader(3)), expected))
        return np.array_equal(shared.batch(0, turn % 10)[0], expected[turn % 10])

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(400)))
