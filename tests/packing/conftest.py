import os

import pytest


@pytest.fixture(autouse=True)
def no_syncs(monkeypatch):
    """Syncing guards against power cuts, which no test makes, and takes most of the time."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
