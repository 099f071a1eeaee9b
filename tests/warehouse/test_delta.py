"""Delta tables that `deltalake` wrote. What it cannot write is appended to the log by the tests."""

import base64
import json
import shutil
import sys
import uuid
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

import armining
from armining import InputError, OptionError, limits
from armining.cli import main
from armining.readers.snapshots import delta
from tests.cluster import reference_dataset
from tests.warehouse.sample_tables import (
    create_orders,
    frame_deletion_vector,
    read_rows,
    serialize_deletion_vector,
)


def find_last_action(table_path, action_type):
    lines = [*path.read_text().splitlines() for path in sorted(table_path.glob("_delta_log/*.json"))]
    return [action[action_type] for action in map(json.loads, lines) if action_type in action][-1]


def append_commit(table_path, *actions):
    version = len(list(table_path.glob("_delta_log/*.json")))
    (table_path / f"_delta_log/{version:020d}.json").write_text("\n".join(map(json.dumps, actions)))


def alter_schema(table_path, alter_fields, **configuration):
    metadata = find_last_action(table_path, "metaData")
    schema = json.loads(metadata["schemaString"])
    alter_fields({field["name"]: field for field in schema["fields"]})
    metadata["configuration"] |= configuration
    append_commit(table_path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})


def test_command_mines_the_current_version_and_records_it(tmp_path):
    path = tmp_path / "orders 100%"
    write_deltalake(path, pa.table({"id": [-1], "items": [["replaced"]]}))
    write_deltalake(path, create_orders(2000).select(["id", "items"]), mode="overwrite")
    DeltaTable(path).create_checkpoint()
    write_deltalake(path, pa.table({"id": [-2] * 99, "items": [["deleted"]] * 99}), mode="append")
    DeltaTable(path).delete("id < 0")
    pq.write_table(pa.table({"items": [["uncommitted"]] * 99}), path / "orphan.parquet")
    flags = ["--items-col", "items", "--min-count", "60", "--min-confidence", "0.4", "--quiet"]
    assert main(["mine", path, *flags, "--output", tmp_path / "out"]) == 0
    reference_dataset.assert_directory_is_exact(tmp_path / "out")
    model = armining.load(tmp_path / "out", engine="local")
    expected = {"format": "delta", "table_id": DeltaTable(path).metadata().id, "version": 3}
    assert model.summary["snapshot"] == expected
    assert model.save_evaluation(path, tmp_path / "evaluation")["snapshot"] == expected
    assert model.save_recommendations(path, tmp_path / "recommendations")["snapshot"] == expected


def test_partition_values_come_from_the_log(tmp_path):
    table = create_orders(4).append_column("store", pa.array(["a b%20/=+", "007", None, "é"]))
    write_deltalake(tmp_path, table, partition_by=["store", "day", "time"])
    assert read_rows(tmp_path) == table.to_pylist()
    assert read_rows(tmp_path, names=["day"]) == table.select(["day"]).sort_by("day").to_pylist()


def test_where_on_a_partition_column_opens_no_other_file(tmp_path):
    write_deltalake(tmp_path, create_orders(), partition_by=["day"])
    shutil.rmtree(tmp_path / "day=2027-01-03")
    expected = [
        row for row in create_orders().to_pylist() if row["day"] == date(2027, 1, 2) and row["id"] > 9
    ]
    assert read_rows(tmp_path, "day = '2027-01-02' AND id > 9") == expected
    assert read_rows(tmp_path, "day > '2028-01-01'") == []
    with pytest.raises(InputError, match=r"day=2027-01-03.*vacuumed"):
        read_rows(tmp_path, "day = '2027-01-02' OR id > 9")


@pytest.mark.parametrize("row_group_size", [7, 1000])
def test_tasks_share_one_file(tmp_path, monkeypatch, row_group_size):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 64)
    write_deltalake(
        tmp_path, create_orders(), writer_properties=WriterProperties(max_row_group_size=row_group_size)
    )
    assert read_rows(tmp_path) == create_orders().to_pylist()


def test_added_and_widened_columns(tmp_path):
    write_deltalake(tmp_path, pa.table({"id": pa.array([1], pa.int32()), "shop": [{"city": "Oslo"}]}))
    features = ["typeWidening"]
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }
    new_row = {"id": 2, "shop": {"city": "Rome", "size": 3}, "items": ["tea"]}
    new_table = pa.Table.from_pylist([new_row])
    write_deltalake(
        tmp_path, new_table.set_column(0, "id", pa.array([2], pa.int32())), mode="append", schema_mode="merge"
    )
    append_commit(tmp_path, {"protocol": protocol})
    alter_schema(tmp_path, lambda fields: fields["id"].update(type="long"))
    assert read_rows(tmp_path) == [{"id": 1, "shop": {"city": "Oslo", "size": None}, "items": None}, new_row]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping_follows_renamed_and_replaced_columns(tmp_path, mode):
    row = {"id": 1, "a": "first", "b": "second", "old": "dropped", "day": 5, "lines": [{"sku": "tea"}, None]}
    table = pa.Table.from_pylist([row])
    write_deltalake(tmp_path, table, partition_by=["day"], configuration={"delta.columnMapping.mode": mode})

    def alter_fields(fields):
        fields["a"]["name"], fields["b"]["name"] = "b", "a"
        fields["lines"]["type"]["elementType"]["fields"][0]["name"] = "product"
        fields["old"]["metadata"] = {
            "delta.columnMapping.id": 99,
            "delta.columnMapping.physicalName": "col-new",
        }

    alter_schema(tmp_path, alter_fields, **{"delta.columnMapping.maxColumnId": "99"})
    assert read_rows(tmp_path) == [
        row | {"a": "second", "b": "first", "old": None, "lines": [{"product": "tea"}, None]}
    ]


@pytest.mark.parametrize("storage_type", ["i", "u", "p"])
def test_deletion_vectors(tmp_path, monkeypatch, storage_type):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 64)
    write_deltalake(
        tmp_path,
        create_orders(),
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=WriterProperties(max_row_group_size=20),
    )
    deleted_ids, vector_id = [0, 19, 20, 55, 89], uuid.uuid4()
    content, vector_path = (
        serialize_deletion_vector(deleted_ids),
        tmp_path / f"ab/deletion_vector_{vector_id}.bin",
    )
    vector_path.parent.mkdir()
    preceding_bytes = b"\x01" + frame_deletion_vector(serialize_deletion_vector([1]))
    vector_path.write_bytes(preceding_bytes + frame_deletion_vector(content))
    locations = {
        "i": base64.z85encode(content + bytes(-len(content) % 4)).decode(),
        "u": "ab" + base64.z85encode(vector_id.bytes).decode(),
        "p": vector_path.as_uri(),
    }
    descriptor = {
        "storageType": storage_type,
        "pathOrInlineDv": locations[storage_type],
        "sizeInBytes": len(content),
        "cardinality": len(deleted_ids),
    } | ({} if storage_type == "i" else {"offset": len(preceding_bytes)})
    added_file = find_last_action(tmp_path, "add")
    append_commit(
        tmp_path,
        {"remove": {"path": added_file["path"], "dataChange": True}},
        {"add": added_file | {"deletionVector": descriptor}},
    )
    [peer_mask] = pa.table(DeltaTable(tmp_path).deletion_vectors())["selection_vector"].to_pylist()
    assert [index for index, is_live in enumerate(peer_mask) if not is_live] == deleted_ids
    assert read_rows(tmp_path) == [row for row in create_orders().to_pylist() if row["id"] not in deleted_ids]
    if storage_type != "i":
        vector_path.write_bytes(vector_path.read_bytes()[:-6] + bytes(6))
        with pytest.raises(InputError, match="deletion vector"):
            read_rows(tmp_path)


def test_an_unknown_reader_feature_is_refused_by_name(tmp_path):
    write_deltalake(tmp_path, create_orders(3))
    features = ["futureFeature"]
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }
    append_commit(tmp_path, {"protocol": protocol})
    with pytest.raises(InputError, match="futureFeature"):
        read_rows(tmp_path)


def test_an_empty_table_has_its_columns(tmp_path):
    DeltaTable.create(tmp_path, create_orders(1).schema, partition_by=["day"])
    assert armining.mine(tmp_path, items_col="items", engine="local").summary["baskets"] == 0


def test_errors_name_the_remedy(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="has no _delta_log"):
        armining.mine(tmp_path, format="delta", engine="local")
    write_deltalake(tmp_path, create_orders(3), partition_by=["day"])
    with pytest.raises(InputError, match=r"is a Delta table.*Pass exactly that directory"):
        read_rows(tmp_path / "day=2027-01-01")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "deltalake", None)
        patch.setattr(delta, "load_delta_snapshot", lambda *_: __import__("deltalake"))
        with pytest.raises(OptionError, match=r"armining\[delta\]"):
            read_rows(tmp_path)
    next(tmp_path.glob("_delta_log/*.json")).write_text("{")
    with pytest.raises(InputError, match="Cannot read the Delta table"):
        read_rows(tmp_path)
