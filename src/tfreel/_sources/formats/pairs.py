"""Records of several pictures, none of which is a mask. The detector of masks finds them too."""

from tfreel._sources.formats.files import detect
from tfreel._sources.formats.masks import read

__all__ = ["detect", "read"]
