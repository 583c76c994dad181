"""A batch's objects, as torchvision's detection models take them."""

from collections.abc import Mapping
from typing import Any

from tfreel._errors import UsageError

CROWD_KEYS = ("image/object/is_crowd", "objects/is_crowd")
# By torchvision's names: the roles and the stored keys under which a batch may have them.
_TARGETS = {
    "boxes": ("boxes",),
    "labels": ("box_labels", "image/object/class/label", "objects/label"),
    "masks": ("masks", "image/object/mask"),
    "keypoints": ("keypoints",),
    "area": ("image/object/area",),
    "iscrowd": CROWD_KEYS,
}


def targets(batch: Mapping[str, Any], *, crowds: bool = False) -> list[dict[str, Any]]:
    """The list of targets that torchvision's detection models take, from a batch that is a dict.

    Example:
        losses = model(batch["image"], tfreel.torch.targets(batch))

    Args:
        batch: With the fields "boxes" and "box_labels", and perhaps "masks" and "keypoints".
        crowds: Keeps the regions that are marked as crowds, as COCO's evaluation needs. The models
            would learn each as one object.

    Returns:
        For each image: "boxes" and "labels", and "masks", "keypoints", "area" and "iscrowd" if the
        batch has them. The spare rows of `PadBoxes` are left out.
    """
    if not isinstance(batch, Mapping) or "boxes" not in batch:
        raise UsageError("targets takes a dict with 'boxes'. Make the loader with as_tuple=False.")
    stored = {name: next((k for k in keys if k in batch), None) for name, keys in _TARGETS.items()}
    if not stored["labels"]:
        raise UsageError("targets needs the field 'box_labels'. Add it to fields=[...].")
    found = []
    for row, labels in enumerate(batch[stored["labels"]]):
        target = {name: batch[key][row] for name, key in stored.items() if key}
        if not isinstance(batch["boxes"], list):
            target = {name: value[: int((labels >= 0).sum())] for name, value in target.items()}
        if not crowds and "iscrowd" in target and (is_crowd := target["iscrowd"] > 0).any():
            target = {name: value[~is_crowd] for name, value in target.items()}
        found.append(target)
    return found
