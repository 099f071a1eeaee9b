"""Tables that cross between the local engine and Spark."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from chispa import assert_df_equality

from armining.execution.local.engine import LocalEngine
from armining.execution.tables import ComputedTable
from armining.spark import tables
from armining.spark.engine import SparkEngine
from armining.spark.tables import DataFrameTable, to_dataframe
from tests.persistence.sample_results import (
    create_result_table,
    open_result,
    read_verified_run_id,
    save_tables,
)

SPARK_SCHEMA = "items array<timestamp>, clock timestamp_ntz, day date, price decimal(5,2)"
ROW = {
    "items": [datetime(2027, 1, 2, 3, 4, 5, 6, tzinfo=UTC)],
    "clock": datetime(2027, 1, 2, 3),
    "day": date(1500, 1, 1),
    "price": Decimal("123.45"),
}
ROWS = pa.Table.from_pylist([ROW])


@pytest.mark.parametrize("max_inline_bytes", [0, 1 << 20])
def test_local_table_becomes_a_dataframe(spark, monkeypatch, max_inline_bytes):
    monkeypatch.setattr(tables, "_MAX_INLINE_BYTES", max_inline_bytes)
    table = ComputedTable(LocalEngine(2, 8 << 30).distribute_records(ROWS.to_batches()), ROWS.schema)
    assert_df_equality(to_dataframe(table, spark), spark.createDataFrame([ROW], SPARK_SCHEMA))


def test_local_engine_reads_the_files_of_the_spark_writer(spark, tmp_path):
    engine = SparkEngine(spark)
    table = DataFrameTable(engine, spark.createDataFrame([ROW], SPARK_SCHEMA))
    save_tables(tmp_path, {"rules": table}, engine, rules=1)
    saved_tables = open_result(tmp_path)
    assert saved_tables.get_table("rules").to_arrow() == saved_tables.read_table("rules") == ROWS
    assert table.to_arrow() == ROWS


def test_spark_store_saves_a_local_table_on_another_file_system(spark, viewfs, tmp_path):
    save_tables(viewfs, {"rules": create_result_table(LocalEngine(2, 8 << 30), "a")}, SparkEngine(spark))
    assert read_verified_run_id(open_result(tmp_path)) == "a"
