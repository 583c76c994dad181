"""The contenders for a run's first epoch, each with its opening and with nothing cached."""

import os
import random
import shutil
import tarfile
from pathlib import Path

from contenders import THREADS, tfreel_steps


def epoch_tfreel(files, batch, **_):
    import tfreel

    cache = Path(os.environ["TFREEL_CACHE"], "first")
    while True:
        shutil.rmtree(cache, ignore_errors=True)
        os.environ["TFREEL_CACHE"] = str(cache / os.urandom(4).hex())
        options = {"shuffle": True, "as_tuple": True, "transform": tfreel_steps("train")}
        yield sum(len(labels) for _, labels in tfreel.Loader(tfreel.open(files), batch, **options))


def samples_in(shard):
    """Yields each image's bytes and label, front to back, which is no real shuffle."""
    if shard.suffix == ".parquet":
        from pyarrow import parquet

        for rows in parquet.ParquetFile(shard).iter_batches(100, use_threads=False):
            yield from ((row["image"]["bytes"], row["label"]) for row in rows.to_pylist())
        return
    with tarfile.open(shard) as tar:
        contents = (tar.extractfile(member).read() for member in tar)
        yield from ((next(contents), int(label)) for label in contents)


def shards_in(files):
    return sorted(filter(Path.is_file, Path(files).iterdir()))


def epoch_turbojpeg(files, batch, **_):
    from peers import in_batches, listing, pooled

    while True:
        if shards := shards_in(files):
            items = (sample for shard in shards for sample in samples_in(shard))
        else:
            random.shuffle(items := listing(files))
        yield sum(pooled(in_batches(items, batch), "train"))


def epoch_usual(files, batch, **_):
    from peers import Files, sample_maker
    from torch.utils import data

    class Shards(data.IterableDataset):
        def __iter__(self):
            own = shards_in(files)[data.get_worker_info().id :: THREADS]
            return (make(*sample) for shard in own for sample in samples_in(shard))

    make = sample_maker("train")
    while True:
        is_loose = not shards_in(files)
        samples = Files(files, "train") if is_loose else Shards()
        loader = data.DataLoader(samples, batch, shuffle=is_loose, num_workers=THREADS)
        yield sum(len(labels) for _, labels in loader)
