"""Labels in file names, as in cat.12.jpg. The detector of folders finds them too."""

from tfreel._sources.formats.files import detect
from tfreel._sources.formats.folders import read

__all__ = ["detect", "read"]
