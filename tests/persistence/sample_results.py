"""Small results in which every row contains the ID of the run that wrote it."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from armining.execution.tables import CachedTable, DriverTable
from armining.persistence.manifests import Manifest
from armining.persistence.stores import open_directory_store
from tests.pickling_engine import PicklingEngine
lazy from armining.spark.stores import open_spark_store

SCHEMA = pa.schema([("items", pa.list_(pa.string())), ("run", pa.string())])
ROW_COUNT = 6


def open_store(target, engine=None, partition=None):
    engine = engine or PicklingEngine()
    if engine.name == "spark":
        return open_spark_store(engine, str(target), partition)
    return open_directory_store(lambda: engine, str(target), partition)


def create_manifest(**keys):
    required_keys = {"kind": "model", "run_id": "a", "rules": ROW_COUNT, "baskets": 1, "min_count": 1}
    return Manifest.from_dict(required_keys | {"options": {}} | keys)


def create_result_table(engine, run_id):
    def decode_record(task_index):
        rows = [{"items": ["a", str(task_index)], "run": run_id}] * (ROW_COUNT // 2)
        yield pa.RecordBatch.from_pylist(rows, SCHEMA)

    records = engine.generate_records(2, lambda task: [task.index]).cache_records()
    return CachedTable(records, decode_record, SCHEMA)


def save_tables(target, tables, engine=None, partition=None, overwrite=False, **manifest_keys):
    """Save `tables`, which are result tables or Arrow tables."""
    engine = engine or PicklingEngine()
    tables = {
        name: DriverTable(engine, table) if isinstance(table, pa.Table) else table
        for name, table in tables.items()
    }
    return open_store(target, engine, partition).save_tables(
        tables, create_manifest(**manifest_keys), overwrite
    )


def save_result(target, run_id, engine=None, overwrite=True, **options):
    """Save a sample result. That of the run "a" has a table that the others lack."""
    engine = engine or PicklingEngine()
    tables = {"rules": create_result_table(engine, run_id), "items": pa.table({"run": [run_id] * ROW_COUNT})}
    tables |= {"hierarchy": tables["items"]} if run_id == "a" else {}
    return save_tables(target, tables, engine, overwrite=overwrite, run_id=run_id, **options)


def open_result(target, engine=None, partition=None):
    return open_store(target, engine, partition).open_tables()


def list_table_paths(saved_tables, name):
    directory = Path(saved_tables.location.removeprefix("file:"))
    return [directory / file for file in saved_tables.get_file_sizes(name)]


def read_verified_run_id(saved_tables):
    """Return the run ID of a result, and assert that each table has all rows of that run and no other."""
    run_id = saved_tables.manifest.run_id
    for name in saved_tables.table_names:
        assert saved_tables.read_table(name)["run"].to_pylist() == [run_id] * ROW_COUNT
    return run_id


def read_run_id_with_pyarrow(directory):
    """Return the one run ID that a generic Parquet reader finds in the table directories."""
    run_ids = [pq.read_table(directory / name)["run"].to_pylist() for name in ("rules", "items")]
    assert run_ids == [[run_ids[0][0]] * ROW_COUNT] * 2
    return run_ids[0][0]


def assert_no_orphan_files(directory):
    """Assert that `directory` contains the manifest, the files that it lists, and nothing else."""
    table_files = json.loads((directory / "manifest.json").read_text())["stored"]["files"]
    actual_names = {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}
    assert actual_names == {"manifest.json", *(*names for names in table_files.values())}
    assert not (directory / "_armining").exists()
