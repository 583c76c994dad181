"""Trains a small network on Fashion-MNIST in JAX, with the plain loader.

tfreel pack /usr/share/datasets/fashion-mnist fashion
python examples/fashion_jax.py fashion
"""

import sys

import jax
import jax.numpy as jnp

import tfreel
from tfreel.transforms import Normalize

train, test = (tfreel.open(sys.argv[1], split=split) for split in ("train", "test"))
options = {"as_tuple": True, "transform": [Normalize(0.286, 0.353)]}
keys = jax.random.split(jax.random.key(0))
weights = [
    0.05 * jax.random.normal(key, shape)
    for key, shape in zip(keys, [(784, 128), (128, 10)], strict=True)
]


def predict(weights, images):
    return jax.nn.relu(images.reshape(len(images), -1) @ weights[0]) @ weights[1]


@jax.jit
def step(weights, images, targets):
    def loss(weights):
        return -jnp.mean(jnp.sum(targets * jax.nn.log_softmax(predict(weights, images)), axis=1))

    return jax.tree.map(
        lambda weight, slope: weight - 0.05 * slope, weights, jax.grad(loss)(weights)
    )


# Dropping the short last batch spares a second compilation.
loader = tfreel.Loader(train, 128, shuffle=True, one_hot=True, last="drop", **options)
for _ in range(3):
    for images, targets in loader:
        weights = step(weights, images, targets)

batches = tfreel.Loader(test, 1000, **options)
correct = sum(
    int((predict(weights, images).argmax(1) == labels).sum()) for images, labels in batches
)
print(f"test accuracy: {correct / len(test):.3f}")
