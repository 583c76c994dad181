"""Makes the records of one part of a sum read as those of the whole. The core does the same."""

from typing import NamedTuple

import numpy as np

from tfreel import _native
from tfreel._records.example import parse
from tfreel._records.scanner import HEADER_SIZE


class Translation(NamedTuple):
    keys: tuple[tuple[str, str], ...] = ()  # as stored, and as read
    class_key: str = ""  # as read
    classes: tuple[int, ...] = ()  # by stored number

    def __bool__(self) -> bool:
        return bool(self.keys or self.classes)

    def then(self, later: "Translation") -> "Translation":
        """For a sum within a sum."""
        own, next_keys = dict(self.keys), dict(later.keys)
        keys = {key: next_keys.get(read, read) for key, read in own.items()}
        keys |= {key: read for key, read in next_keys.items() if key not in own.values()}
        classes = tuple(map(later.number, self.classes)) or later.classes
        class_key = later.class_key or next_keys.get(self.class_key, self.class_key)
        return Translation(tuple(keys.items()), class_key, classes)

    def number(self, stored: int) -> int:
        return self.classes[stored] if 0 <= stored < len(self.classes) else stored

    def payload(self, stored: bytes) -> bytes:
        if (features := parse(stored)) is None:
            return stored
        keys = dict(self.keys)
        features = {keys.get(key, key): value for key, value in features.items()}
        labels = features.get(self.class_key)
        if isinstance(labels, np.ndarray) and labels.dtype == np.int64:
            features[self.class_key] = np.array(list(map(self.number, labels.tolist())), np.int64)
        return _native.encode_record(features)[HEADER_SIZE:-4]
