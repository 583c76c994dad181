"""Steps for `Loader(transform=[...])`. Sizes are one number, or (height, width).

Each runs in the core. One with the name of a torchvision v2 transform has its arguments and its
meaning. Geometry moves all pictures and objects together; colour changes only images.
"""

from tfreel._transforms.adapters import Albumentations, Torchvision
from tfreel._transforms.albumentations import from_albumentations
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
from tfreel._transforms.photometric import (
    CLAHE,
    BoxBlur,
    CoarseDropout,
    GaussianNoise,
    HueSaturationValue,
    MotionBlur,
    RandomBrightnessContrast,
    RandomGamma,
)
from tfreel._transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide
from tfreel._transforms.warps import (
    D4,
    Affine,
    ElasticTransform,
    LongestMaxSize,
    PadIfNeeded,
    RandomPerspective,
    RandomRotate90,
    RandomTranspose,
)

__all__ = [
    "CLAHE", "D4", "Affine", "Albumentations", "AutoAugment", "BoxBlur", "CenterCrop",
    "CoarseDropout", "ColorJitter", "CutMix", "ElasticTransform", "GaussianBlur", "GaussianNoise",
    "Grayscale", "HueSaturationValue", "Letterbox", "LongestMaxSize", "MixUp", "Mosaic",
    "MotionBlur", "Normalize", "Only", "Pad", "PadBoxes", "PadIfNeeded", "RandAugment",
    "RandomAdjustSharpness", "RandomAffine", "RandomApply", "RandomAutocontrast",
    "RandomBrightnessContrast", "RandomChoice", "RandomCrop", "RandomEqualize", "RandomErasing",
    "RandomGamma", "RandomGrayscale", "RandomHorizontalFlip", "RandomInvert", "RandomIoUCrop",
    "RandomPerspective", "RandomPhotometricDistort", "RandomPosterize", "RandomResizedCrop",
    "RandomRotate90", "RandomRotation", "RandomShortestSize", "RandomSolarize", "RandomTranspose",
    "RandomVerticalFlip", "RandomZoomOut", "Resize", "SanitizeBoundingBoxes", "ScaleJitter",
    "Torchvision", "TrivialAugmentWide", "Views", "from_albumentations", "from_torchvision",
]  # fmt: skip
