"""The loader and the dataset for PyTorch."""

from tfreel._torch.dataset import Dataset
from tfreel._torch.loader import Loader
from tfreel._torch.targets import targets

__all__ = ["Dataset", "Loader", "targets"]
