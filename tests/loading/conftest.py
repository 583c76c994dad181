import numpy as np
import pytest
from support import encoded, picture, write_records

import tfreel


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    """65,537 records in seven shards; `id` is the index, and classes come in order."""
    folder = tmp_path_factory.mktemp("numbers")
    for shard, ids in enumerate(np.array_split(np.arange(65537), 7)):
        with tfreel.Writer(folder / f"{shard}.tfrecord") as writer:
            writer.write_batch({"id": ids, "label": ids // 6554})
    return tfreel.open(folder)


@pytest.fixture
def pictures_path(tmp_path):
    records = (
        {
            "image": encoded(picture(i, 30 + i, 50 - i), "JPEG" if i % 2 else "PNG"),
            "label": i % 3,
            "filename": f"{i}.x",
        }
        for i in range(23)
    )
    return write_records(tmp_path / "pictures.tfrecord", records)


@pytest.fixture
def pictures(pictures_path):
    return tfreel.open(pictures_path)
