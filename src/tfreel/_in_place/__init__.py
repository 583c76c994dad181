"""Reads a source of `pack` as a dataset, without packing it."""
