"""Decides which column of a list is the image, the mask, the label and the split."""

import contextlib
import itertools
import re
from dataclasses import dataclass, field
from typing import Any

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.conventions import is_dense_key
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._sources.detect.mask_signs import are_masks, is_named_as_mask, relation
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.splits import split_of_folder
from tfreel._sources.files.text import are_sentences
from tfreel._sources.options import SourceOptions
from tfreel._sources.tables.box_cells import BOX_COLUMN, BOX_LABELS, boxes_in
from tfreel._sources.tables.cells import structure_in, text_of
from tfreel._sources.tables.flags import flag_columns, is_set
from tfreel._sources.tables.points import Columns, find_points, stated_points
from tfreel._sources.tables.table import LABEL_COLUMNS, Table, plain_name
from tfreel._text import listed, suggestion

_SPLIT_COLUMNS = ("split", "set", "subset", "dataset", "partition")
_CAPTION_COLUMNS = ("caption", "captions", "text", "txt", "prompt")
_BOOKKEEPING = re.compile(r"(original_)?(width|height)|k?fold|index|unnamed.*|column_\d+|is_valid")
_NEVER_LABELS = re.compile(
    rf"{_BOOKKEEPING.pattern}|.*id|caption|text|url|key|status|error_message|exif|sha256|md5"
    r"|remarks?|notes|comment_number"
)
_CLASS_ID = re.compile(r"(?!image|patient|subject|study|user|group|video).+_id")
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_AMOUNT = re.compile(r"(?!0\d)" + _NUMBER.pattern)  # whereas 0042 is a transcript
_NUMBERS = re.compile(r"[-\d.]+([\s,;]+[-\d.]+)+")
_FRACTION = re.compile(r"\d[.,]\d*[1-9]")
_SPLIT_FLAG = re.compile(r"is_?(train|test|valid|validation|val)(ing)?(_image)?")
_SAYS_CLASS = re.compile(r"class|categor|breed|species|tags|labels")
_FEWEST_CAPTIONS, _NEW = 20, 0.9
_BOXES_NEED_A_HEADER = (
    " If each row is a box, add a first line that names the columns, such as "
    "filename,xmin,ymin,xmax,ymax,class."
)
_COLUMN_KINDS = (
    "image",
    "mask",
    "dense",
    "label",
    "class",
    "split",
    "caption",
    "point",
    "field",
    "text",
    "skip",
)


@dataclass
class Roles:
    """Columns, by position."""

    names: list[str]
    images: list[int] = field(default_factory=list)
    mask: int | None = None
    maps: list[int] = field(default_factory=list)  # further masks, and measurements
    kinds: dict[int, type[Image]] = field(default_factory=dict)  # of pictures, where that is known
    label: int | None = None
    split: int | None = None
    filename: int | None = None
    caption: int | None = None  # a field like any other, but never the label
    objects: int | None = None  # all of the image's boxes
    object_labels: int | None = None
    flags: list[int] = field(default_factory=list)  # one for each class
    targets: list[int] = field(default_factory=list)  # the parts of one vector
    points: Columns = field(default_factory=dict)
    other_labels: list[int] = field(default_factory=list)  # fields that could be the label
    as_text: set[int] = field(default_factory=set)
    kept: set[int] = field(default_factory=set)  # declared as fields, so given no other role
    dropped: set[int] = field(default_factory=set)

    @property
    def fields(self) -> list[int]:
        taken = {
            *self.images,
            *self.maps,
            self.mask,
            self.label,
            self.split,
            self.filename,
            *self.dropped,
        }
        taken |= {self.objects, self.object_labels, *self.flags, *self.targets}
        taken |= {column for pair in self.points.values() for column in pair}
        return [column for column in range(len(self.names)) if column not in taken]

    @property
    def free(self) -> list[int]:
        return [column for column in self.fields if column not in {*self.kept, self.caption}]

    @property
    def files(self) -> list[int]:
        return [*self.images, *self.maps, *([] if self.mask is None else [self.mask])]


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


def _flag_columns(table: Table, roles: Roles, columns: list[int], finder: Finder) -> list[int]:
    def names_a_file(cells: list[Any]) -> bool:
        named = (text_of(cells[column]) for column in roles.images or table.image_columns)
        return table.is_embedded or any(map(finder.knows, named))

    return flag_columns(table, columns, names_a_file)


def _holds_numbers(table: Table, column: int, form: re.Pattern[str] = _NUMBER) -> bool:
    cells = [text for row in table.first_rows if (text := text_of(row[column]))]
    return 2 * sum(bool(form.fullmatch(text)) for text in cells) > len(cells)


def _holds_decimals(table: Table, column: int) -> bool:
    has_fractions = any(_FRACTION.search(text_of(row[column])) for row in table.first_rows)
    return has_fractions and _holds_numbers(table, column)


def _is_new_on_every_row(table: Table, column: int, name: str) -> bool:
    """Number plates and transcripts are captions, since a class has more than one image."""
    texts = [row[column] for row in table.first_rows if isinstance(row[column], str)]
    if len(texts) < _FEWEST_CAPTIONS or _SAYS_CLASS.search(plain_name(name)):
        return False
    if all(_AMOUNT.fullmatch(text) or _NUMBERS.fullmatch(text) for text in texts):
        return False
    every = [text_of(cells[column]) for _, cells in table.full_rows()]
    is_list = any("|" in text or text.startswith(("[", "{")) for text in texts)
    return len(set(every)) >= _NEW * len(every) and not is_list


def split_in(cell: Any, column: str) -> str | None:
    """Under a name such as is_valid, the cell is a flag."""
    text = text_of(cell)
    if text and (flag := _SPLIT_FLAG.fullmatch(plain_name(column))):
        marked = "val" if flag[1].startswith("val") else flag[1]
        return marked if is_set(text) else "test" if marked == "train" else "train"
    return split_of_folder(text) or text or None


def _apply_options(table: Table, roles: Roles, finder: Finder, options: SourceOptions) -> None:
    coordinates = []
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
            roles.kinds[column] = Image
        elif kind == "dense" or (kind == "mask" and roles.mask is not None):
            roles.maps.append(column)
            roles.kinds[column] = Dense if kind == "dense" else Mask
        elif kind in ("text", "field"):
            roles.kept.add(column)
        elif kind == "point":
            coordinates.append(column)
        elif kind == "skip":
            roles.dropped.add(column)
        else:
            setattr(roles, "label" if kind == "class" else kind, column)
    roles.points = stated_points(roles.names, coordinates)
    if options.image_column:
        roles.images = [find_column(table, roles.names, options.image_column, "--image-column")]
    if options.label_column and "," in options.label_column not in roles.names:
        names = options.label_column.split(",")
        columns = [find_column(table, roles.names, n.strip(), "--label-column") for n in names]
        if len(_flag_columns(table, roles, columns, finder)) == len(columns):
            roles.flags = columns
        elif odd := [column for column in columns if not _holds_numbers(table, column)]:
            raise UsageError(
                f"--label-column takes several columns only if they hold flags or numbers. "
                f"{roles.names[odd[0]]!r} of {table.name} does not."
            )
        else:
            roles.targets = columns
    elif options.label_column:
        roles.label = find_column(table, roles.names, options.label_column, "--label-column")


def _is_path(text: str) -> bool:
    return "." in text and (has_image_extension(text) or text.lower().endswith(".npy"))


def _is_no_label(cell: Any) -> bool:
    """Such as the turns of a conversation."""
    parts = cell if isinstance(cell, list) else [cell]
    return any(isinstance(part, bytes | dict | list) for part in parts)


def _find_images(table: Table, roles: Roles, examples: list[str], finder: Finder) -> None:
    possible = [column for column in table.image_columns if column in roles.free]
    if not possible:
        raise UsageError(
            f"No column of {table.name} names an image that exists; its first row is "
            f"{listed(examples, 4)}. Say where the images are with --images DIR."
        )
    plain = list(map(plain_name, roles.names))
    if table.is_embedded:
        roles.images = possible
        roles.filename = plain.index("filename") if "filename" in plain else None
        return
    if "image" in plain and "filename" in plain and plain.index("image") in possible:
        roles.filename = plain.index("filename")  # as `unpack` writes it
    # Small numbers match files by chance, so a further image must be named with its extension.
    paths = {
        column: examples[column].replace("\\", "/")
        for column in possible
        if column != roles.filename and finder.is_picture(examples[column])
    }
    if roles.mask is None and len(paths) > 1:
        roles.mask = next((c for c in paths if re.search("mask|seg", plain[c])), None)
    if len(measured := [c for c in paths if is_dense_key(plain[c]) and c != roles.mask]) < len(
        paths
    ):
        roles.maps += measured
    paths = {c: path for c, path in paths.items() if c != roles.mask and c not in roles.maps}
    # A path in one column and its file name in another are one image.
    file_names = {path.rpartition("/")[2] for path in paths.values()}
    if len(file_names) == 1 and file_names & set(paths.values()):
        roles.images = [max(paths, key=lambda column: "/" in paths[column])]
    else:
        roles.images = sorted(paths) or possible[:1]


def _find_mask(table: Table, roles: Roles, finder: Finder) -> None:
    """Of two columns of images, one may hold masks. Otherwise they are a pair."""
    pairs = []
    for _, cells in itertools.islice(table.full_rows(), 5):
        with contextlib.suppress(ImageError):
            one, other = (table.file_in(cells, column, finder) for column in roles.images)
            pairs.append((one, other))
    for column, own in ((1, pairs), (0, [pair[::-1] for pair in pairs])):
        name = plain_name(roles.names[roles.images[column]])
        is_named = bool(re.search("mask|seg|label|annot|^gt", name))
        is_named |= any(is_named_as_mask(b) and not is_named_as_mask(a) for a, b in own)
        if name not in ("left", "right") and are_masks(own, is_named=is_named):
            roles.mask = roles.images.pop(column)
            return
    if not table.header and pairs:
        is_dense = is_dense_key(pairs[0][1].path) or relation(pairs, is_named=False) == "dense"
        first, second = roles.images
        roles.names[first], roles.names[second] = (
            ("image", "depth") if is_dense else ("left", "right")
        )
        roles.maps += [roles.images.pop()] if is_dense else []


def _holds_boxes(table: Table, column: int, name: str) -> bool:
    cell = table.first_values[column]
    if cell is None:  # a test set
        return table.is_embedded and bool(BOX_COLUMN.fullmatch(name))
    try:
        boxes = boxes_in(cell)
    except ValueError:
        return True  # reading it will say what is wrong
    value = structure_in(cell)
    if isinstance(value, dict) and name == "objects" and isinstance(value.get("bbox"), list):
        return True  # Hugging Face's, even if the first box is damaged
    is_described = isinstance(value, dict) or any(b.order or b.name for b in boxes or ())
    return bool(boxes) and (is_described or bool(BOX_COLUMN.fullmatch(name)) or not table.header)


def _find_objects(table: Table, roles: Roles) -> None:
    names = {plain_name(roles.names[column]): column for column in roles.free}
    roles.objects = next((c for name, c in names.items() if _holds_boxes(table, c, name)), None)
    boxes = None
    with contextlib.suppress(ValueError):
        boxes = None if roles.objects is None else boxes_in(table.first_values[roles.objects])
    if boxes and boxes[0].name is None:
        stated = (
            names[name] for name in BOX_LABELS if names.get(name, roles.objects) != roles.objects
        )
        roles.object_labels = next(stated, None) if roles.label is None else roles.label
        roles.label = None


def _holds_sentences(table: Table, column: int) -> bool:
    return are_sentences([text_of(cells[column]) for cells in table.first_rows])


def _is_text(cell: Any) -> bool:
    return isinstance(cell[0] if isinstance(cell, list) else cell, str)


def _find_label(table: Table, roles: Roles, examples: list[str], finder: Finder) -> None:
    filled = {plain_name(roles.names[c]): c for c in roles.free if examples[c]}
    stated = [column for column in table.class_names if column in roles.free]
    if named := [*(filled[name] for name in LABEL_COLUMNS if name in filled), *stated]:
        roles.label, *roles.other_labels = dict.fromkeys(named)
        return
    possible = [
        column
        for name, column in filled.items()
        if not (table.header and _NEVER_LABELS.fullmatch(name))
        and not (_is_path(examples[column]) or _is_no_label(table.first_values[column]))
    ]
    if roles.caption is None:
        roles.caption = next((c for c in possible if _holds_sentences(table, c)), None)
        if roles.caption is not None:
            possible.remove(roles.caption)
    # A class may well be called squid.
    maybe = [c for n, c in filled.items() if not (table.header and _BOOKKEEPING.fullmatch(n))]
    flags = _flag_columns(table, roles, maybe, finder) if len(maybe) > 1 else []
    if len(flags) > 1 and set(possible) <= set(flags):
        roles.flags = flags
        return
    # Kaggle's hotel_id or landmark_id, where nothing else could be the label.
    if not possible and table.width == 2:
        possible = [c for name, c in filled.items() if _CLASS_ID.fullmatch(name)]
    is_labelled = len(roles.files) > 1 or roles.caption is not None or bool(roles.points)
    if len(possible) == 1 and not ((table.is_embedded and is_labelled) or roles.points):
        roles.label = possible[0]
    elif possible and not is_labelled and all(_holds_decimals(table, c) for c in possible):
        roles.targets = possible
    elif is_labelled or not possible:
        roles.other_labels = possible
    else:
        names = listed([roles.names[column] for column in possible], 12)
        may_be_boxes = not table.header and sum(bool(_NUMBER.fullmatch(e)) for e in examples) >= 4
        several = " Several columns of flags or numbers are named with commas between."
        raise UsageError(
            f"{table.name}: which column is the label? Choose from {names} with "
            f"--label-column, or pass --no-labels. The others are kept as fields.{several}"
            + _BOXES_NEED_A_HEADER
            * may_be_boxes
        )


def _names_splits(table: Table, column: int) -> bool:
    if table.is_json and table.header and table.header[column] == "split":
        return True  # `unpack` writes splits of any name
    values = {text_of(cells[column]) for _, cells in table.full_rows()} - {""}
    return 2 * sum(split_of_folder(value) is not None for value in values) > len(values)


def find_split(table: Table, names: dict[str, int]) -> int | None:
    """`names` are the free columns. Under any name but a label's, the cells may speak for one."""
    for name, column in names.items():
        if name in _SPLIT_COLUMNS and _names_splits(table, column):
            return column
        is_flag = _SPLIT_FLAG.fullmatch(name) and flag_columns(table, [column], bool)
        if is_flag and len({is_set(cells[column]) for _, cells in table.full_rows()}) > 1:
            return column
    for name, column in names.items() if table.width > 2 else ():
        if name not in LABEL_COLUMNS and split_of_folder(text_of(table.first_values[column])):
            values = {text_of(cells[column]) for _, cells in table.full_rows()}
            splits = set(map(split_of_folder, values - {""}))
            if "train" in splits and len(splits) > 1 and None not in splits:
                return column
    return None


def assign_roles(table: Table, finder: Finder, options: SourceOptions) -> Roles:
    roles, examples = Roles(_names(table)), list(map(text_of, table.first_values))
    _apply_options(table, roles, finder, options)
    if not roles.images:
        _find_images(table, roles, examples, finder)
        if len(roles.images) == 2 and roles.mask is None:
            _find_mask(table, roles, finder)
    names = {plain_name(roles.names[column]): column for column in roles.free}
    if roles.split is None:
        roles.split = find_split(table, names)
    if roles.caption is None:
        named = (names[name] for name in _CAPTION_COLUMNS if name in names)
        roles.caption = next((c for c in named if _is_text(table.first_values[c])), None)
    roles.dropped |= {
        c for c in roles.free if not examples[c] and roles.names[c].startswith("column_")
    }
    _find_objects(table, roles)
    if roles.objects is None and not roles.points and options.wants_labels is not False:
        roles.points = find_points(table, roles.free)
    is_labelled = (
        roles.label is not None or roles.flags or roles.targets or roles.objects is not None
    )
    if not is_labelled and options.wants_labels is not False and not options.masks:
        _find_label(table, roles, examples, finder)
        at, is_stated = roles.label, options.has_class_names or options.label_sep
        is_open = roles.caption is None and not (is_stated or table.class_names)
        if at is not None and is_open and _is_new_on_every_row(table, at, roles.names[at]):
            roles.label, roles.caption = None, at
    name = "" if roles.caption is None else plain_name(roles.names[roles.caption])
    if roles.caption is not None and (name in LABEL_COLUMNS or re.fullmatch(r"column_\d+", name)):
        roles.names[roles.caption] = "caption"
    return roles


def as_options(table: Table, roles: Roles) -> dict[str, Any]:
    """Returns the keywords under which no column is left to be guessed."""
    kinds = dict.fromkeys(roles.fields, "field") | dict.fromkeys(roles.dropped, "skip")
    kinds |= dict.fromkeys(roles.as_text, "text")
    kinds |= {column: "point" for pair in roles.points.values() for column in pair}
    kinds |= dict.fromkeys(roles.images, "image")
    kinds |= {c: "mask" if roles.kinds.get(c) is Mask else "dense" for c in roles.maps}
    single = {roles.mask: "mask", roles.split: "split", roles.caption: "caption"}
    single[roles.label] = "class" if roles.label in roles.as_text else "label"
    kinds |= {column: kind for column, kind in single.items() if column is not None}
    names = table.header or roles.names
    names = [
        n if n and not re.search(r"[,:]|^\s|\s$", n) else str(c) for c, n in enumerate(names, 1)
    ]
    several = ",".join(names[column] for column in roles.flags or roles.targets)
    if not table.header:  # its columns are named in order
        kinds = {c: kinds.get(c, "field") for c in range(len(names))}
    first = [*roles.images, *([] if roles.mask is None else [roles.mask])] if table.header else []
    columns = {names[column]: kinds[column] for column in [*first, *sorted(kinds)]}
    is_sayable = roles.filename is None and (table.header or roles.objects is None)
    return {"columns": columns if is_sayable else None, "label_column": several or None}
