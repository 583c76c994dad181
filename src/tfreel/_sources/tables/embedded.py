"""A table whose images lie within the same file as its other cells."""

from collections.abc import Iterator
from typing import Any

from tfreel._schema.kinds import Field
from tfreel._schema.values import widest
from tfreel._sources.files.tree import Entry
from tfreel._sources.refs import Ref
from tfreel._sources.spool import Spool
from tfreel._sources.tables.table import IMAGE_COLUMNS, Row, Table, check_width, plain_name

Attached = dict[str, tuple[Field, Ref]]  # values that are read only with their record


class EmbeddedRows:
    """Collects rows on disk, as dicts in which an image is an `Entry`."""

    def __init__(self) -> None:
        self._rows = Spool()
        self._keys: dict[str, None] = {}
        self._image_keys: set[str] = set()
        self._attached: dict[int, dict[str, Ref]] = {}  # by the number of the row
        self._fields: dict[str, Field] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, row: dict[str, Any], image_keys: list[str], attached: Attached) -> None:
        if not row.keys() <= self._keys.keys():
            self._keys |= dict.fromkeys(row)
            check_width(len(self._keys) - len(row), "The source")
        self._image_keys.update(image_keys)
        # Pickle takes several times as long for a named tuple.
        self._rows.append((row | {key: tuple(row[key]) for key in image_keys}, image_keys))
        if attached:
            self._attached[len(self._rows)] = {key: ref for key, (_, ref) in attached.items()}
            for key, (field, _) in attached.items():
                self._fields[key] = widest(key, self._fields.get(key, field), field) or field

    def table(self, name: str) -> Table:
        keys = list(self._keys)

        def rows() -> Iterator[Row]:
            for number, (row, image_keys) in enumerate(self._rows, 1):
                for key in image_keys:
                    row[key] = Entry(*row[key])
                yield number, list(map(row.get, keys))

        images = [column for column, key in enumerate(keys) if key in self._image_keys]
        images.sort(key=lambda column: plain_name(keys[column]) not in IMAGE_COLUMNS)
        return Table(
            name,
            keys,
            None,
            rows,
            images,
            len(keys),
            is_embedded=True,
            attached=self._attached,
            attached_fields=self._fields,
        )
