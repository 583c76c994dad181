"""Decides which column of a list is the image, the mask, the label and the split."""

import re
from dataclasses import dataclass, field

from tfreel._errors import DataError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.cells import text_of
from tfreel._sources.items import SourceOptions
from tfreel._sources.table import LABEL_COLUMNS, Table, plain_name
from tfreel._sources.text import split_of_folder
from tfreel._text import listed, suggestion

_SPLIT_COLUMNS = ("split", "set", "subset", "dataset", "partition")
_NEVER_LABELS = re.compile(
    r"width|height|fold|kfold|index|unnamed.*|column_\d+|.*id|caption|text|url"
)
_CLASS_ID = re.compile(r"(?!image|patient|subject|study|user|group|video).+_id")
_NUMBER = re.compile(r"-?[\d.,]+")
_BOXES_NEED_A_HEADER = (
    " If each row is a box, add a first line that names the columns, such as "
    "filename,xmin,ymin,xmax,ymax,class."
)
_COLUMN_KINDS = ("image", "mask", "label", "class", "split", "field", "text", "skip")


@dataclass
class Roles:
    """Columns, by position."""

    names: list[str]
    images: list[int] = field(default_factory=list)
    mask: int | None = None
    label: int | None = None
    split: int | None = None
    filename: int | None = None
    as_text: set[int] = field(default_factory=set)
    kept: set[int] = field(default_factory=set)  # declared as fields, so given no other role
    dropped: set[int] = field(default_factory=set)

    @property
    def fields(self) -> list[int]:
        taken = {*self.images, self.mask, self.label, self.split, self.filename, *self.dropped}
        return [column for column in range(len(self.names)) if column not in taken]

    @property
    def free(self) -> list[int]:
        return [column for column in self.fields if column not in self.kept]

    @property
    def files(self) -> list[int]:
        return self.images if self.mask is None else [*self.images, self.mask]


def find_column(table: Table, names: list[str], wanted: str, option: str) -> int:
    """By name, or by position from 1."""
    for spell in (str, plain_name):
        if spell(wanted) in (spelled := list(map(spell, names))):
            return spelled.index(spell(wanted))
    if wanted.isdecimal() and 0 < int(wanted) <= len(names):
        return int(wanted) - 1
    near = suggestion(wanted, names)
    raise UsageError(
        f"{option}: {table.name} has no column {wanted!r}.{near} It has {listed(names, 30)}."
    )


def _names(table: Table) -> list[str]:
    names = [name or f"column_{i + 1}" for i, name in enumerate(table.header or [""] * table.width)]
    seen = set()
    for name in names:
        if name in seen:
            raise DataError(f"{table.name}: two columns are called {name!r}. Rename one.")
        seen.add(name)
    return names


def _apply_options(table: Table, roles: Roles, options: SourceOptions) -> None:
    for position, (name, kind) in enumerate(options.columns):
        if kind not in _COLUMN_KINDS or (not table.header and position >= table.width):
            raise UsageError(
                f"--columns takes name:kind for up to {table.width} columns, where kind is one of "
                f"{', '.join(_COLUMN_KINDS)}; not {name}:{kind}."
            )
        column = find_column(table, roles.names, name, "--columns") if table.header else position
        if not (table.header and name.isdecimal()):
            roles.names[column] = name
        if kind in ("text", "class"):
            roles.as_text.add(column)
        if kind == "image":
            roles.images.append(column)
        elif kind in ("text", "field"):
            roles.kept.add(column)
        elif kind == "skip":
            roles.dropped.add(column)
        else:
            setattr(roles, "label" if kind == "class" else kind, column)
    if options.image_column:
        roles.images = [find_column(table, roles.names, options.image_column, "--image-column")]
    if options.label_column:
        roles.label = find_column(table, roles.names, options.label_column, "--label-column")


def _is_path(text: str) -> bool:
    return "." in text and has_image_extension(text)


def _find_images(table: Table, roles: Roles, examples: list[str]) -> None:
    possible = [column for column in table.image_columns if column in roles.free]
    if not possible:
        raise UsageError(
            f"No column of {table.name} names an image that exists; its first row is "
            f"{listed(examples, 4)}. Say where the images are with --images DIR."
        )
    plain = list(map(plain_name, roles.names))
    if "image" in plain and "filename" in plain and plain.index("image") in possible:
        roles.filename = plain.index("filename")  # as `unpack` writes it
    # Small numbers match files by chance, so a further image must be named with its extension.
    paths = {
        column: examples[column].replace("\\", "/")
        for column in possible
        if column != roles.filename and _is_path(examples[column])
    }
    if roles.mask is None and len(paths) > 1:
        roles.mask = next((c for c in paths if re.search("mask|seg", plain[c])), None)
    paths = {column: path for column, path in paths.items() if column != roles.mask}
    # A path in one column and its file name in another are one image.
    file_names = {path.rpartition("/")[2] for path in paths.values()}
    if len(file_names) == 1 and file_names & set(paths.values()):
        roles.images = [max(paths, key=lambda column: "/" in paths[column])]
    else:
        roles.images = sorted(paths) or possible[:1]
    if not table.header and len(roles.images) == 2:
        roles.names[roles.images[0]], roles.names[roles.images[1]] = "left", "right"


def _find_label(table: Table, roles: Roles, examples: list[str]) -> int | None:
    filled = {plain_name(roles.names[c]): c for c in roles.free if examples[c]}
    if named := [filled[name] for name in LABEL_COLUMNS if name in filled]:
        return named[0]
    possible = [
        column
        for name, column in filled.items()
        if not (table.header and _NEVER_LABELS.fullmatch(name)) and not _is_path(examples[column])
    ]
    # Kaggle's hotel_id or landmark_id, where nothing else could be the label.
    if not possible and table.width == 2:
        possible = [c for name, c in filled.items() if _CLASS_ID.fullmatch(name)]
    if len(possible) > 1 and len(roles.files) == 1:
        names = listed([roles.names[column] for column in possible], 12)
        may_be_boxes = not table.header and sum(bool(_NUMBER.fullmatch(e)) for e in examples) >= 4
        raise UsageError(
            f"{table.name}: which column is the label? Choose from {names} with "
            "--label-column, or pass --no-labels. The others are kept as fields."
            + (_BOXES_NEED_A_HEADER if may_be_boxes else "")
        )
    return possible[0] if len(possible) == 1 else None


def _names_splits(table: Table, column: int) -> bool:
    if table.is_json and table.header and table.header[column] == "split":
        return True  # `unpack` writes splits of any name
    values = {text_of(cells[column]) for _, cells in table.full_rows()} - {""}
    return 2 * sum(split_of_folder(value) is not None for value in values) > len(values)


def _first_values(table: Table) -> list[str]:
    """Of each column; empty if it has none."""
    found = [""] * table.width
    for _, cells in table.full_rows():
        found = [old or text_of(cell) for old, cell in zip(found, cells, strict=True)]
        if all(found):
            break
    return found


def assign_roles(table: Table, options: SourceOptions) -> Roles:
    roles, examples = Roles(_names(table)), _first_values(table)
    _apply_options(table, roles, options)
    if not roles.images:
        _find_images(table, roles, examples)
    if roles.split is None:
        named = (c for c in roles.free if plain_name(roles.names[c]) in _SPLIT_COLUMNS)
        roles.split = next((column for column in named if _names_splits(table, column)), None)
    roles.dropped |= {
        c for c in roles.free if not examples[c] and roles.names[c].startswith("column_")
    }
    if roles.label is None and options.wants_labels is not False and not options.masks:
        roles.label = _find_label(table, roles, examples)
    return roles
