import pytest


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a relative path, and returns the absolute path."""

    def write_content(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
