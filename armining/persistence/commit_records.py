"""Commit records: manifests as they are stored, with the version ID and the files of their result.

Parsing one checks only the keys `format_version` and `stored`, so a result whose other keys are damaged
can still be replaced.
"""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from armining.errors import InputError
from armining.persistence.manifests import FORMAT_VERSION, Manifest, create_corruption_error
from armining.redaction import redact_json
from armining.storage.result_layout import INTERNAL_DIRECTORY, VERSION_ID_PATTERN

type FileSizes = dict[str, int]  # by file name
type TableFileSizes = dict[str, FileSizes]  # by table name

_DATA_FILE = re.compile(rf"({INTERNAL_DIRECTORY}/{VERSION_ID_PATTERN}/)?\w+/\w[\w.-]*")


class NewerFormatError(InputError):
    """Only a later version of armining can read or replace the result."""


@dataclass(frozen=True)
class CommitRecord:
    document: dict[str, Any]  # the JSON object

    @classmethod
    def from_manifest(
        cls, manifest: Manifest, version_id: str, files: TableFileSizes, write_seconds: float
    ) -> Self:
        """Return the record that commits `files` as `version_id`. Credentials in `manifest` are redacted."""
        document = manifest.to_dict()
        document.pop("format_version", None)
        document.pop("stored", None)
        document["engine"] = manifest.engine
        document["timings"] = manifest.timings | {"write": round(write_seconds, 3)}
        document = redact_json(json.loads(json.dumps(document, default=str)))
        stored = {"stamp": version_id, "published_at": datetime.now(UTC).isoformat(), "files": files}
        return cls({"format_version": FORMAT_VERSION, **document, "stored": stored})

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Self:
        """Parse `text`. Raise InputError, naming `source`, if it is damaged or has a newer format."""
        try:
            document = json.loads(text)
            format_version = document["format_version"]
            is_newer = format_version > FORMAT_VERSION
        except ValueError, TypeError, KeyError, RecursionError:
            raise create_corruption_error(source, "it is not a manifest that armining wrote") from None
        if is_newer:
            raise NewerFormatError(
                f"{source} has format_version {format_version}, which is newer than this armining's "
                f"{FORMAT_VERSION}. Upgrade armining."
            )
        if format_version != FORMAT_VERSION:
            raise create_corruption_error(source, f"the key format_version is {format_version!r}")
        record = cls(document)
        if not record._has_valid_file_list():
            raise create_corruption_error(source, "it does not list the result's files")
        return record

    def to_json(self) -> str:
        return json.dumps(self.document, indent=2) + "\n"

    @property
    def version_id(self) -> str:
        return str(self.document["stored"]["stamp"])

    @property
    def published_at(self) -> str:
        """The time of the commit, in UTC and ISO 8601, which sorts as text. Older records have `created`."""
        return str(self.document["stored"].get("published_at") or self.document.get("created", ""))

    @property
    def result_type(self) -> str | None:
        return self.document.get("kind")

    @property
    def files(self) -> TableFileSizes:
        files: TableFileSizes = self.document["stored"]["files"]
        return files

    @property
    def file_names(self) -> list[str]:
        return [*sizes for sizes in self.files.values()]

    @property
    def copied_files(self) -> list[str]:
        """The copies that Spark Connect wrote in the table directories."""
        return list(self.document["stored"].get("copies", ()))

    @property
    def is_in_staging_directory(self) -> bool:
        """Whether the files remain in their staging directory, as under Spark Connect."""
        return any(name.startswith(f"{INTERNAL_DIRECTORY}/") for name in self.file_names)

    def add_copied_files(self, names: list[str]) -> CommitRecord:
        """Return a record that also lists the copies `names`."""
        return CommitRecord(self.document | {"stored": self.document["stored"] | {"copies": names}})

    def _has_valid_file_list(self) -> bool:
        try:
            return bool(
                re.fullmatch(VERSION_ID_PATTERN, self.version_id)
                and self.files
                and all(isinstance(name, str) for name in self.copied_files)
                and all(
                    re.fullmatch(r"\w+", table_name)
                    and sizes
                    and all(map(_DATA_FILE.fullmatch, sizes.keys()))
                    for table_name, sizes in self.files.items()
                )
            )
        except KeyError, TypeError, AttributeError:
            return False
