"""Which fields a loader reads and delivers."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tfreel._dataset.mixture import SOURCE, Mixture
from tfreel._errors import UsageError
from tfreel._native import StepKind
from tfreel._schema.boxes import Boxes
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.schema import Schema
from tfreel._schema.settling import Examples, find_scales, settled
from tfreel._schema.spatial import Spatial
from tfreel._transforms.base import INDEX, Sample, has_kind, mirrors, name_of, turns
from tfreel._transforms.program import Program
from tfreel._transforms.scene import find_scene
from tfreel._transforms.stages import NativeStage

VALID, SIZE = "_valid", "_size"
_log = logging.getLogger("tfreel")


def _is_picture(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _is_picture(value[0])
    return hasattr(value, "getbands") or len(getattr(value, "shape", ())) > 2


def _tuple_names(schema: Schema) -> list[str]:
    roles = schema.roles
    images = schema.keys_of(Image) or [roles[role] for role in ("image",) if role in roles]
    for targets in (["label"], ["boxes", "box_labels"], ["mask"], ["boxes"]):
        if all(role in roles for role in targets):
            return images + [roles[role] for role in targets]
    if images:
        return images + schema.keys_of(Dense)
    raise UsageError(
        "These records have no image or label. Name the tuple's parts with fields=[...]."
    )


@dataclass(frozen=True)
class Fields:
    """What the caller has asked a batch to hold."""

    names: tuple[str, ...] | None  # keys or roles; None for the usual ones
    titles: tuple[str, ...] | None  # what a dict calls them
    as_tuple: bool
    weighs_fillers: bool = False  # a pair of inputs and targets may get a third part

    @classmethod
    def of(cls, fields: Any, as_tuple: bool, *, weighs_fillers: bool = False) -> "Fields":
        if fields is None:
            return cls(None, None, as_tuple, weighs_fillers)
        titles = (
            tuple(fields)
            if isinstance(fields, Iterable) and not isinstance(fields, str)
            else (fields,)
        )
        names = tuple(fields.values()) if isinstance(fields, Mapping) else titles
        if not all(isinstance(name, str) for name in names):
            raise UsageError(f"fields is a list such as ['image', 'label'], not {fields!r}.")
        if not names:
            raise UsageError("fields is empty. Leave it out to get all of them.")
        return cls(names, titles, as_tuple and not isinstance(fields, Mapping), weighs_fillers)

    @property
    def can_mark_fillers(self) -> bool:
        return not self.as_tuple or self.weighs_fillers or VALID in (self.names or ())


class Selection:
    """`names` are delivered (None: whatever the samples hold), and `keys` are read for them."""

    def __init__(
        self,
        schema: Schema,
        fields: Fields,
        program: Program,
        examples: Examples,
        mixture: Mixture | None = None,
        *,
        has_fillers: bool = False,
    ) -> None:
        self.schema, self._program, self.mixture = schema, program, mixture
        self._announced: set[str] = set()
        # The boxes stand for the features that they are made of.
        boxes = {key: field for key, field in schema.items() if isinstance(field, Boxes)}
        parts = {part for key, field in boxes.items() for part in field.keys if part != key}
        parts |= schema.point_parts if program.moves or program.python_steps else set()
        everything = [key for key in schema if key not in parts]
        self.as_tuple, self.titles = fields.as_tuple, fields.titles
        self.names = list(fields.names) if fields.names else None
        self.ends_in_weight = False
        if fields.as_tuple:
            self.names = self.names or _tuple_names(schema)
            is_pair = len(self.names) == 2 and VALID not in self.names
            self.ends_in_weight = is_pair and has_fillers and fields.weighs_fillers
            self.names += [VALID] if self.ends_in_weight else []
        made = INDEX, VALID, SIZE, mixture and SOURCE
        asked = [name for name in self.names or everything if name not in made]
        # A function may read a field that is not delivered, or make one that is not stored.
        keys = [schema.key_of(n) for n in asked if n in schema or not program.has_functions]
        if program.has_functions:
            is_made = len(keys) < len(asked)
            pictures = schema.keys_of(Image) + schema.keys_of(Dense) if is_made else []
            scalars = [
                k
                for k in everything
                if k not in schema.object_keys and not isinstance(schema[k], Image | Boxes)
            ]
            keys += pictures + scalars
        steps = program.native_steps
        if any(has_kind(step, StepKind.IOU_CROP) for step in steps):
            if not boxes:
                raise UsageError("RandomIoUCrop needs boxes, and this data has none.")
            keys += boxes
        is_moved = program.moves or schema.roles.get("keypoints") in keys
        if is_moved and any(key in schema.object_keys for key in keys):
            keys += boxes  # a crop drops these with their boxes
        if "masks" in schema.roles and boxes.keys() & keys and any(map(turns, steps)):
            keys.append(schema.roles["masks"])  # a turned object's box is taken from its mask
        keys += [schema.key_of(name) for s in program.native_stages for name in s.swap or ()]
        if (
            program.moves
            and boxes.keys() & keys
            and any(isinstance(schema[k], Image) for k in keys)
        ):
            keys += schema.keys_of(Image)[:1]  # in whose frame the boxes are
        self.keys = list(dict.fromkeys(keys))
        if program.moves or program.python_steps or any(type(schema[k]) is Mask for k in self.keys):
            self.schema = schema = settled(schema, examples, self.keys)
        scales = find_scales(schema, Spatial.of(schema, self.keys).pictures, examples)
        self.spatial = Spatial.of(schema, self.keys, scales)
        self._check(program)

    def _check_names(self, program: Program) -> None:
        leaves = [leaf for step in program.native_steps for leaf in step.leaves()]
        only = [name for leaf in leaves for name in leaf.only]
        only += [name for stage in program.native_stages for name in stage.format.normalizes_only]
        only += [name for step in program.python_steps for name in getattr(step, "fields", ())]
        for name in () if program.has_functions else only:
            if (
                type(
                    getattr(self.schema[key := self.schema.key_of(name)], "item", self.schema[key])
                )
                is not Image
            ):
                raise UsageError(f"Only takes images, and {name!r} is {self.schema[key]!r}.")
        for name in (
            name for leaf in leaves for name, _ in leaf.fills if not program.has_functions
        ):
            if name not in ("image", "mask", "dense"):
                self.schema.key_of(name)

    def _check_mirrors(self, program: Program) -> None:
        spatial = self.spatial
        spatial.check_flippable()
        if unsigned := [key for key in spatial.vectors if spatial.forms[key].dtype.kind == "u"]:
            raise UsageError(
                f"A flip makes the vectors in {unsigned[0]!r} negative, which their type cannot "
                "hold. Store them as floats."
            )
        pairs = spatial.stereo_pairs
        alone = spatial.moved - {key for pair in pairs for key in pair}
        if alone and any(
            stage.swap is None and stage.swapped(spatial) for stage in program.native_stages
        ):
            raise UsageError(
                f"A flip exchanges {pairs[0][0]!r} and {pairs[0][1]!r}, and then {min(alone)!r} "
                f"would belong to the other camera. Give RandomHorizontalFlip swap={pairs[0]} to "
                "exchange them all the same, or swap=() to only mirror them."
            )

    def _check(self, program: Program) -> None:
        spatial = self.spatial
        self._check_names(program)
        if program.moves:
            spatial.check_movable(spatial.lists + spatial.more_boxes if program.mosaic else ())
        if any(map(mirrors, program.native_steps)):
            self._check_mirrors(program)
        if program.mosaic and not self.spatial.images:
            raise UsageError("Mosaic needs images of a known shape among the loader's fields.")
        if any(stage.changes_pixels for stage in program.native_stages):
            self.check_has_pictures()
        for stage, form in itertools.product(program.first_stages, spatial.forms.values()):
            stage.check_input(form)
        if program.batch_steps and (spatial.masks or spatial.dense or spatial.boxes):
            raise UsageError(
                f"{name_of(program.batch_steps[0])} mixes images and class labels, not boxes, "
                "masks or dense fields. Leave those out with fields=[...]."
            )

    def check_has_pictures(self) -> None:
        if self._program.has_functions:  # one of them may give the pixels their shape
            return
        key = self.schema.roles.get("image")
        if key in self.keys and not isinstance(self.schema[key], Image):
            raise UsageError(
                f"{key!r} holds pixels of unknown shape, so it cannot be transformed. Open it with "
                f"schema={{{key!r}: tfreel.Image(shape=(height, width, channels))}}; "
                "`tfreel inspect` lists the shapes that fit."
            )

    def is_delivered(self, key: str) -> bool:
        roles = self.schema.roles
        return (
            self.names is None or key == SIZE or any(key in (n, roles.get(n)) for n in self.names)
        )

    def check_made_pictures(self, stage: NativeStage, sample: Sample) -> None:
        """Says so if the stage passes over a picture that a function has added."""
        made = sample.keys() - self.spatial.stored - self._announced
        if not (made and stage.changes_pixels):
            return
        scene = find_scene(sample, self.spatial)
        reached = {*scene.apart, *(form.key for form in scene.forms)}
        for key in made - reached:
            if self.is_delivered(key) and _is_picture(sample[key]):
                message = (
                    f"The steps after the function that makes {key!r} pass it over, since it is "
                    "no array of the image's size, nor of its type and channels. If it is a view, "
                    "apply them inside the function, or make it with tfreel.transforms.Views."
                )
                if not any(map(self.is_delivered, reached)):
                    raise UsageError(message)
                _log.warning("%s", message)
        self._announced |= made
