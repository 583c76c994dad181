"""Pixels. Knows no records."""
