"""Temporary files for data that exceeds a memory limit."""

import tempfile
from pathlib import Path
from typing import IO


def create_spill_file(directory: str | None) -> IO[bytes]:
    """Return an anonymous file in `directory`, which is created if needed, or in the temporary directory."""
    if directory:
        Path(directory).mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=directory)
