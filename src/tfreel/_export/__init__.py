"""Writes records in other formats."""
