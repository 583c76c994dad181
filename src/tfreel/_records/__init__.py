"""Framing, compression and Example. Knows no images."""
