"""The directory in which benchmark inputs are created on first use."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable


@runtime_checkable
class Dataset(Protocol):
    """A description of a benchmark input."""

    @property
    def storage_name(self) -> str:
        """The name of its file or directory in the store. Different contents have different names."""

    def write_files(self, path: Path, store: DatasetStore) -> None:
        """Create the file or directory `path`. `store` provides the inputs that it derives from."""


@dataclass(frozen=True)
class DatasetStore:
    directory: Path
    public_data_directory: Path | None

    def get_path(self, dataset: Dataset) -> Path:
        """Return the path of `dataset`, and create it atomically if it does not exist."""
        path = self.directory / dataset.storage_name
        if not path.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.directory) as staging_directory:
                staged_path = Path(staging_directory, path.name)
                dataset.write_files(staged_path, self)
                staged_path.rename(path)
        return path

    def get_public_directory(self, dataset_name: str) -> Path:
        """Return the directory of the public data sets, or exit with a message about `dataset_name`."""
        if self.public_data_directory is None:
            raise SystemExit(f"{dataset_name} is public data: give its directory with --public-data.")
        return self.public_data_directory
