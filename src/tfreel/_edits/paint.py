"""Turns the masks of a record's objects into one mask of classes."""

import numpy as np

from tfreel._images.masks import IGNORED
from tfreel._images.steps import draw_ops
from tfreel._schema.conventions import OBJECT_PREFIX, PAINTS
from tfreel._schema.pictures import Mask, padding_for
from tfreel._schema.record import Record
from tfreel._schema.schema import OWN_MASK, Schema


class Paint:
    def __init__(self, schema: Schema) -> None:
        self._masks, self._labels = schema.roles["masks"], schema.roles["box_labels"]
        names = getattr(schema[self._labels], "names", None)
        self._dtype = dtype = "uint16" if len(names or ()) > IGNORED else "uint8"
        mask = Mask(dtype=dtype, encoding="encoded", names=names, fill=padding_for(dtype))
        roles = schema.roles | {"mask": OWN_MASK}
        self.schema = Schema({**schema, OWN_MASK: mask}, roles, schema.payload, schema.describing)

    def apply(self, record: Record) -> Record:
        whole, mask = draw_ops([], *record.size), np.zeros(record.size, np.uint16)
        patches = (patch.moved(whole) for patch in record.held(self._masks))
        numbers, key = np.asarray(record.held(self._labels)), OBJECT_PREFIX + PAINTS
        if key in record.schema:
            paints, fill = np.asarray(record.held(key)), padding_for(self._dtype)
            layers = list(zip(patches, np.where(paints < 0, fill, numbers * paints), strict=True))
        else:  # where objects overlap the smaller one shows, so that it is not hidden
            layers = sorted(zip(patches, numbers, strict=True), key=lambda pair: -pair[0].area)
        for patch, number in layers:
            mask[patch.region][patch.pixels != 0] = number
        return record.replaced({OWN_MASK: mask}, self.schema)
