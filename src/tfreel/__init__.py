"""Packs images into standard TFRecords, opens anyone's without TensorFlow, and loads them fast."""

import lazy_loader as _lazy_loader

__version__ = "2.0.0"

# __init__.pyi says where each name lives. It is imported on first use, so that `--help` and a
# first batch load only what they need.
__getattr__, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
# A star import must not need the frameworks.
__all__ = [name for name in _names if name not in ("keras", "tensorflow", "torch")]
