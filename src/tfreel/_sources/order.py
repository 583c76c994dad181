"""The order in which a source's items stand when it is read in place."""

import numpy as np

from tfreel._dataset.catalog import UNNAMED_SPLIT
from tfreel._dataset.shards import Rows
from tfreel._sources.source import Source


def items_by_split(source: Source) -> dict[str, Rows]:
    """TFRecords keep the order of their splits. Otherwise train is the first, and test the last."""
    default = "train" if any(source.splits) else UNNAMED_SPLIT
    names = [split or default for split in source.splits]
    by_item = np.array(names, object)[np.frombuffer(source.split_codes, np.int32)]
    if source.kind != "tfrecord":
        names.sort(key=lambda name: (name != "train", name == "test", name))
    return {name: np.flatnonzero(by_item == name) for name in names}
