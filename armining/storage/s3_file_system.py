"""`S3FileSystem`: a prefix of an S3 bucket, with no JVM."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import fs

from armining.storage.file_systems import DIRECTORY_SIZE_SENTINEL, ArrowFileSystem
from armining.storage.s3_client import connect_to_s3, parse_s3_path


class S3FileSystem(ArrowFileSystem):
    """The objects under `path`. An instance has no client, so a pickled one carries no credential."""

    def __init__(self, path: str) -> None:
        self._bucket, name = parse_s3_path(path)
        self.root = f"s3://{name}"

    def open_directory(self, path: str) -> S3FileSystem:
        return S3FileSystem(path)

    def list_directory(self, name: str) -> dict[str, int]:
        with connect_to_s3(f"{self.root}/{name}") as (client, path):
            entries = client.get_file_info(fs.FileSelector(path, allow_not_found=True))
        if not (entries or name):
            self._verify_bucket_exists()
        return {
            entry.base_name: entry.size if entry.is_file else DIRECTORY_SIZE_SENTINEL for entry in entries
        }

    def create_directory(self, name: str) -> None:
        """Do nothing: a prefix exists once it has an object."""
        return

    def open_input_file(self, name: str) -> pa.NativeFile:
        with connect_to_s3(f"{self.root}/{name}") as (client, path):
            return client.open_input_file(path)

    def open_output_file(self, name: str) -> pa.NativeFile:
        with connect_to_s3(f"{self.root}/{name}") as (client, path):
            return client.open_output_stream(path, compression=None)

    def read_bytes(self, name: str) -> bytes:
        with self._connect_to_file(name) as (client, path), client.open_input_file(path) as file:
            return bytes(file.read())

    def write_bytes(self, name: str, content: bytes) -> None:
        with connect_to_s3(f"{self.root}/{name}"), self.open_output_file(name) as file:
            file.write(content)

    def move_file(self, name: str, new_name: str) -> None:
        with self._connect_to_file(name) as (client, path):
            client.move(path, parse_s3_path(f"{self.root}/{new_name}")[1])

    def delete_path(self, name: str) -> None:
        with connect_to_s3(f"{self.root}/{name}") as (client, path):
            try:
                file_type = client.get_file_info(path).type
                if file_type != fs.FileType.NotFound:
                    (client.delete_file if file_type == fs.FileType.File else client.delete_dir)(path)
            except FileNotFoundError:  # a concurrent save deleted it
                return

    def delete_if_empty(self, name: str) -> None:
        """Do nothing: pyarrow deletes a directory marker only together with every object below it."""
        return

    @contextmanager
    def _connect_to_file(self, name: str) -> Iterator[tuple[fs.S3FileSystem, str]]:
        """Like `connect_to_s3`, but any failure on a missing file `name` is a FileNotFoundError."""
        try:
            with connect_to_s3(f"{self.root}/{name}") as connection:
                yield connection
        except OSError as error:
            with connect_to_s3(f"{self.root}/{name}") as (client, path):
                if client.get_file_info(path).type == fs.FileType.NotFound:
                    raise FileNotFoundError(errno.ENOENT, f"{name} does not exist") from None
            raise error from None

    def _verify_bucket_exists(self) -> None:
        try:
            with connect_to_s3(f"s3://{self._bucket}") as (client, bucket):
                is_missing = client.get_file_info(bucket).type == fs.FileType.NotFound
        except PermissionError:  # a policy may grant access to one prefix only
            return
        if is_missing:
            raise OSError(f"the bucket {self._bucket!r} does not exist")
