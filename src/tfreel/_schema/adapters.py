"""Runs other libraries' transforms on a sample, with randomness that depends only on its seed."""

import copy
import functools
import threading
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._schema.spatial import Spatial

_RANDOM_CALLS = {
    "rand", "randn", "randint", "randperm", "bernoulli", "multinomial", "normal", "poisson",
    "uniform_", "normal_", "bernoulli_", "random_", "exponential_", "_sample_dirichlet",
}  # fmt: skip


class SampleStep(ABC):
    """A step that knows which of a sample's fields are spatial, and changes them in place."""

    @abstractmethod
    def _apply(self, sample: dict[str, Any], seed: int, spatial: Spatial) -> None: ...


def _parts(transform: Any) -> list[Any]:
    inner = getattr(transform, "transforms", ())
    return [transform, *(part for child in inner for part in _parts(child))]


@functools.cache
def _seeded_mode() -> Any:
    import torch

    class Seeded(torch.overrides.TorchFunctionMode):
        """Gives this thread's draws a generator of their own. The global one is the model's."""

        def __init__(self, seed: int) -> None:
            super().__init__()
            self.generator = torch.Generator().manual_seed(seed)

        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs, name = kwargs or {}, getattr(call, "__name__", "")
            if name in ("rand_like", "randn_like"):
                like = torch.empty_like(*args, **kwargs).as_subclass(torch.Tensor)
                return (like.uniform_ if name == "rand_like" else like.normal_)(
                    generator=self.generator
                )
            if name in _RANDOM_CALLS and kwargs.get("generator") is None:
                kwargs = {**kwargs, "generator": self.generator}
            return call(*args, **kwargs)

    return Seeded


class _Adapter(SampleStep):
    def __init__(self, transform: Any) -> None:
        if not callable(transform):
            raise UsageError(f"{type(self).__name__} takes one transform, such as a Compose.")
        self._transform = transform

    def __repr__(self) -> str:
        names = ", ".join(type(part).__name__ for part in _parts(self._transform))
        return f"{type(self).__name__}({names})"


class Torchvision(_Adapter):
    """Applies a torchvision transform. Those of v2 also move masks and boxes.

    It is given uint8 tensors, or Pillow images if it holds a ToTensor or PILToTensor.
    """

    def _apply(self, sample: dict[str, Any], seed: int, spatial: Spatial) -> None:
        import torch
        from PIL import Image
        from torchvision import tv_tensors

        parts = _parts(self._transform)
        names = {type(part).__name__ for part in parts}
        wants_pillow = names & {"ToTensor", "PILToTensor"} and "ToPILImage" not in names
        is_v2 = all(type(part).__module__.startswith("torchvision.transforms.v2") for part in parts)

        def given(pixels: Any) -> Any:
            if wants_pillow:
                return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            return torch.from_numpy(np.array(pixels)).permute(2, 0, 1)

        inputs = {key: given(sample[key]) for key in spatial.images}
        if len(inputs) == 1 and not (spatial.masks or spatial.boxes):
            with _seeded_mode()(seed):
                outputs = {key: self._transform(image) for key, image in inputs.items()}
        elif not is_v2:
            raise UsageError(
                "Only torchvision.transforms.v2 moves boxes, masks and pairs together."
            )
        else:
            spatial.check_movable(also=spatial.instances + spatial.frames)
            inputs = {k: v if wants_pillow else tv_tensors.Image(v) for k, v in inputs.items()}
            inputs |= {key: tv_tensors.Mask(np.array(sample[key])) for key in spatial.masks}
            if spatial.boxes:
                boxes, size = sample[spatial.boxes], spatial.size_of(sample)
                inputs[spatial.boxes] = tv_tensors.BoundingBoxes(
                    boxes, format="XYXY", canvas_size=size
                )
                inputs["labels"] = torch.arange(len(boxes))  # shows which boxes were kept
            with _seeded_mode()(seed):
                outputs = self._transform(inputs)
            if spatial.boxes:
                spatial.keep_boxes(
                    sample, outputs.pop("labels").tolist(), len(sample[spatial.boxes])
                )
        for key, value in outputs.items():
            is_planar = key in spatial.images and isinstance(value, torch.Tensor)
            value = np.asarray(value.permute(1, 2, 0) if is_planar else value)
            sample[key] = np.atleast_3d(value) if key in spatial.images else value


class Albumentations(_Adapter):
    """Applies an Albumentations Compose. For boxes, give it BboxParams(format="pascal_voc")."""

    def __init__(self, transform: Any) -> None:
        super().__init__(transform)
        self._local = threading.local()

    def __reduce__(self) -> Any:
        return type(self), (self._transform,)

    def _apply(self, sample: dict[str, Any], seed: int, spatial: Spatial) -> None:
        spatial.check_movable(also=spatial.instances + spatial.frames)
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
            if key in spatial.images:
                is_planar = not isinstance(value, np.ndarray)  # after ToTensorV2
                value = np.atleast_3d(np.asarray(value.permute(1, 2, 0) if is_planar else value))
            sample[key] = np.asarray(value)
        if spatial.boxes:
            moved = np.asarray(outputs["bboxes"], np.float32).reshape(-1, 5)
            spatial.keep_boxes(sample, moved[:, 4].astype(int), len(sample[spatial.boxes]))
            sample[spatial.boxes] = np.ascontiguousarray(moved[:, :4])
