from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armining.errors import InputError
from armining.execution.local.engine import LocalEngine
from armining.execution.tables import DriverTable
from armining.persistence import parquet_table
from armining.persistence.parquet_table import ParquetTable, iter_row_groups, read_parquet_file
from armining.storage.local_file_system import LocalFileSystem
from tests.persistence.sample_results import (
    list_table_paths,
    open_result,
    open_store,
    save_result,
    save_tables,
)
from tests.pickling_engine import PicklingEngine

FORMAT_1_DIRECTORY = Path(__file__).parent.parent / "saved/format-1"
ROWS = pa.table({"id": range(100), "a": [{"b": 1}] * 100, "a.b": [[str(index)] for index in range(100)]})


def write_table(directory, parts, engine=None, **writer_options):
    for index, part in enumerate(parts):
        pq.write_table(part, directory / f"{index}.parquet", **writer_options)
    file_sizes = {path.name: path.stat().st_size for path in sorted(directory.iterdir())}
    return ParquetTable(LocalFileSystem(directory), file_sizes, lambda: engine)


@pytest.mark.parametrize("min_split_bytes", [1, 1 << 20])
@pytest.mark.parametrize("engine", [PicklingEngine(1), PicklingEngine(7), LocalEngine(2, 8 << 30)])
def test_tasks_read_each_row_once(tmp_path, monkeypatch, engine, min_split_bytes):
    monkeypatch.setattr(parquet_table, "_MIN_SPLIT_BYTES", min_split_bytes)
    table = write_table(tmp_path, [ROWS[:90], ROWS[:0], ROWS[90:]], engine, row_group_size=7)
    assert pa.Table.from_batches(table.read_batches().collect_records()).sort_by("id") == ROWS


@pytest.mark.parametrize("max_row_group_rows", [16, 1 << 20])
@pytest.mark.parametrize("columns", [None, ["a.b", "id"], ["a"]])
def test_driver_reads_selected_columns_without_an_engine(tmp_path, monkeypatch, columns, max_row_group_rows):
    monkeypatch.setattr(parquet_table, "_MAX_ROW_GROUP_ROWS", max_row_group_rows)
    table = write_table(tmp_path, [ROWS[:90], ROWS[90:]], row_group_size=40)
    expected = ROWS.select(columns or ROWS.column_names)
    assert pa.Table.from_batches(table.iter_batches(columns)) == expected
    assert max(group.row_count for group in iter_row_groups(table)) <= max_row_group_rows
    for groups in (list(iter_row_groups(table)), iter_row_groups(DriverTable(None, ROWS))):
        assert pa.concat_tables(group.read_columns(columns) for group in groups) == expected


def test_int96_timestamps_are_utc_instants(tmp_path):
    instant = datetime(1500, 1, 2, 3, 4, 5, 6, tzinfo=UTC)  # outside the range of nanoseconds
    map_type = pa.map_(pa.string(), pa.timestamp("us", "UTC"))
    columns = {"at": [instant], "items": [[{"at": instant}]], "map": pa.array([{"a": instant}], map_type)}
    expected = pa.table(columns)
    table = write_table(tmp_path, [expected], use_deprecated_int96_timestamps=True, store_schema=False)
    assert table.to_arrow() == read_parquet_file(table.file_system, "0.parquet") == expected


def test_nanosecond_timestamps_get_no_time_zone(tmp_path):
    expected = pa.table({"at": pa.array([1], pa.timestamp("ns"))})
    saved_tables = save_tables(tmp_path, {"items": expected})
    assert saved_tables.get_table("items").to_arrow() == saved_tables.read_table("items") == expected


def test_every_reader_detects_a_changed_byte(tmp_path):
    path = list_table_paths(save_result(tmp_path, "unmistakable"), "items")[0]
    path.write_bytes(path.read_bytes().replace(b"unmistakable", b"unmistakably"))
    table = open_result(tmp_path).get_table("items")
    for read_rows in (
        table.to_arrow,
        lambda: table.read_batches().collect_records(),
        lambda: next(table.iter_row_groups()).read_columns(),
    ):
        with pytest.raises(InputError, match=f"{path.name} is damaged"):
            read_rows()


def test_format_1_result_is_read_and_saved_again_unchanged(tmp_path):
    original = open_result(FORMAT_1_DIRECTORY)
    tables = {name: original.get_table(name) for name in original.table_names}
    copy = open_store(tmp_path).save_tables(tables, original.manifest)
    assert copy.table_names == ["itemsets", "rules", "counts", "items", "groups", "hierarchy"]
    for name, table in tables.items():
        assert table.to_arrow() == copy.read_table(name) == pq.read_table(FORMAT_1_DIRECTORY / name)
    old_document, new_document = original.manifest.to_dict(), copy.manifest.to_dict()
    assert new_document.pop("engine") == "spark"
    assert list(new_document) == list(old_document)
    assert {key for key in old_document if old_document[key] != new_document[key]} <= {"stored", "timings"}
