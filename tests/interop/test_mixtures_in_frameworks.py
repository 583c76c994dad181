"""A mixture of a sum and a folder, in buckets, through each framework's loader."""

import json

import numpy as np
import pytest
from support import class_folders, run_python

import tfreel

pytestmark = pytest.mark.usefixtures("only_loopback")
OPTIONS = {"buckets": [(16, 8), (8, 12), (8, 8)], "shuffle": True, "seed": 0}
FIELDS = ["image", "label", "_source"]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    tfreel.pack(class_folders(root / "tall", each=5, height=40, width=20), root / "a")
    tfreel.pack(class_folders(root / "wide", ("ant", "dog")), root / "b", layout="inception")
    return root / "a", root / "b", class_folders(root / "c", ("bee",), 5, height=30, width=30)


@pytest.fixture
def mixed(paths):
    a, b, c = map(tfreel.open, paths)
    return tfreel.mix([a + b, c], [2, 1], length=23)


def epochs(batches):
    return [list(batches) for _ in range(4)]


@pytest.fixture
def expected(mixed):
    found = epochs(tfreel.Loader(mixed, 4, fields=FIELDS, as_tuple=True, **OPTIONS))
    assert len({images.shape[1:] for images, *_ in found[0]}) == 3
    return found


def test_torch(mixed, expected):
    import tfreel.torch

    found = [
        [(x.permute(0, 2, 3, 1).numpy(), y.numpy(), source.numpy()) for x, y, source in epoch]
        for epoch in epochs(tfreel.torch.Loader(mixed, 4, fields=FIELDS, **OPTIONS))
    ]
    np.testing.assert_equal(found, expected)


def test_tensorflow(mixed, expected):
    import tfreel.tensorflow

    data = tfreel.tensorflow.dataset(mixed, 4, fields=FIELDS, **OPTIONS)
    assert data.element_spec[0].shape.as_list() == [None, None, None, 3]
    np.testing.assert_equal([list(data.as_numpy_iterator()) for _ in range(4)], expected)


KERAS = """
import json, os, sys
os.environ["KERAS_BACKEND"] = "jax"
import keras, tfreel, tfreel.keras

a, b, c = map(tfreel.open, sys.argv[2:])
data = tfreel.keras.Dataset(tfreel.mix([a + b, c], [2, 1], length=23), 4, **json.loads(sys.argv[1]))
seen = []

class Model(keras.Model):
    def call(self, images):
        return keras.ops.cast(images[:, 0, 0, :1], "float32")

    def train_step(self, state, batch):
        seen.append([batch[0].shape[1:], batch[1].tolist()])
        return {}, state

model = Model()
model.build((4, 8, 8, 3))
model.compile("sgd", "mse", run_eagerly=True, jit_compile=False)
model.fit(data, epochs=2, verbose=0, callbacks=[data.callback()])
print(json.dumps(seen))
"""


def test_keras(paths, expected):
    seen = json.loads(run_python(KERAS, json.dumps(OPTIONS), *paths).splitlines()[-1])
    course = [[list(x.shape[1:]), y.tolist()] for epoch in expected for x, y, _ in epoch]
    assert seen == course[: 2 * len(expected[0])]
