"""Mounts a folder again through FUSE, so that each read waits 5 ms.

Needs `pip install mfusepy`, libfuse and the right to mount.
"""

import os
import sys
import time

import mfusepy

LATENCY = 0.005
STAT_FIELDS = ("st_mode", "st_size", "st_nlink")


class SlowDisk(mfusepy.Operations):
    use_ns = True

    def __init__(self, root):
        self.root = root

    def getattr(self, path, fh=None):
        found = os.stat(self.root + path)
        return {name: getattr(found, name) for name in STAT_FIELDS}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.root + path)]

    def read(self, path, size, offset, fh):
        time.sleep(LATENCY)
        with open(self.root + path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)


mfusepy.FUSE(SlowDisk(sys.argv[1]), sys.argv[2], foreground=True, ro=True, kernel_cache=True)
