from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armining.errors import OutputError
from armining.execution.tables import CachedTable
from armining.execution.tasks import TaskContext
from armining.persistence import parquet_writer, table_storage
from armining.storage.local_file_system import LocalFileSystem
from tests.persistence.sample_results import save_tables
from tests.pickling_engine import ListDataset, PicklingEngine

DICTIONARIES = [
    pa.array(["奶", "", "a,b"]),
    pa.array(["same", "same", "other"]),
    pa.array(["named", None, "too"]),
    pa.array([b"\x00", b"", b"\xff"]),
    pa.array([7, -1, 2**40]),
    pa.array([date(1500, 1, 1), date(2027, 1, 2), date(1970, 1, 1)]),
    pa.array([Decimal("1.10"), Decimal("-2.00"), Decimal("0.01")]),
]


def save_records(directory, tasks, decode_record, schema):
    engine = PicklingEngine()
    return save_tables(
        directory, {"counts": CachedTable(ListDataset(engine, tasks), decode_record, schema)}, engine
    )


@pytest.mark.parametrize("values", DICTIONARIES, ids=lambda values: str(values.type))
def test_dictionaries_are_read_as_plain_values(tmp_path, values):
    def decode_record(shift):
        items = pa.DictionaryArray.from_arrays(
            pa.array([0, 2, 1], pa.int8()), values.take([shift, 1, 2 - shift])
        )
        yield pa.record_batch([pa.ListArray.from_arrays([0, 2, 3], items), items[:2]], ["items", "item"])

    schema = pa.schema([("items", pa.list_(values.type)), ("item", values.type)])
    save_records(tmp_path, [[0, 2]], decode_record, schema)
    first, second, third = values.to_pylist()
    table = pq.read_table(tmp_path / "counts")
    assert table.schema == schema
    assert table.to_pydict() == {
        "items": [[first, third], [second], [third, first], [second]],
        "item": [first, third, third, first],
    }


@pytest.mark.parametrize("tasks", [[], [[0]]], ids=["no records", "no batches"])
def test_empty_table_keeps_its_schema(tmp_path, tasks):
    schema = pa.schema([("items", pa.list_(pa.string()))])
    save_records(tmp_path, tasks, lambda _: [], schema)
    assert pq.read_table(tmp_path / "counts") == schema.empty_table()


def test_files_of_a_failed_task_attempt_are_not_committed(tmp_path, monkeypatch):
    def write_twice(file_system, destinations, task, records):
        records = list(records)
        parquet_writer.write_files(file_system, destinations, task, iter(records))
        return parquet_writer.write_files(file_system, destinations, task, iter(records))

    monkeypatch.setattr(table_storage, "parquet_writer", SimpleNamespace(write_files=write_twice))
    save_records(
        tmp_path, [[1], [2]], lambda n: [pa.record_batch({"n": [n]})], pa.schema([("n", pa.int64())])
    )
    assert sorted(pq.read_table(tmp_path / "counts")["n"].to_pylist()) == [1, 2]
    assert len(list(tmp_path.rglob("*.parquet"))) == 2


def test_task_that_cannot_find_the_directory_raises_output_error(tmp_path):
    schema = pa.schema([("n", pa.int64())])
    destination = parquet_writer.TableDestination(
        "missing/counts", lambda n: [pa.record_batch({"n": [n]})], schema
    )
    with pytest.raises(OutputError, match="driver and all executors share"):
        parquet_writer.write_files(LocalFileSystem(tmp_path), [destination], TaskContext(0), iter([(0, 1)]))


@pytest.mark.parametrize("row_group_bytes", [1, 1 << 20])
def test_file_holds_no_unused_dictionary_value(tmp_path, monkeypatch, row_group_bytes):
    monkeypatch.setattr(parquet_writer, "_ROW_GROUP_BYTES", row_group_bytes)
    rows = [[{"item": "sliced off"}], [{"item": "b"}, None, {"item": None}], None, [], [{"item": "a"}]]

    def decode_record(unused_value):
        items = pa.DictionaryArray.from_arrays([3, 2, 2, None, 0], ["a", unused_value, "b", "sliced off"])
        entries = pa.StructArray.from_arrays(
            [items], ["item"], mask=pa.array([False, False, True, False, False])
        )
        lists = pa.ListArray.from_arrays([0, 1, None, 4, 4, 5], entries)
        yield pa.record_batch({"entries": lists})[1:]

    schema = pa.schema({"entries": pa.list_(pa.struct({"item": pa.string()}))})
    save_records(tmp_path, [["unused", "never used"]], decode_record, schema)
    (file,) = (tmp_path / "counts").iterdir()
    assert pq.read_table(file)["entries"].to_pylist() == rows[1:] * 2
    encoded_file = pq.ParquetFile(file, read_dictionary=["entries.list.element.item"])
    for group in range(encoded_file.num_row_groups):
        (lists,) = encoded_file.read_row_group(group)["entries"].chunks
        assert sorted(lists.values.field("item").dictionary.to_pylist()) == ["a", "b"]
