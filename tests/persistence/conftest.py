import os

import pytest


@pytest.fixture
def no_fsync(monkeypatch):
    """Skip fsync, which only a power failure can observe. test_data_safety.py checks the calls."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
