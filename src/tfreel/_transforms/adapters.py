"""Runs other libraries' transforms on a sample, with randomness that depends only on its seed."""

import copy
import threading
from typing import Any, Self

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.geometry import MAX_CHANNELS
from tfreel._images.pixels import Pixels
from tfreel._schema.spatial import Spatial
from tfreel._transforms.base import Sample, SampleStep
from tfreel._transforms.generators import seeded
from tfreel._transforms.stages import ViewList

_FROM_PILLOW = {"ToTensor", "PILToTensor", "MaybePILToTensor", "ToNumpy"}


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


class _Adapter(SampleStep):
    def __init__(self, transform: Any) -> None:
        if not callable(transform):
            raise UsageError(f"{type(self).__name__} takes one transform, such as a Compose.")
        self._transform = transform

    def __repr__(self) -> str:
        is_sequential = type(self._transform).__name__ == "Sequential"  # saved states list no parts
        parts = [self._transform] if is_sequential else _parts(self._transform)
        names = ", ".join(type(part).__name__ for part in parts)
        return f"{type(self).__name__}({names})"


class Torchvision(_Adapter):
    """Runs a torchvision transform in Python. Those of v2 also move masks and boxes.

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
        if names & {"RandomChoice", "RandomOrder"}:  # v1's draw from Python's generator
            self._foreign.add("random")

    def _with_pillow(self, wants_pillow: bool) -> Self:
        self._wants_pillow |= wants_pillow
        return self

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
        if len(inputs) == 1 and not (spatial.masks or spatial.boxes):
            with seeded(seed, self._foreign):
                outputs = {key: self._transform(image) for key, image in inputs.items()}
        elif not self._is_v2:
            raise UsageError(
                "Only torchvision.transforms.v2 moves boxes, masks and pairs together."
            )
        else:
            spatial.check_movable(also=spatial.instances + spatial.frames + spatial.more_boxes)
            inputs = {k: v if as_pillow else tv_tensors.Image(v) for k, v in inputs.items()}
            inputs |= {key: tv_tensors.Mask(np.array(sample[key])) for key in spatial.masks}
            if spatial.boxes:
                boxes, size = sample[spatial.boxes], spatial.size_of(sample)
                inputs[spatial.boxes] = tv_tensors.BoundingBoxes(
                    boxes, format="XYXY", canvas_size=size
                )
                inputs["labels"] = torch.arange(len(boxes))  # shows which boxes were kept
            with seeded(seed, self._foreign):
                outputs = self._transform(inputs)
            if spatial.boxes:
                spatial.keep_boxes(
                    sample, outputs.pop("labels").tolist(), len(sample[spatial.boxes])
                )
        for key, value in outputs.items():
            is_image = key in spatial.images
            sample[key] = _as_pixels(value, sample[key].shape[2]) if is_image else np.asarray(value)
        return sample


class Albumentations(_Adapter):
    """Runs an Albumentations pipeline in Python.

    Args:
        transform: A `Compose`. For boxes, give it BboxParams(format="pascal_voc").
    """

    def __init__(self, transform: Any) -> None:
        super().__init__(transform)
        self._local = threading.local()

    def __reduce__(self) -> Any:
        return type(self), (self._transform,)

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        spatial.check_movable(also=spatial.instances + spatial.frames + spatial.more_boxes)
        first, *others = spatial.images
        targets = {f"image{i}": key for i, key in enumerate(others)} | {"image": first}
        targets |= {f"mask{i or ''}": key for i, key in enumerate(spatial.masks)}
        if not hasattr(
            self._local, "transform"
        ):  # it holds its generator, so threads cannot share it
            self._local.transform = copy.deepcopy(self._transform)
            extra = {name: name.rstrip("0123456789") for name in targets if name[-1].isdigit()}
            self._local.transform.add_targets(extra)
        transform = self._local.transform
        transform.set_random_seed(seed % 2**32)
        inputs = {name: sample[key] for name, key in targets.items()}
        if spatial.boxes:
            processor = getattr(transform, "processors", {}).get("bboxes")
            if (
                processor is None
                or processor.params.format != "pascal_voc"
                or processor.params.label_fields
            ):
                raise UsageError('Give the Compose bbox_params=A.BboxParams(format="pascal_voc").')
            boxes = sample[spatial.boxes]
            inputs["bboxes"] = np.column_stack([boxes, np.arange(len(boxes), dtype=np.float32)])
        outputs = transform(**inputs)
        for name, key in targets.items():
            value = outputs[name]
            is_image = key in spatial.images
            sample[key] = _as_pixels(value, sample[key].shape[2]) if is_image else np.asarray(value)
        if spatial.boxes:
            moved = np.asarray(outputs["bboxes"], np.float32).reshape(-1, 5)
            spatial.keep_boxes(sample, moved[:, 4].astype(int), len(sample[spatial.boxes]))
            sample[spatial.boxes] = np.ascontiguousarray(moved[:, :4])
        return sample
