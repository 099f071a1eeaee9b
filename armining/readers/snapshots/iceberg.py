"""The current snapshot of an Iceberg table. `pyiceberg` reads the manifests."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy from pyarrow import fs
lazy from pyiceberg.catalog import load_catalog
lazy from pyiceberg.io.pyarrow import PyArrowFileIO, schema_to_pyarrow
lazy from pyiceberg.serializers import FromInputFile
lazy from pyiceberg.table import DataScan, FileScanTask
lazy from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
lazy from pyiceberg.table.metadata import TableMetadata
lazy from pyiceberg.table.puffin import PuffinFile

from armining.errors import InputError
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
from armining.storage.paths import is_s3_path
lazy from armining.storage.s3_client import get_client

_TIME_UNITS = {"year": "Y", "month": "M", "day": "D", "hour": "h"}  # NumPy's unit for each transform


def fetch_metadata_path(location: str) -> str:
    """Return the current metadata file of `iceberg://CATALOG/namespace.table`, from that catalog."""
    catalog_name, _, identifier = location.partition("://")[2].partition("/")
    if not (catalog_name and identifier):
        raise InputError(f"{location} names no table: give iceberg://CATALOG/namespace.table.")
    with load_catalog(catalog_name) as catalog:
        return resolve_file_uri(catalog.load_table(identifier).metadata_location)


def load_iceberg_snapshot(metadata_path: str, name: str) -> Snapshot:
    """Return the current snapshot in the file `metadata_path`. Errors call the table `name`."""
    file_io = PyArrowFileIO()
    file_io.fs_by_scheme = _get_file_system
    metadata = FromInputFile.table_metadata(file_io.new_input(metadata_path))
    table_schema = metadata.schema()
    for field in map(table_schema.find_field, table_schema.field_ids):
        if field.initial_default is not None:
            raise create_feature_error(name, "iceberg", f"a default value for the column {field.name!r}")
    name_mapping = metadata.name_mapping()
    stored_names = None if name_mapping is None else dict(_iter_mapped_names(name_mapping.root))
    schema = pa.schema(map_fields(schema_to_pyarrow(table_schema), partial(_annotate_field, stored_names)))
    try:
        tasks = list(DataScan(metadata, file_io).plan_files())
    except ValueError as error:
        if "equality deletes" in str(error):
            raise create_feature_error(name, "iceberg", "equality delete files") from None
        raise
    for file in (file for task in tasks for file in (task.file, *task.delete_files)):
        if file.file_format.name not in ("PARQUET", "PUFFIN"):
            raise create_feature_error(name, "iceberg", f"{file.file_format.name} files")
    specs = metadata.specs()
    fields_by_id = {int(field.metadata[FIELD_ID_KEY]): field for field in schema}
    files = [_convert_task(task, specs[task.file.spec_id].fields, fields_by_id) for task in tasks]
    return Snapshot(schema, files, _describe_snapshot(metadata, metadata_path))


def _get_file_system(scheme: str, bucket: str | None = None) -> Any:
    is_s3 = is_s3_path(resolve_file_uri(f"{scheme}://{bucket or ''}/"))
    return get_client(bucket or "") if is_s3 else fs.LocalFileSystem()


def _describe_snapshot(metadata: TableMetadata, metadata_path: str) -> SnapshotDescription:
    snapshot = metadata.current_snapshot()
    return {
        "format": "iceberg",
        "table_id": str(metadata.table_uuid),
        "version": None if snapshot is None else snapshot.snapshot_id,
        "metadata_file": metadata_path,
    }


def _iter_mapped_names(mapped_fields: list[Any]) -> Iterator[tuple[int, list[str]]]:
    for mapped_field in mapped_fields:
        yield mapped_field.field_id, mapped_field.names
        yield from _iter_mapped_names(mapped_field.fields)


def _annotate_field(stored_names: dict[int, list[str]] | None, field: pa.Field) -> pa.Field:
    field_id = field.metadata[FIELD_ID_KEY]
    metadata = {FIELD_ID_KEY: field_id}
    if stored_names is not None:
        metadata[STORED_NAMES_KEY] = json.dumps(stored_names.get(int(field_id), []))
    return pa.field(field.name, getattr(field.type, "storage_type", field.type), metadata=metadata)


def _convert_task(task: FileScanTask, partition_fields: Any, fields_by_id: dict[int, pa.Field]) -> DataFile:
    partition_values, value_ranges = {}, {}
    for index, partition_field in enumerate(partition_fields):
        field, transform = fields_by_id.get(partition_field.source_id), str(partition_field.transform)
        value = task.file.partition[index]
        if field is not None and transform == "identity":
            partition_values[field.name] = pa.scalar(getattr(value, "bytes", value), field.type)
        elif field is not None and transform in _TIME_UNITS and value is not None:
            value_ranges[field.name] = _compute_time_range(value, _TIME_UNITS[transform], field.type)
    deletion_readers = [
        partial(
            _read_deletion_vector if file.file_format.name == "PUFFIN" else _read_position_deletes,
            resolve_file_uri(file.file_path),
            task.file.file_path,
        )
        for file in task.delete_files
    ]
    file = create_input_file(task.file.file_path, task.file.file_size_in_bytes)
    return DataFile(file, partition_values, value_ranges, deletion_readers)


def _compute_time_range(offset: int, unit: str, data_type: pa.DataType) -> tuple[pa.Scalar, pa.Scalar]:
    """Return the first and last values of `data_type` in the period that is `offset` units after 1970.

    Early versions of Iceberg put a value before 1970 in the following period, so that range is wider.
    """
    periods = np.array([offset - (offset <= 0), offset + 1], f"datetime64[{unit}]")
    start, stop = periods.astype(f"datetime64[{'D' if pa.types.is_date(data_type) else 'us'}]").astype(
        np.int64
    )
    bound_type = data_type if pa.types.is_date(data_type) else pa.timestamp("us", data_type.tz)
    return pa.scalar(int(start), bound_type), pa.scalar(int(stop) - 1, bound_type)


def _read_position_deletes(path: str, data_file_uri: str) -> np.ndarray:
    with open_random_access_file(path) as file:
        deletes = pq.read_table(file, columns=["pos"], filters=[("file_path", "=", data_file_uri)])
    return np.asarray(deletes["pos"], np.int64)


def _read_deletion_vector(path: str, data_file_uri: str) -> np.ndarray:
    with open_random_access_file(path) as file:
        vectors = deletion_vectors_from_puffin_file(PuffinFile(file.read()))
    row_indices = [
        np.asarray(vector.to_vector(), np.int64)
        for vector in vectors
        if vector.referenced_data_file == data_file_uri
    ]
    return np.concatenate([np.empty(0, np.int64), *row_indices])
