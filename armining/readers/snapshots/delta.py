"""The current snapshot of a Delta table. `deltalake` replays the log; tasks do not import it."""

import base64
import json
import uuid
import zlib
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
lazy import deltalake
lazy from pyroaring import BitMap64

from armining.readers.files.input_streams import open_random_access_file
from armining.readers.snapshots.field_mapping import map_fields
from armining.readers.snapshots.snapshot import (
    FIELD_ID_KEY,
    STORED_NAMES_KEY,
    DataFile,
    Snapshot,
    SnapshotDescription,
    create_feature_error,
    create_input_file,
    resolve_file_uri,
)
from armining.storage.paths import is_s3_path, parse_scheme
lazy from armining.storage import s3_client

_MAX_READER_VERSION = 3
_SUPPORTED_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",  # such a column is a struct of binary fields
}
_DELETION_VECTOR_MAGIC = (1681511377).to_bytes(4, "little")
_ENCODED_UUID_LENGTH = 20


def load_delta_snapshot(root: str, name: str) -> Snapshot:
    """Return the latest version of the table in the directory `root`. Errors call it `name`."""
    if is_s3_path(root):
        table = deltalake.DeltaTable(quote(root, "/:="), storage_options=_get_storage_options(root))
    else:
        table = deltalake.DeltaTable(f"file://{quote(root)}")
    protocol, metadata = table.protocol(), table.metadata()
    if protocol.min_reader_version > _MAX_READER_VERSION:
        raise create_feature_error(name, "delta", f"the reader version {protocol.min_reader_version}")
    if features := set(protocol.reader_features or ()) - _SUPPORTED_READER_FEATURES:
        raise create_feature_error(name, "delta", f"the feature {min(features)!r}")
    mapping_mode = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    fields = map_fields(pa.schema(table.schema().to_arrow()), partial(_annotate_field, mapping_mode))
    actions = pa.table(table.get_add_actions())
    files = []
    for batch in actions.to_batches():
        partitions = {column: batch["partition"].field(column) for column in metadata.partition_columns}
        vectors = batch["deletion_vector"].to_pylist() if "deletion_vector" in batch.schema.names else None
        for row, (path, size) in enumerate(
            zip(*batch.select(["path", "size_bytes"]).to_pydict().values(), strict=True)
        ):
            files.append(
                DataFile(
                    create_input_file(_resolve_uri(root, path), size),
                    {column: values[row] for column, values in partitions.items()},
                    deletion_readers=[partial(_read_deletion_vector, root, vectors[row])]
                    if vectors and vectors[row]
                    else (),
                )
            )
    description: SnapshotDescription = {
        "format": "delta",
        "table_id": metadata.id,
        "version": table.version(),
    }
    return Snapshot(pa.schema(fields), files, description)


def _get_storage_options(root: str) -> dict[str, str]:
    """Return the options with which `deltalake` reaches the same server as pyarrow."""
    settings = s3_client.S3Settings.from_environment()
    options = {
        "AWS_REGION": s3_client.get_client(s3_client.parse_s3_path(root)[0]).region,
        "max_retries": str(max(settings.max_attempts - 1, 0)),
    }
    if settings.endpoint:
        options |= {"AWS_ENDPOINT_URL": settings.endpoint, "AWS_ALLOW_HTTP": "true"}
    return options


def _annotate_field(mapping_mode: str, field: pa.Field) -> pa.Field:
    metadata = field.metadata or {}
    if mapping_mode == "id" and (field_id := metadata.get(b"delta.columnMapping.id")):
        return field.with_metadata({FIELD_ID_KEY: field_id})
    if mapping_mode == "name" and (physical_name := metadata.get(b"delta.columnMapping.physicalName")):
        return field.with_metadata({STORED_NAMES_KEY: json.dumps([physical_name.decode()])})
    return field.remove_metadata()


def _resolve_uri(root: str, uri: str) -> str:
    """The log has percent-encoded URIs, which are absolute in a shallow clone."""
    return unquote(uri) if parse_scheme(uri) or uri.startswith("/") else f"{root}/{unquote(uri)}"


def _read_deletion_vector(root: str, descriptor: dict[str, Any]) -> np.ndarray:
    """Return the deleted row indices. `deltalake` would expand those of all files on the driver."""
    location, size = descriptor["pathOrInlineDv"], descriptor["sizeInBytes"]
    if descriptor["storageType"] == "i":
        content = base64.z85decode(location)[:size]
    else:
        if descriptor["storageType"] == "u":
            prefix, encoded_id = location[:-_ENCODED_UUID_LENGTH], location[-_ENCODED_UUID_LENGTH:]
            file_name = f"deletion_vector_{uuid.UUID(bytes=base64.z85decode(encoded_id))}.bin"
            path = "/".join(filter(None, (root, prefix, file_name)))
        else:
            path = resolve_file_uri(unquote(location))
        with open_random_access_file(path) as file:
            framed = file.read_at(size + 8, descriptor["offset"] or 1)  # a length, the vector, and its CRC-32
        content = framed[4:-4]
        if zlib.crc32(content) != int.from_bytes(framed[-4:]):
            raise ValueError(f"its deletion vector in {path} has a wrong checksum")
    row_indices = BitMap64.deserialize(content[4:]) if content[:4] == _DELETION_VECTOR_MAGIC else None
    if row_indices is None or len(row_indices) != descriptor["cardinality"]:
        raise ValueError("its deletion vector is damaged or has an unknown format")
    return np.array(row_indices.to_array(), np.int64)
