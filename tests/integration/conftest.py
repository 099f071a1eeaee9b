import pytest

from armining import limits


@pytest.fixture(autouse=True)
def disable_driver_stages(monkeypatch):
    """The inputs are so small that no stage would otherwise reach an executor."""
    monkeypatch.setattr(limits, "MAX_DRIVER_STAGE_BYTES", 0)
