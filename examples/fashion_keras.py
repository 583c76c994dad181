"""Trains a small network on Fashion-MNIST in Keras.

tfreel pack /usr/share/datasets/fashion-mnist fashion
python examples/fashion_keras.py fashion
"""

import sys

import keras

import tfreel
from tfreel.transforms import Normalize

keras.utils.set_random_seed(0)
train, test = (tfreel.open(sys.argv[1], split=split) for split in ("train", "test"))
normalize = [Normalize(0.286, 0.353)]
model = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        keras.layers.Flatten(),
        keras.layers.Dense(128, "relu"),
        keras.layers.Dense(len(train.classes), "softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(tfreel.keras.Dataset(train, 128, shuffle=True, transform=normalize), epochs=2, verbose=2)

_, accuracy = model.evaluate(tfreel.keras.Dataset(test, 1000, transform=normalize), verbose=0)
print(f"test accuracy: {accuracy:.3f}")
