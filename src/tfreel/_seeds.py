"""Seeds made from other seeds. Saved states depend on this, so it must never change."""

import hashlib


def key_for(purpose: str, *numbers: int) -> int:
    """Unlike a sum of seed and epoch, this gives no two pairs the same order."""
    digest = hashlib.blake2b(repr((purpose, *map(int, numbers))).encode(), digest_size=8)
    return int.from_bytes(digest.digest(), "little")
