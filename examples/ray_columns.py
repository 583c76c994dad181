"""Computes a column on Ray Data: `python ray_columns.py DATA OUTPUT.npy`.

Ray hands out record numbers. Each task loads its own records, so no image passes through Ray.
"""

import sys

import numpy as np
import ray

import tfreel
from tfreel import transforms as T

RECORDS_PER_TASK = 4096


class Embed:
    """Put your model in `__init__`, and ask `map_batches` for a GPU."""

    def __init__(self, data):
        self.data = data

    def model(self, images):
        return images.mean(axis=(1, 2), dtype=np.float32)

    def __call__(self, task):
        own = self.data[task["id"]]
        steps = [T.Resize(256), T.CenterCrop(224)]
        # Each task is a world of its own, and uses only the CPU that Ray has given it.
        loader = tfreel.Loader(own, 64, transform=steps, rank=0, world_size=1, threads=1)
        values = [self.model(batch["image"]) for batch in loader]
        return {"id": task["id"], "embedding": np.concatenate(values)}


def embeddings(data, workers=2, records_per_task=RECORDS_PER_TASK):
    tasks = ray.data.range(len(data), override_num_blocks=-(-len(data) // records_per_task))
    results = tasks.map_batches(
        Embed,
        fn_constructor_args=[data],
        batch_size=records_per_task,
        compute=ray.data.ActorPoolStrategy(size=workers),
    )
    parts = list(results.iter_batches(batch_size=None))
    # Tasks finish in any order.
    order = np.argsort(np.concatenate([part["id"] for part in parts]))
    return np.concatenate([part["embedding"] for part in parts])[order]


if __name__ == "__main__":
    np.save(sys.argv[2], embeddings(tfreel.open(sys.argv[1], split="all")))
