"""A dataset's fields and roles, and the samples that they describe."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import tfreel
from tfreel._errors import DataError, ImageError, RecordLocation, UsageError
from tfreel._images.patches import Patch
from tfreel._native import Ops
from tfreel._records.example import Features, PayloadKind, parse
from tfreel._schema.boxes import Boxes
from tfreel._schema.conventions import BOX_LABEL
from tfreel._schema.describing import find_describing
from tfreel._schema.keypoints import POINT_NAMES, Keypoints
from tfreel._schema.kinds import Field, Mismatch, Sequence, Text
from tfreel._schema.numbers import Label
from tfreel._schema.pictures import Image, Mask
from tfreel._text import listed, suggestion

# A source's own keys, until a layout names them. No key of a user's can be one of these.
OWN_IMAGE, OWN_MASK, OWN_LABEL, OWN_BOXES, OWN_POINTS, OWN_NAME = (
    f"\0{role}" for role in ("image", "mask", "label", "boxes", "keypoints", "name")
)
NAME_KEYS = (
    OWN_NAME,
    "filename",
    "image/filename",
    "file_name",
    "image_name",
    "image/file_name",
    "path",
)
_CAPTION_KEYS = ("caption", "captions", "image/caption", "txt", "text")
SIZE_KEYS = (("image/height", "image/width"), ("height", "width"))


class Sample(dict[str, Any]):
    """A record's values by stored key, in which a role finds its field too."""

    roles: Mapping[str, str] = {}

    def _key(self, name: Any) -> Any:
        return name if super().__contains__(name) else self.roles.get(name, name)

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(self._key(name))

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(self._key(name), value)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._key(name))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class Schema(Mapping[str, Field]):
    """Fields by stored key. `roles` maps "image", "label" and the like to their keys."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        roles: Mapping[str, str],
        payload: PayloadKind = "Example",
        describing: Mapping[str, str] | None = None,
    ) -> None:
        """`describing` has the features that describe the image, with what each one states."""
        self._fields = dict(fields)
        if describing is None:
            describing = find_describing(fields, roles.get("image", ""))
        self.describing = {key: aspect for key, aspect in describing.items() if key in fields}
        self.roles = dict(roles)
        self.roles |= {r: k for r, k in self._implied(roles).items() if r not in roles}
        self.payload = payload

    def _implied(self, roles: Mapping[str, str]) -> dict[str, str]:
        """The roles that follow from the fields, which stored manifests may leave out."""
        texts = (key for key in _CAPTION_KEYS if _is_text(self._fields.get(key)))
        lists = ((key, getattr(field, "item", None)) for key, field in self._fields.items())
        found = {
            "caption": next(texts, None) if "image" in roles else None,
            "masks": next(
                (k for k, item in lists if type(item) is Mask and k in self.object_keys), None
            ),
            "keypoints": next(iter(self.keys_of(Keypoints)), None),
        }
        return {
            role: key
            for role, key in found.items()
            if key and self._fields.get(role) in (None, self._fields[key])
        }

    def __getitem__(self, name: str) -> Field:
        return self._fields[name if name in self._fields else self.roles[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return "{\n" + "".join(f"    {k!r}: {v!r},\n" for k, v in self._fields.items()) + "}"

    def key_of(self, name: str) -> str:
        if name not in self:
            near = suggestion(str(name), dict.fromkeys([*self, *self.roles]))
            raise UsageError(f"No field is called {name!r}.{near} The fields: {listed(self, 30)}.")
        return name if name in self._fields else self.roles[name]

    def with_field(self, key: str, field: Field) -> "Schema":
        return self.with_fields({**self._fields, key: field})

    def with_fields(self, fields: Mapping[str, Field]) -> "Schema":
        """Returns a schema of just these fields, in which they keep their roles."""
        roles = {role: key for role, key in self.roles.items() if key in fields}
        return Schema(fields, roles, self.payload, self.describing)

    def renamed(self, keys: Mapping[str, str]) -> "Schema":
        """Returns the schema of the same records, once those features have other keys."""
        fields = {keys.get(k, k): field._renamed(keys) for k, field in self._fields.items()}
        roles = {role: keys.get(key, key) for role, key in self.roles.items()}
        describing = {keys.get(key, key): aspect for key, aspect in self.describing.items()}
        return Schema(fields, roles, self.payload, describing)

    @property
    def fields(self) -> Mapping[str, Field]:
        """The fields by their stored keys alone, and not by role."""
        return self._fields

    @property
    def name_key(self) -> str | None:
        """The field that says which file a record came from."""
        return next((key for key in NAME_KEYS if isinstance(self._fields.get(key), Text)), None)

    @property
    def class_key(self) -> str | None:
        """The field whose numbers `classes` names."""
        keys = (self.roles.get(role, "") for role in ("label", "box_labels", "mask"))
        return next((key for key in keys if isinstance(self._fields.get(key), Label | Mask)), None)

    @property
    def class_keys(self) -> list[str]:
        """All the fields that `classes` serves. Tags and boxes that were packed share them."""
        key, boxes = self.class_key, self._fields.get(BOX_LABEL)
        names = getattr(self._fields.get(key or ""), "names", None)
        shares = key != BOX_LABEL and isinstance(boxes, Label) and boxes.names in (None, names)
        return [key, *([BOX_LABEL] if shares else [])] if key else []

    def keys_of(self, kind: type[Field]) -> list[str]:
        """Those of exactly this kind, with the one that has a role first."""
        keys = [key for key, field in self._fields.items() if type(field) is kind]
        return sorted(keys, key=lambda key: key not in self.roles.values())

    @cached_property
    def object_keys(self) -> frozenset[str]:
        """Fields with one entry a box, coordinates included."""
        boxes = [field for field in self._fields.values() if isinstance(field, Boxes)]
        keys = frozenset(key for field in boxes for key in (*field.keys, *field.parallel))
        return keys | self.point_parts

    @cached_property
    def instance_keys(self) -> frozenset[str]:
        """Fields with one mask a box."""
        items = {key: getattr(self._fields.get(key), "item", None) for key in self.object_keys}
        return frozenset(key for key, item in items.items() if isinstance(item, Mask))

    @cached_property
    def point_parts(self) -> frozenset[str]:
        """The flat features that the keypoints are made of."""
        points = [field for field in self._fields.values() if isinstance(field, Keypoints)]
        return frozenset(key for field in points for key in (*field.keys, POINT_NAMES))

    @cached_property
    def helper_keys(self) -> frozenset[str]:
        """Features that only describe another one, and are no fields themselves."""
        described = (f"{key}/{part}" for key in self._fields for part in ("shape", "dtype"))
        return frozenset(key for key in described if key not in self._fields)

    def parse(self, payload: bytes, place: RecordLocation) -> Features:
        features = {"payload": [payload]} if self.payload == "other" else parse(payload)
        if features is None:
            raise place.corrupt("its checksums are right, but it is not an Example as others are")
        return features

    def features_of(self, key: str) -> list[str]:
        """The stored features that `read` looks at, apart from those that tell the size."""
        return [key, *self._fields[key]._helper_keys()]

    @property
    def size_features(self) -> list[str]:
        """The stored features that `picture_size` looks at."""
        image = self.roles.get("image", "")
        own = self.features_of(image) if isinstance(self._fields.get(image), Image) else []
        return [*own, *(key for keys in SIZE_KEYS for key in keys)]

    def picture_size(
        self, features: Features, place: RecordLocation, key: str | None = None
    ) -> Any:
        """Height and width, without decoding; None if the record does not tell."""
        key = key or self.roles.get("image", "")
        field = self._fields.get(key)
        try:
            if isinstance(field, Image) and not field._is_missing(features.get(key)):
                return field._size(features[key], features)
        except (Mismatch, ImageError) as error:
            raise self.explain(error, key, features, place) from None
        for keys in SIZE_KEYS:
            sides = [features.get(side) for side in keys]
            if all(isinstance(s, np.ndarray) and len(s) == 1 and np.isfinite(s[0]) for s in sides):
                return tuple(int(features[side][0]) for side in keys)
        return None

    def read(
        self,
        key: str,
        features: Features,
        place: RecordLocation,
        ops: Ops | None = None,
        reduced: bool = False,
        size: tuple[int, int] | None = None,
    ) -> Any:
        """One field's value. `ops` are applied to an image or a mask while it is decoded.

        `size` is the image's, if that is known already.
        """
        field, value = self._fields[key], features.get(key)
        try:
            if isinstance(field, Boxes):
                return field._boxes(features, size or self.picture_size(features, place))
            if isinstance(field, Keypoints):
                return field._points(features, size or self.picture_size(features, place))
            if isinstance(field, Image) and not field._is_missing(value):
                return field._decode(value, features, ops, reduced)
            if key in self.instance_keys:
                patches = self.held(key, features, place)
                return _stacked(patches, size or self.picture_size(features, place))
            # Converters write no object keys at all for a picture without objects.
            return field._read([] if value is None and key in self.object_keys else value, features)
        except (Mismatch, ImageError) as error:
            raise self.explain(error, key, features, place) from None

    def held(self, key: str, features: Features, place: RecordLocation) -> Any:
        """One field's value, without the work that changing and storing it again does not need.

        A picture stays the file that it is, and instance masks come as patches.
        """
        field, value = self._fields[key], features.get(key)
        if not isinstance(getattr(field, "item", field), Image):
            return self.read(key, features, place)
        try:
            found = field._held(
                [] if value is None and key in self.object_keys else value, features
            )
            if key in self.instance_keys:
                return [Patch.decoded(m) if isinstance(m, bytes) else Patch.of(m) for m in found]
            return found
        except (Mismatch, ImageError) as error:
            raise self.explain(error, key, features, place) from None

    def sample(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A plain dict where that serves, since some frameworks treat a subclass as opaque."""
        roles = {role: key for role, key in self.roles.items() if role != key and key in values}
        if not roles:
            return dict(values)
        sample = Sample(values)
        sample.roles = roles
        return sample

    def decode(self, features: Features, place: RecordLocation) -> dict[str, Any]:
        values = {key: self.read(key, features, place) for key in self._fields}
        for key in features.keys() - values.keys() - self.helper_keys:
            values[key] = features[key]  # inference never saw it, so it comes as stored
        return self.sample(values)

    def describe(self, features: Features, place: RecordLocation) -> str:
        """The place, and the record's source file where it names one."""
        name = features.get(self.name_key or "")
        if isinstance(name, list) and name:
            return f"{place} ({name[0].decode(errors='replace')})"
        return str(place)

    def explain(
        self, error: Exception, key: str, features: Features, place: RecordLocation
    ) -> DataError:
        where = f"{self.describe(features, place)}, field {key!r}"
        if not isinstance(error, Mismatch):
            return DataError(f"{where}: {error}. `tfreel verify` lists all such records.")
        expected, override = (_without_names(f) for f in (self._fields[key], error.override))
        return DataError(
            f"{where}: {error}, which does not fit {expected!r}. "
            f"To read it, pass schema={{{key!r}: {override!r}}} to tfreel.open."
        )

    def to_json(self) -> dict[str, Any]:
        """Class names are left out: they are stored once, beside this."""
        fields = {key: field_to_json(_without_names(field)) for key, field in self._fields.items()}
        described = {"fields": fields, "roles": self.roles, "describing": self.describing}
        return {"payload": self.payload} | described

    @classmethod
    def from_json(cls, description: Mapping[str, Any]) -> "Schema":
        fields = {key: field_from_json(field) for key, field in description["fields"].items()}
        describing = description.get("describing")  # which formats 1 and 2 leave to the names
        return cls(fields, description["roles"], description["payload"], describing)

    def with_classes(self, names: Iterable[str] | None) -> "Schema":
        if names is None:
            return self
        known: Any = {"names": tuple(names)}
        named = {key: replace(self._fields[key], **known) for key in self.class_keys}
        return self.with_fields(self._fields | named)


def _stacked(patches: list[Patch], size: tuple[int, int] | None) -> Any:
    """Returns objects x height x width. The image's size serves where there are no objects."""
    if len(sizes := {patch.size for patch in patches} or {size or (0, 0)}) > 1:
        raise ImageError("instance masks that differ in size")
    dtype = np.result_type(np.uint8, *{patch.pixels.dtype for patch in patches})
    masks = np.zeros((len(patches), *sizes.pop()), dtype)  # whose empty pages take no memory
    for mask, patch in zip(masks, patches, strict=True):
        mask[patch.region] = patch.pixels
    return masks


def _is_text(field: Field | None) -> bool:
    return isinstance(field.item if isinstance(field, Sequence) else field, Text)


def _without_names(field: Field) -> Field:
    return replace(field, names=None) if isinstance(field, Label | Mask) and field.names else field


def _kind_called(name: str) -> Any:
    """The kinds are the public classes of fields, so that a new one has to be listed only there."""
    kind = getattr(tfreel, name, None) if name[:1].isupper() else None
    if not (isinstance(kind, type) and issubclass(kind, Field)):
        raise KeyError(name)
    return kind


def _finite(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def field_to_json(field: Field) -> dict[str, Any]:
    settings = field._settings().items()
    return {"kind": type(field).__name__} | {
        name: field_to_json(value) if isinstance(value, Field) else _finite(value)
        for name, value in settings
    }


def field_from_json(description: dict[str, Any]) -> Field:
    settings = dict(description)
    if "item" in settings:
        settings["item"] = field_from_json(settings["item"])
    return _kind_called(settings.pop("kind"))(**settings)
