"""Saving through Spark: local directories, another Hadoop file system, and the catalog."""

import itertools
import math
import uuid
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import pyarrow as pa
import pytest
from chispa import assert_df_equality

from armining.errors import InputError, OptionError, OutputError
from armining.persistence import parquet_writer, table_storage
from armining.spark.catalog_tables import CatalogTables
from armining.spark.engine import SparkEngine
from armining.spark.file_systems import ConnectFileSystem, HadoopFileSystem
from armining.spark.hadoop_paths import is_classic_session
from armining.spark.tables import DataFrameTable, to_dataframe
from tests.persistence.sample_results import (
    ROW_COUNT,
    SCHEMA,
    assert_no_orphan_files,
    open_result,
    open_store,
    read_run_id_with_pyarrow,
    read_verified_run_id,
    save_result,
    save_tables,
)


@pytest.fixture
def engine(spark):
    return SparkEngine(spark)


@pytest.fixture
def database(spark, tmp_path):
    name = f"shop_{uuid.uuid4().hex}"
    spark.sql(f'CREATE DATABASE {name} LOCATION "{tmp_path}/Ann\'s shop"')
    yield name
    spark.sql(f"DROP DATABASE {name} CASCADE")


def collect_sorted_rows(spark, query):
    return sorted(map(tuple, spark.sql(query).collect()), key=str)


@pytest.mark.parametrize("scheme", ["file", "viewfs"])
def test_result_is_replaced_by_a_copy_of_its_own_table(spark, engine, tmp_path, viewfs, scheme):
    name = "a [b] 100%"
    target = f"{viewfs if scheme == 'viewfs' else tmp_path}/{name}"
    save_result(target, "a", engine)
    old = open_result(target, engine)
    assert read_verified_run_id(old) == read_run_id_with_pyarrow(tmp_path / name) == "a"
    tables = {"rules": old.get_table("rules"), "items": SCHEMA.empty_table()}
    with pytest.raises(OutputError, match="--overwrite"):
        open_store(target, engine).validate_target()
    new = save_tables(target, tables, engine, overwrite=True)
    expected = [(["a", task], "a") for task in "01"] * (ROW_COUNT // 2)
    for table, values in [("rules", expected), ("items", [])]:
        expected_dataframe = spark.createDataFrame(values, "items array<string>, run string")
        assert_df_equality(
            to_dataframe(new.get_table(table), spark), expected_dataframe, ignore_row_order=True
        )
    table_names = {path.parent.name for path in (tmp_path / name).rglob("*.parquet")}
    assert table_names == {"rules", "items"}


def test_kill_at_any_step_on_a_hadoop_file_system_leaves_one_complete_result(
    spark, engine, viewfs, tmp_path, monkeypatch
):
    """The first result is written without Spark, and so is the last: each must replace the other's."""
    remaining_steps = math.inf

    def add_kill_point(operation):
        def count_step(*arguments):
            nonlocal remaining_steps
            remaining_steps -= 1
            return operation(*arguments) if remaining_steps >= 0 else simulate_kill()

        return count_step

    for file_system_type, name in itertools.product(
        (HadoopFileSystem, ConnectFileSystem), ("write_bytes", "move_file", "delete_path")
    ):
        if hasattr(file_system_type, name):
            monkeypatch.setattr(file_system_type, name, add_kill_point(getattr(file_system_type, name)))
    outcomes = []
    for step in itertools.count():
        save_result(tmp_path, "a")
        assert_no_orphan_files(tmp_path)
        if remaining_steps >= 0 and step:
            break
        remaining_steps = step
        with suppress(KeyboardInterrupt):
            tables = dict.fromkeys(("rules", "items"), pa.table({"run": ["b"] * ROW_COUNT}))
            save_tables(viewfs, tables, engine, overwrite=True, run_id="b")
        outcomes.append(read_verified_run_id(open_result(viewfs, engine)))
    assert [run_id for run_id, _ in itertools.groupby(outcomes)] == ["a", "b"]


def test_views_show_the_last_run_of_each_output_partition(spark, engine, database):
    target, special_text = f"table:{database}.x", "it's ${spark.app.id}"
    for run_id, partition in [
        ("a", "day=1"),
        (special_text, f"day={special_text}"),
        ("b", "day=1"),
        ("b", "day=1"),
    ]:
        save_result(target, run_id, engine, partition=partition)
    assert collect_sorted_rows(
        spark, f"SELECT day, run_id, run, count(*) FROM {database}.x_rules GROUP BY ALL"
    ) == sorted([("1", "b", "b", ROW_COUNT), (special_text, special_text, special_text, ROW_COUNT)], key=str)
    assert collect_sorted_rows(spark, f"SELECT * FROM {database}.x_hierarchy") == []
    runs = f"SELECT run_id, get_json_object(manifest, '$.run_id') FROM {database}.x_runs WHERE day = '1'"
    assert collect_sorted_rows(spark, runs) == [("a", "a"), ("b", "b")]
    assert collect_sorted_rows(spark, f"SELECT count(*) FROM {database}.x_rules_store") == [(2 * ROW_COUNT,)]
    assert read_verified_run_id(open_result(target, engine, "day=1")) == "b"
    assert not open_store(target, engine, "day=2").validate_target()
    with pytest.raises(OutputError, match="--overwrite"):
        open_store(target, engine, "day=1").validate_target()
    with pytest.raises(InputError, match="contains no result"):
        open_result(target, engine, "day=2")


def test_column_and_partition_key_with_one_name_never_shadow_each_other(spark, engine, database):
    def save_rules(name, columns, partition):
        save_tables(f"table:{database}.{name}", {"rules": pa.table(columns)}, engine, partition, rules=1)

    save_rules("x", {"n": [1]}, "day=1")
    for name in ("Day", "run_id", "armining_attempt"):
        with pytest.raises(OutputError, match=f"needs the column {name.lower()} for itself"):
            save_rules("x", {"n": [2], name: ["monday"]}, "day=2")
    assert collect_sorted_rows(spark, f"SELECT n, day FROM {database}.x_rules") == [(1, "1")]
    save_rules("y", {"n": [1], "day": ["1"]}, "day=1")
    save_rules("y", {"n": [2], "day": ["2"]}, "day=2")
    with pytest.raises(OutputError, match="has a column day from an earlier input"):
        save_rules("y", {"n": [3]}, "day=3")
    assert collect_sorted_rows(spark, f"SELECT n, day FROM {database}.y_rules") == [(1, "1"), (2, "2")]


@pytest.mark.parametrize("result_types", [("model", "evaluation"), ("evaluation", "model")])
def test_view_never_mixes_a_model_with_an_evaluation(spark, engine, database, result_types):
    tables, target = {"rules": pa.table({"n": [1]})}, f"table:{database}.x"
    save_tables(target, tables, engine, "day=1", kind=result_types[0], rules=1)
    with pytest.raises(OutputError, match="both a model and an evaluation"):
        save_tables(target, tables, engine, "day=2", kind=result_types[1], rules=1)
    assert not open_store(target, engine, "day=2").validate_target("recommendations")
    assert collect_sorted_rows(spark, f"SELECT n, day FROM {database}.x_rules") == [(1, "1")]


def test_table_with_missing_rows_is_not_committed(spark, engine, database, viewfs):
    for target in (f"{viewfs}/out", f"table:{database}.x"):
        with pytest.raises(OutputError, match="5 rules were written, but the run counted 6"):
            save_tables(target, {"rules": DataFrameTable(engine, spark.range(5))}, engine, rules=6)
        assert not open_store(target, engine).validate_target()


def test_catalog_tables_accept_new_columns_but_not_new_types(spark, engine, database):
    def save_rules(columns, day):
        save_tables(
            f"table:{database}.x", {"rules": pa.table(columns)}, engine, f"d={day}", run_id=day, rules=1
        )

    save_rules({"n": [1]}, "1")
    save_rules({"Shop `id`.x": ["s"], "n": [2]}, "2")
    with pytest.raises(OutputError, match="holds 'n' as bigint, and this run has string"):
        save_rules({"n": ["three"]}, "3")
    assert collect_sorted_rows(spark, f"SELECT n, `Shop ``id``.x`, d FROM {database}.x_rules") == [
        (1, None, "1"),
        (2, "s", "2"),
    ]


def test_kill_between_catalog_steps_leaves_one_complete_result(
    spark, engine, database, monkeypatch, tmp_path
):
    target = f"table:{database}.x"
    original_methods = {
        name: getattr(CatalogTables, name) for name in ("add_version_partition", "drop_version_partition")
    }

    def save_until_killed(step_count, run_id):
        remaining_steps = itertools.count(step_count, -1)

        def add_kill_point(name):
            return lambda *arguments: (
                original_methods[name](*arguments) if next(remaining_steps) > 0 else simulate_kill()
            )

        for name in original_methods:
            monkeypatch.setattr(CatalogTables, name, add_kill_point(name))
        with suppress(KeyboardInterrupt):
            save_tables(
                target,
                {"rules": pa.table({"run": [run_id] * ROW_COUNT})},
                engine,
                overwrite=True,
                run_id=run_id,
            )
        assert (
            collect_sorted_rows(spark, f"SELECT run FROM {database}.x_rules")
            == [(read_verified_run_id(open_result(target, engine)),)] * ROW_COUNT
        )
        return collect_sorted_rows(spark, f"SELECT DISTINCT run_id FROM {database}.x_rules")[0][0]

    assert [save_until_killed(*attempt) for attempt in [(99, "a"), (1, "b"), (2, "c"), (99, "d")]] == list(
        "aacd"
    )
    assert len(list(tmp_path.rglob("rules/*.parquet"))) == 1


def simulate_kill():
    raise KeyboardInterrupt


def test_foreign_tables_and_invalid_names_are_refused(spark, engine, database):
    spark.sql(f"CREATE TABLE {database}.x_rules (n INT) USING parquet")
    with pytest.raises(OutputError, match="armining did not create it"):
        open_store(f"table:{database}.x", engine).validate_target(overwrite=True)
    with pytest.raises(OutputError, match="does not exist"):
        open_store("table:missing.x", engine).validate_target(overwrite=True)
    with pytest.raises(OptionError, match=r"table:db\.name"):
        open_store("table:x; DROP TABLE y", engine).validate_target(overwrite=True)


def test_path_with_glob_and_uri_characters_is_literal(spark, engine, tmp_path):
    target = str(tmp_path / "sp ace%20#[x]*?:é")
    if not is_classic_session(spark):
        with pytest.raises(OutputError, match="both a colon and one of"):
            open_store(target, engine).validate_target()
        target = str(tmp_path / "sp ace%20#:é")
    save_tables(target, {"rules": DataFrameTable(engine, spark.range(3))}, engine, rules=3)
    save_tables(
        target, {"rules": open_result(target, engine).get_table("rules")}, engine, overwrite=True, rules=3
    )
    actual = to_dataframe(open_result(target, engine).get_table("rules"), spark)
    assert_df_equality(actual, spark.range(3), ignore_row_order=True, ignore_nullable=True)


def test_view_has_no_rows_of_a_rejected_task_attempt(spark, engine, database, monkeypatch):
    write_files = parquet_writer.write_files

    def write_twice(file_system, destinations, task, records):
        records = list(records)
        write_files(file_system, destinations, task, iter(records))
        return write_files(file_system, destinations, task, iter(records))

    monkeypatch.setattr(
        table_storage,
        "parquet_writer",
        SimpleNamespace(**vars(parquet_writer) | {"write_files": write_twice}),
    )
    save_result(f"table:{database}.x", "b", engine)
    assert collect_sorted_rows(spark, f"SELECT count(*) FROM {database}.x_rules") == [(ROW_COUNT,)]


def test_hidden_file_in_a_table_directory_is_never_lost(spark, engine, tmp_path):
    save_result(tmp_path, "a")
    (tmp_path / "rules/.notes").write_text("text")
    with nullcontext() if is_classic_session(spark) else pytest.raises(OutputError, match=r"rules/\.notes"):
        save_tables(tmp_path, {"rules": pa.table({"n": [1]})}, engine, overwrite=True, rules=1)
    assert (tmp_path / "rules/.notes").read_text() == "text"
