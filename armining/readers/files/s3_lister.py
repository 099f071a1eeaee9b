"""Directory listing on S3, through pyarrow."""

from pyarrow import fs

from armining.readers.files.directories import DirectoryEntry, RemoteLister
from armining.storage.s3_client import connect_to_s3

_NANOSECONDS_PER_SECOND = 10**9


class S3Lister(RemoteLister):
    is_local = True  # tasks open the files themselves

    def fetch_entry(self, path: str) -> DirectoryEntry | None:
        with connect_to_s3(path) as (client, name):
            status = client.get_file_info(name)
        return None if status.type == fs.FileType.NotFound else _convert_status(path, status)

    def fetch_children(self, directory: str) -> list[DirectoryEntry]:
        with connect_to_s3(directory) as (client, name):
            statuses = client.get_file_info(fs.FileSelector(name, allow_not_found=True))
        return [_convert_status(f"{directory}/{status.base_name}", status) for status in statuses]

    def read_text(self, path: str) -> str:
        with connect_to_s3(path) as (client, name), client.open_input_file(name) as file:
            return bytes(file.read()).decode(errors="replace")


def _convert_status(path: str, status: fs.FileInfo) -> DirectoryEntry:
    if not status.is_file:
        return DirectoryEntry(path, True)
    # A listing has milliseconds, but the status of one object has only seconds.
    return DirectoryEntry(
        path, False, status.size, status.mtime_ns - status.mtime_ns % _NANOSECONDS_PER_SECOND
    )
