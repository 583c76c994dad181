"""Runs other libraries' transforms on a sample, with randomness that depends only on its seed."""

import copy
import logging
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.geometry import MAX_CHANNELS
from tfreel._images.pixels import Pixels
from tfreel._schema.spatial import Spatial
from tfreel._text import listed
from tfreel._transforms.base import Sample, SampleStep
from tfreel._transforms.generators import seeded
from tfreel._transforms.scene import find_scene
from tfreel._transforms.stages import ViewList

_COUNTING_PIXELS = {
    "HorizontalFlip", "VerticalFlip", "D4", "RandomRotate90", "Rotate", "Affine",
}  # fmt: skip
_FROM_PILLOW = {"ToTensor", "PILToTensor", "MaybePILToTensor", "ToNumpy"}


@dataclass(frozen=True)
class Finished:
    """What a user's last step has made of a picture, to be handed over as it is."""

    value: Any


def _is_picture(value: Any) -> bool:
    return (hasattr(value, "permute") and value.ndim == 3) or hasattr(value, "getbands")


def _parts(transform: Any) -> list[Any]:
    is_sequential = type(transform).__name__ == "Sequential"
    inner = transform if is_sequential else getattr(transform, "transforms", ())
    return [transform, *(part for child in inner for part in _parts(child))]


def _as_pixels(image: Any, channels: int) -> Pixels | ViewList:
    """Channels last, from a tensor, a Pillow image, an array, or a list of views."""
    if isinstance(image, list | tuple):
        views = [np.asarray(_as_pixels(view, channels)) for view in image]
        return np.stack(views) if len({view.shape for view in views}) == 1 else ViewList(views)
    if hasattr(image, "permute"):
        return np.asarray(image.movedim(-3, -1))
    pixels = np.atleast_3d(np.asarray(image))
    is_planar = pixels.shape[0] == channels and pixels.shape[2] > MAX_CHANNELS >= channels
    return np.moveaxis(pixels, 0, 2) if is_planar else pixels  # as timm's ToNumpy leaves it


def _format(params: Any) -> str:
    """AlbumentationsX, which is imported under the same name, has renamed it."""
    return getattr(params, "coord_format", None) or params.format


def _maps_in(sample: Sample, spatial: Spatial) -> dict[str, Pixels]:
    """Returns the masks and dense fields, channels last, if another library can move them."""
    scene = find_scene(sample, spatial)
    pairs = list(zip(scene.forms, scene.pictures, strict=True))
    if odd := [
        f.key for f, pixels in pairs if pixels.shape[:2] != scene.size and f.key in spatial.pictures
    ]:
        raise UsageError(
            f"{odd[0]!r} has another size than the image, and a wrapped transform would not keep "
            "them aligned. Use the built-in steps, or wrap it in Only if it moves nothing."
        )
    return {
        f.key: pixels for f, pixels in pairs if not f.is_image and pixels.shape[:2] == scene.size
    }


def _with_masks(sample: Sample, spatial: Spatial) -> list[str]:
    return [key for key in spatial.instances if sample.get(key) is not None and len(sample[key])]


def _for_torch(values: Pixels) -> Pixels:
    """PyTorch has hardly any operation for uint16."""
    values = np.moveaxis(values, 2, 0) if values.ndim == 3 else values
    return np.array(values, np.int32 if values.dtype == np.uint16 else values.dtype)


def _with_probe(points: Pixels, size: tuple[int, int]) -> Pixels:
    """x and y of every point, and then of a small triangle, which will tell of a mirror."""
    probe = np.array([(0, 0), (1, 0), (0, 1)]) + np.array(size[::-1]) // 2
    return np.concatenate([points[..., :2].reshape(-1, 2), probe], dtype=np.float32)


def _take_points(sample: Sample, moved: Pixels, size: tuple[int, ...], spatial: Spatial) -> None:
    """`moved` is what became of those of `_with_probe`, in a picture of that size."""
    assert spatial.points
    points = np.array(sample[spatial.points], np.float32)
    points[..., :2] = moved[:-3].reshape(*points.shape[:2], 2)
    is_inside = ((points[..., :2] >= 0) & (points[..., :2] <= size[1::-1])).all(axis=2)
    points[~(is_inside & (points[..., 2] > 0))] = 0
    if np.linalg.det(moved[-2:] - moved[-3]) < 0:
        spatial.check_flippable()
        points = points[:, list(spatial.flip_order or ())]
    sample[spatial.points] = points


def _continuous_flip(flip: Any) -> None:
    """torchvision mirrors a point to width - 1 - x, as if it were the number of a pixel."""
    from torchvision import tv_tensors

    transform, axis = flip.transform, int("Vertical" in type(flip).__name__)

    def shifted(value: Any, params: Any) -> Any:
        moved = transform(value, params)
        if isinstance(moved, tv_tensors.KeyPoints):
            moved[..., axis] += 1
        return moved

    flip.transform = shifted


def _mend_points(part: Any) -> None:
    """Makes one of Albumentations' steps treat points as the core does.

    A reflected border makes no further objects, and coordinates are continuous. Its steps that
    mirror and turn count pixels instead, from the middle of the first one.
    """
    names = {kind.__name__ for kind in type(part).__mro__}
    shift = 0.5 if names & _COUNTING_PIXELS else 0

    def mended(method: Any, shift: float) -> Any:
        def call(values: Pixels, *args: Any, **params: Any) -> Pixels:
            border, values = getattr(part, "border_mode", None), values.copy()
            values[:, :2] -= shift
            part.border_mode = 0  # OpenCV's BORDER_CONSTANT
            try:
                values = method(values, *args, **params)
            finally:
                part.border_mode = border
            values[:, :2] += shift
            return values

        return call

    if "DualTransform" in names:
        part.apply_to_keypoints = mended(part.apply_to_keypoints, shift)
        part.apply_to_bboxes = mended(part.apply_to_bboxes, 0)
        part.add_targets({"keypoints": "keypoints", "bboxes": "bboxes"})


def warn_of_wrapped(names: list[str]) -> None:
    if names:
        logging.getLogger("tfreel").warning(
            "No native form was found for %s, so that runs in Python. If it is slow, give the "
            "loader processes=N.",
            listed(names),
        )


class Adapter(SampleStep):
    def __init__(self, transform: Any) -> None:
        if not callable(transform):
            raise UsageError(f"{type(self).__name__} takes one transform, such as a Compose.")
        self._transform = transform

    def __repr__(self) -> str:
        names = ", ".join(type(part).__name__ for part in _parts(self._transform))
        return f"{type(self).__name__}({names})"


class Torchvision(Adapter):
    """Runs a torchvision transform in Python. Those of v2 also move masks and objects.

    It is given uint8 tensors, or Pillow images if it holds a ToTensor or a step of timm, or if a
    step from elsewhere refuses a tensor. Its draws from torch, `random` and `numpy.random` depend
    only on the sample's position.

    Args:
        transform: One transform, such as a `Compose`.
    """

    def __init__(self, transform: Any) -> None:
        super().__init__(transform)
        parts = _parts(transform)
        modules = {getattr(part, "__module__", None) or "" for part in parts}
        names = {kind.__name__ for part in parts for kind in type(part).__mro__}
        is_timms = any(module.startswith("timm.") for module in modules)
        is_late = names >= {"RandomErasing"} and len(parts) == 1  # timm's one step for tensors
        wants_pillow = bool(names & _FROM_PILLOW) or (is_timms and not is_late)
        self._wants_pillow = wants_pillow and "ToPILImage" not in names
        self._is_v2 = all(module.startswith("torchvision.transforms.v2") for module in modules)
        self._foreign = {module for module in modules if not module.startswith("torch")}
        self._foreign |= {part.lambd.__module__ for part in parts if hasattr(part, "lambd")}
        self._is_last = False
        if names & {"RandomChoice", "RandomOrder"}:  # v1's draw from Python's generator
            self._foreign.add("random")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_for_points"}

    @cached_property
    def _for_points(self) -> Any:
        own = copy.deepcopy(self._transform)
        for part in _parts(own):
            if type(part).__name__ in ("RandomHorizontalFlip", "RandomVerticalFlip"):
                _continuous_flip(part)
        return own

    def _with_pillow(self, wants_pillow: bool) -> Self:
        self._wants_pillow |= wants_pillow
        return self

    def _as_last(self) -> Self:
        """No step has to understand its result, so that may be anything, as ImageFolder's may."""
        last = copy.copy(self)
        last._is_last = True
        return last

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        try:
            return self._run(sample, seed, spatial, self._wants_pillow)
        except (AttributeError, TypeError):
            is_bytes = all(sample[key].dtype == np.uint8 for key in spatial.images)
            if self._wants_pillow or not (self._foreign and is_bytes):
                raise
            return self._run(sample, seed, spatial, True)

    def _run(self, sample: Sample, seed: int, spatial: Spatial, as_pillow: bool) -> Sample:
        import torch
        from PIL import Image
        from torchvision import tv_tensors

        def given(pixels: Any) -> Any:
            if as_pillow:
                return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            return torch.from_numpy(np.array(pixels)).permute(2, 0, 1)

        inputs = {key: given(sample[key]) for key in spatial.images}
        maps = _maps_in(sample, spatial)
        if len(inputs) == 1 and not (maps or spatial.boxes or spatial.instances):
            with seeded(seed, self._foreign):
                outputs = {key: self._transform(image) for key, image in inputs.items()}
        elif not self._is_v2:
            raise UsageError(
                "Only torchvision.transforms.v2 moves boxes, masks and pairs together."
            )
        else:
            spatial.check_movable(also=spatial.lists + spatial.more_boxes + spatial.vectors)
            inputs = {k: v if as_pillow else tv_tensors.Image(v) for k, v in inputs.items()}
            inputs |= {key: tv_tensors.Mask(_for_torch(values)) for key, values in maps.items()}
            if spatial.boxes:
                boxes, size = sample[spatial.boxes], spatial.size_of(sample)
                inputs[spatial.boxes] = tv_tensors.BoundingBoxes(
                    boxes, format="XYXY", canvas_size=size
                )
                inputs["labels"] = torch.arange(len(boxes))  # shows which boxes were kept
            masks = {key: sample.pop(key) for key in _with_masks(sample, spatial)}
            inputs |= {key: tv_tensors.Mask(np.array(own)) for key, own in masks.items()}
            if spatial.points:
                size = spatial.size_of(sample) or (1, 1)
                points = _with_probe(sample[spatial.points], size)
                inputs[spatial.points] = tv_tensors.KeyPoints(points, canvas_size=size)
            with seeded(seed, self._foreign):
                outputs = (self._for_points if spatial.points else self._transform)(inputs)
            if spatial.points:
                moved = outputs.pop(spatial.points)
                _take_points(sample, np.asarray(moved), moved.canvas_size, spatial)
            if spatial.boxes:  # torchvision has dropped the masks of the others itself
                kept = outputs.pop("labels").tolist()
                spatial.keep_boxes(sample, kept, len(sample[spatial.boxes]))
        for key, value in outputs.items():
            is_image = key in spatial.images
            if key in maps:
                own = np.asarray(value.movedim(0, -1) if maps[key].ndim == 3 else value)
                is_widened = maps[key].dtype == np.uint16 and own.dtype == np.int32
                sample[key] = own.astype(np.uint16) if is_widened else own
            elif not is_image:
                sample[key] = np.asarray(value)
            elif self._is_last and not _is_picture(value):
                sample[key] = Finished(value)
            else:
                sample[key] = _as_pixels(value, sample[key].shape[2])
        return sample


class Albumentations(Adapter):
    """Runs an Albumentations pipeline in Python.

    Args:
        transform: A `Compose`. For boxes, give it BboxParams(format="pascal_voc"), and for
            keypoints KeypointParams("xy", remove_invisible=False).
    """

    def __init__(self, transform: Any) -> None:
        super().__init__(transform)
        self._local = threading.local()

    def __reduce__(self) -> Any:
        return type(self), (self._transform,)

    @staticmethod
    def _numbered_points(transform: Any, points: Pixels, image: Pixels) -> Pixels:
        params = getattr(getattr(transform, "processors", {}).get("keypoints"), "params", None)
        if not params or _format(params) != "xy" or params.remove_invisible or params.label_fields:
            raise UsageError(
                'Give the Compose keypoint_params=A.KeypointParams("xy", remove_invisible=False).'
            )
        flat = _with_probe(points, (image.shape[0], image.shape[1]))
        return np.column_stack([flat, np.arange(len(flat), dtype=np.float32)])

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        spatial.check_movable(also=spatial.lists + spatial.more_boxes + spatial.vectors)
        (first, *others), maps = spatial.images, _maps_in(sample, spatial)
        stated = getattr(self._transform, "additional_targets", {})
        kinds = dict.fromkeys(others, "image") | dict.fromkeys(maps, "mask")
        kinds |= {key: kind for key, kind in stated.items() if key in sample and key != first}
        targets = {f"{kind}_{number}": key for number, (key, kind) in enumerate(kinds.items())}
        if not hasattr(self._local, "transform"):
            # It holds its generator, so threads cannot share it.
            self._local.transform = copy.deepcopy(self._transform)
            for part in _parts(self._local.transform) if spatial.points else ():
                _mend_points(part)
        transform = self._local.transform
        # Steps that look at the mask, such as CropNonEmptyMaskIfExists, know only its own name.
        if mask := next((name for name, key in targets.items() if key in spatial.masks), None):
            targets["mask"] = targets.pop(mask)
        transform.add_targets({name: kinds[key] for name, key in targets.items() if name != "mask"})
        targets["image"] = first
        transform.set_random_seed(seed % 2**32)
        inputs: dict[str, Any] = {name: maps.get(key, sample[key]) for name, key in targets.items()}
        if spatial.boxes:
            processor = getattr(transform, "processors", {}).get("bboxes")
            if (
                processor is None
                or _format(processor.params) != "pascal_voc"
                or processor.params.label_fields
            ):
                raise UsageError('Give the Compose bbox_params=A.BboxParams(format="pascal_voc").')
            boxes = sample[spatial.boxes]
            inputs["bboxes"] = np.column_stack([boxes, np.arange(len(boxes), dtype=np.float32)])
        with_masks = _with_masks(sample, spatial)
        if with_masks:
            inputs["masks"] = np.concatenate([sample[key] for key in with_masks])
        if spatial.points:
            inputs["keypoints"] = self._numbered_points(
                transform, sample[spatial.points], sample[first]
            )
        outputs = transform(**inputs)
        if with_masks:
            parts = np.split(np.asarray(outputs["masks"]), len(with_masks))
            sample |= dict(zip(with_masks, parts, strict=True))
        for name, key in targets.items():
            value = outputs[name]
            is_image = key in spatial.images
            sample[key] = _as_pixels(value, sample[key].shape[2]) if is_image else np.asarray(value)
            if key in maps and maps[key].ndim == 3 and sample[key].ndim == 2:
                sample[key] = sample[key][..., None]
        if spatial.points:
            found = np.asarray(outputs["keypoints"], np.float32).reshape(-1, 3)
            if len(found) != len(inputs["keypoints"]):
                raise UsageError("One of the pipeline's steps drops or repeats keypoints.")
            _take_points(sample, found[:, :2], sample[first].shape[:2], spatial)
        if spatial.boxes:
            moved = np.asarray(outputs["bboxes"], np.float32).reshape(-1, 5)
            spatial.keep_boxes(sample, moved[:, 4].astype(int), len(sample[spatial.boxes]))
            sample[spatial.boxes] = np.ascontiguousarray(moved[:, :4])
        return sample
