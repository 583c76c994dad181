"""Usage: python benchmarks/serial.py FOLDER_OF_JPEGS bound

Estimates how many cores one loader can use. All that is serial, which is the GIL, the queue's lock
and the allocation of batches, is met by the thread that takes the batches, or counted as Python's.
"""

import time

import numpy as np
from detection import geometry
from timing import CROPS, drain, run_named

import tfreel
from tfreel import transforms as T

AHEAD = 16


def bound(data):
    for name, records, batch, steps, fields in [
        ("photos", "photos_packed", 64, CROPS, ["image", "label"]),
        (
            "ssd",
            "objects_packed",
            32,
            [*geometry(T, "ssd"), T.RandomPhotometricDistort(), T.Normalize()],
            ["image", "boxes", "box_labels"],
        ),
        ("raw32", "raw32", 256, None, ["image", "label"]),
    ]:
        # With one thread, the taker has a core to itself, as it would on a large machine.
        options = {"shuffle": True, "transform": steps, "fields": fields, "threads": 1}
        loader = tfreel.Loader(tfreel.open(data.get(records)), batch, prefetch=AHEAD, **options)

        def clocks(loader=loader):
            return np.array(
                [time.thread_time() + loader.stats()["python_seconds"], time.process_time()]
            )

        next(batches := iter(loader))
        start = clocks()
        drain(batches)
        waiting, whole = (clocks() - start) / (len(loader) - 1)
        # At the bound the taker never sleeps, so it is also timed on batches that lie ready.
        ready = []
        for _ in range(5):
            next(batches := iter(loader))
            time.sleep(1.5 * AHEAD * whole)
            start = clocks()
            drain(zip(range(AHEAD), batches, strict=False))
            ready.append((clocks() - start)[0] / AHEAD)
            batches.close()
        serial = np.median(ready)
        print(
            f"{name}: {serial * 1e6:.0f} us of a batch's {whole * 1e6:,.0f} are serial, which "
            f"binds at {whole / serial:.0f} cores; {waiting * 1e6:.0f} us and "
            f"{whole / waiting:.0f} cores if each batch is waited for"
        )


if __name__ == "__main__":
    run_named([bound], __doc__)
