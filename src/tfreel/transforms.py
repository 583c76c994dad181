"""Steps for `Loader(transform=[...])`. Sizes are one number, or (height, width).

Each has the name, the arguments and the meaning of torchvision's v2 transform, and runs in the
core. Geometry moves all pictures and objects together; colour changes only images.
"""

from tfreel._transforms.adapters import Albumentations, Torchvision
from tfreel._transforms.boxes import PadBoxes
from tfreel._transforms.colour import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomErasing,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from tfreel._transforms.containers import RandomApply, RandomChoice, Views
from tfreel._transforms.conversion import from_torchvision
from tfreel._transforms.detection import (
    Mosaic,
    RandomIoUCrop,
    RandomPhotometricDistort,
    RandomShortestSize,
    RandomZoomOut,
    SanitizeBoundingBoxes,
    ScaleJitter,
)
from tfreel._transforms.geometry import (
    CenterCrop,
    Letterbox,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)
from tfreel._transforms.mixing import CutMix, MixUp
from tfreel._transforms.only import Only
from tfreel._transforms.output import Normalize
from tfreel._transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide

__all__ = [
    "Albumentations", "AutoAugment", "CenterCrop", "ColorJitter", "CutMix", "GaussianBlur",
    "Grayscale", "Letterbox", "MixUp", "Mosaic", "Normalize", "Only", "Pad", "PadBoxes",
    "RandAugment", "RandomAdjustSharpness", "RandomAffine", "RandomApply", "RandomAutocontrast",
    "RandomChoice", "RandomCrop", "RandomEqualize", "RandomErasing", "RandomGrayscale",
    "RandomHorizontalFlip", "RandomInvert", "RandomIoUCrop", "RandomPhotometricDistort",
    "RandomPosterize", "RandomResizedCrop", "RandomRotation", "RandomShortestSize",
    "RandomSolarize", "RandomVerticalFlip", "RandomZoomOut", "Resize", "SanitizeBoundingBoxes",
    "ScaleJitter", "Torchvision", "TrivialAugmentWide", "Views", "from_torchvision",
]  # fmt: skip
