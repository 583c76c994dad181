"""The one interface of all changes to a record."""

from typing import Protocol

from tfreel._schema.record import Record
from tfreel._schema.schema import Schema


class Edit(Protocol):
    """It is made for the records of one schema, and pickles, since a cluster may apply it."""

    schema: Schema  # of the records that it gives

    def apply(self, record: Record) -> Record:
        """Raises ImageError if the record has to be skipped."""
