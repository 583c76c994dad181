"""Writes records, shards and a dataset's description."""
