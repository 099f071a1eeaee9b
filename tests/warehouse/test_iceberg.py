"""Iceberg tables that `pyiceberg` wrote. Delete files, which it does not write, get their own manifest."""

import json
import shutil
import struct
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import catalog as catalog_module
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.transforms import DayTransform, HourTransform, MonthTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from pyiceberg.utils.config import Config

import armining
from armining import InputError
from tests.cluster import reference_dataset
from tests.warehouse.sample_tables import (
    create_orders,
    frame_deletion_vector,
    read_rows,
    serialize_deletion_vector,
)


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES


def create_table(catalog, rows, **properties):
    table = catalog.create_table("shop.orders", rows.schema, properties=properties)
    table.append(rows)
    return table


def get_path(uri):
    return Path(uri.removeprefix("file://"))


def add_delete_file(table, path, content, file_format):
    """Add the delete file at `path` to the current snapshot of the unpartitioned `table`."""
    snapshot = table.current_snapshot()
    manifests, output = snapshot.manifests(table.io), table.io.new_output(f"{path}.avro")
    file = DataFile.from_args(
        content=content,
        file_path=path.as_uri(),
        file_format=file_format,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    with DeleteManifestWriter(table.spec(), table.schema(), output, snapshot.snapshot_id, "null") as writer:
        writer.add(
            ManifestEntry.from_args(
                status=ManifestEntryStatus.ADDED, snapshot_id=snapshot.snapshot_id, data_file=file
            )
        )
    get_path(snapshot.manifest_list).unlink()
    with write_manifest_list(
        2,
        table.io.new_output(snapshot.manifest_list),
        snapshot.snapshot_id,
        None,
        snapshot.sequence_number,
        "null",
    ) as list_writer:
        list_writer.add_manifests([*manifests, writer.to_manifest_file()])


def test_mines_the_current_snapshot_and_records_it(catalog):
    table = create_table(catalog, pa.table({"id": [-1] * 99, "items": [["deleted"]] * 99}))
    table.append(create_orders(2000).select(["id", "items"]))
    table.delete("id < 0")
    model = armining.mine(table.location(), items_col="items", engine="local", **reference_dataset.OPTIONS)
    reference_dataset.assert_tables_are_exact(model.to_arrow("itemsets"), model.to_arrow("rules"))
    assert model.summary["snapshot"] == {
        "format": "iceberg",
        "table_id": str(table.metadata.table_uuid),
        "version": table.current_snapshot().snapshot_id,
        "metadata_file": str(get_path(table.metadata_location)),
    }
    assert any("latest metadata file" in remark for remark in model.summary["remarks"])


def test_a_conflicting_commit_needs_the_catalog_or_the_metadata_file(catalog, monkeypatch):
    table = create_table(catalog, create_orders(3))
    current_path = get_path(table.metadata_location)
    shutil.copy(
        get_path(table.metadata.metadata_log[0].metadata_file),
        current_path.with_name(f"00001-{'f' * 36}.metadata.json"),
    )
    with pytest.raises(InputError, match="only its catalog knows"):
        read_rows(table.location())
    monkeypatch.setenv("PYICEBERG_CATALOG__TESTS__URI", catalog.properties["uri"])
    monkeypatch.setattr(catalog_module, "_ENV_CONFIG", Config())
    assert read_rows(current_path) == read_rows("iceberg://tests/shop.orders") == create_orders(3).to_pylist()
    with pytest.raises(InputError, match=r"shop\.absent"):
        read_rows("iceberg://tests/shop.absent")


def test_schema_evolution_follows_field_ids(catalog):
    schema = pa.schema(
        {
            "id": pa.int32(),
            "a": pa.string(),
            "b": pa.string(),
            "old": pa.string(),
            "shop": pa.struct({"city": pa.string()}),
        }
    )
    row = {"id": 1, "a": "first", "b": "second", "old": "dropped", "shop": {"city": "Oslo"}}
    table = create_table(catalog, pa.Table.from_pylist([row], schema))
    for old_name, new_name in (("a", "c"), ("b", "a"), ("c", "b"), ("shop.city", "town")):
        table.update_schema().rename_column(old_name, new_name).commit()
    table.update_schema().delete_column("old").update_column("id", LongType()).commit()
    table.update_schema().add_column("old", StringType()).add_column(("shop", "city"), StringType()).commit()
    expected = {"id": 1, "a": "second", "b": "first", "old": None, "shop": {"town": "Oslo", "city": None}}
    assert read_rows(table.location()) == [expected]


def test_imported_files_are_matched_by_the_name_mapping(catalog, tmp_path):
    rows = create_orders(5)
    pq.write_table(rows, tmp_path / "imported.parquet")
    table = catalog.create_table("shop.orders", rows.schema)
    table.add_files([str(tmp_path / "imported.parquet")])
    table.update_schema().rename_column("day", "order_day").commit()
    assert read_rows(table.location()) == rows.rename_columns({"day": "order_day"}).to_pylist()


def test_identity_partitions_prune_only_the_files_that_have_them(catalog):
    rows = create_orders()
    table = create_table(catalog, rows.slice(0, 30))
    table.update_spec().add_identity("day").commit()
    table.append(rows.slice(30))
    assert read_rows(table.location()) == rows.to_pylist()
    shutil.rmtree(get_path(table.location()) / "data/day=2027-01-03")
    expected = [row for row in rows.to_pylist() if row["day"] == date(2027, 1, 2)]
    assert read_rows(table.location(), "day = '2027-01-02'") == expected


@pytest.mark.parametrize(
    ("column", "transform", "low", "high"),
    [
        ("time", DayTransform(), datetime(2027, 1, 2, 4, tzinfo=UTC), datetime(2027, 1, 2, 7, tzinfo=UTC)),
        ("time", HourTransform(), datetime(2027, 1, 2, 4, tzinfo=UTC), datetime(2027, 1, 2, 7, tzinfo=UTC)),
        ("day", MonthTransform(), date(2027, 1, 2), date(2027, 1, 3)),
    ],
)
def test_hidden_time_partitions_prune_files(catalog, column, transform, low, high):
    rows = create_orders(12)
    table = catalog.create_table("shop.orders", rows.schema)
    table.update_spec().add_field(column, transform, "period").commit()
    outliers = [
        {"id": -1, "items": [], "day": date(year, 6, 1), "time": datetime(year, 6, 1, tzinfo=UTC)}
        for year in (1960, 2030)
    ]
    table.append(pa.Table.from_pylist(outliers, rows.schema))
    for task in table.scan().plan_files():
        get_path(task.file.file_path).unlink()
    table.append(rows)
    for where, is_match in [
        (f"{column} BETWEEN '{low}' AND '{high}'", lambda value: low <= value <= high),
        (f"{column} > '{low}' AND ({column} <= '{high}')", lambda value: low < value <= high),
        (f"{column} = '{low}'", lambda value: value == low),
    ]:
        expected = [row for row in rows.to_pylist() if is_match(row[column])]
        assert expected
        assert read_rows(table.location(), where) == expected


@pytest.mark.parametrize("file_format", [FileFormat.PARQUET, FileFormat.PUFFIN])
def test_position_deletes(catalog, tmp_path, file_format):
    table = create_table(catalog, create_orders(), **{"write.parquet.row-group-limit": "20"})
    [data_uri] = (task.file.file_path for task in table.scan().plan_files())
    deleted_ids, path = [0, 19, 20, 55, 89], tmp_path / "deletes"
    if file_format == FileFormat.PARQUET:
        pq.write_table(pa.table({"file_path": [data_uri] * 5 + ["other"], "pos": [*deleted_ids, 1]}), path)
    else:
        blob = frame_deletion_vector(serialize_deletion_vector(deleted_ids))
        description = {
            "type": "deletion-vector-v1",
            "fields": [],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": 4,
            "length": len(blob),
            "properties": {"referenced-data-file": data_uri, "cardinality": "5"},
        }
        footer = json.dumps({"blobs": [description]}).encode()
        path.write_bytes(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    add_delete_file(table, path, DataFileContent.POSITION_DELETES, file_format)
    expected = [row for row in create_orders().to_pylist() if row["id"] not in deleted_ids]
    assert read_rows(table.location()) == expected == table.scan().to_arrow().to_pylist()


def test_equality_deletes_are_refused_by_name(catalog, tmp_path):
    table = create_table(catalog, create_orders(3))
    pq.write_table(pa.table({"id": [1]}), tmp_path / "deletes")
    add_delete_file(table, tmp_path / "deletes", DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET)
    with pytest.raises(InputError, match="equality delete files"):
        read_rows(table.location())


def test_a_table_with_no_snapshot_is_empty(catalog):
    table = catalog.create_table("shop.orders", create_orders(1).schema)
    summary = armining.mine(table.location(), items_col="items", engine="local").summary
    assert (summary["baskets"], summary["snapshot"]["version"]) == (0, None)
