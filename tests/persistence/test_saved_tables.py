import json
import subprocess
import sys

import pytest

from armining.errors import InputError, UnsupportedByEngineError
from tests.persistence.sample_results import list_table_paths, open_result, open_store, save_result
lazy from armining.spark.engine import SparkEngine


def test_missing_or_truncated_file_is_named(tmp_path):
    path = list_table_paths(save_result(tmp_path, "a"), "rules")[0]
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        open_result(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match=f"{path.name} is missing"):
        open_result(tmp_path)


def test_changed_byte_is_detected(tmp_path):
    path = list_table_paths(save_result(tmp_path, "unmistakable"), "items")[0]
    path.write_bytes(path.read_bytes().replace(b"unmistakable", b"unmistakably"))
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        open_result(tmp_path).read_table("items")


@pytest.mark.parametrize(
    ("corrupt_manifest", "message"),
    [
        (lambda manifest: "", "not a manifest"),
        (lambda manifest: json.dumps(manifest)[:-9], "not a manifest"),
        (lambda manifest: "[1]", "not a manifest"),
        (lambda manifest: json.dumps(manifest | {"format_version": "one"}), "not a manifest"),
        (lambda manifest: json.dumps({"format_version": 2}), "format_version 2.*Upgrade"),
        (lambda manifest: json.dumps(manifest | {"stored": None}), "does not list"),
        (lambda manifest: json.dumps(manifest).replace("rules/rules", "../rules"), "does not list"),
    ],
)
def test_invalid_manifest_is_refused(tmp_path, corrupt_manifest, message):
    text = corrupt_manifest(save_result(tmp_path, "a").manifest.to_dict())
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=message):
        open_result(tmp_path)


def test_directory_without_a_manifest_holds_no_result(tmp_path):
    save_result(tmp_path, "a")
    (tmp_path / "manifest.json").unlink()
    for directory in (tmp_path, tmp_path / "missing"):
        with pytest.raises(InputError, match=r"no manifest\.json"):
            open_result(directory)


def test_local_result_is_validated_and_read_without_spark_or_numba(tmp_path):
    save_result(tmp_path, "a")
    program = f"""
import sys
from armining.persistence.stores import open_directory_store
store = open_directory_store(None, {str(tmp_path)!r})
store.validate_target(overwrite=True)
saved = store.open_tables()
assert saved.get_table("rules").to_arrow() == saved.read_table("rules")
print(saved.read_table("rules").num_rows, {{"pyspark", "numba", "pandas"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "6 set()\n"


def get_error_suffix(target, engine=None, partition=None):
    with pytest.raises(InputError) as raised:
        open_result(target, engine, partition)
    return str(raised.value).removeprefix(f"{target} contains no result")


def test_error_lists_nested_output_partitions(tmp_path):
    names = ["shop=b/at=03:00", "shop=a/at=50%", "shop=a/at=04:00"]
    for name in names:
        save_result(tmp_path, "a", partition=name)
    (tmp_path / "shop=empty").mkdir()
    (tmp_path / "shop=file").touch()
    suggestion = f"give output_partition, as one of {', '.join(map(repr, names))}."
    assert get_error_suffix(tmp_path) == f" outside its output partitions: {suggestion}"
    assert get_error_suffix(tmp_path, partition="shop=a") == f" at shop=a: {suggestion}"


def test_error_lists_the_last_ten_output_partitions(tmp_path):
    for day in range(10, 25):
        save_result(tmp_path, "b", partition=f"day={day}")
    assert get_error_suffix(tmp_path).endswith(
        ", ".join(f"'day={day}'" for day in range(24, 14, -1)) + " and others."
    )


def test_error_suggests_omitting_the_output_partition(tmp_path):
    save_result(tmp_path, "a")
    assert get_error_suffix(tmp_path, partition="day=1") == " at day=1: omit output_partition."


def test_error_lists_the_output_partitions_of_catalog_tables(spark, tmp_path):
    engine = SparkEngine(spark)
    spark.sql(f"CREATE DATABASE partitioned LOCATION '{tmp_path}'")
    try:
        for partition in ("day=1", "day=2", "day=1"):
            save_result("table:partitioned.x", "b", engine, partition=partition)
        suggestion = "give output_partition, as one of 'day=2', 'day=1'."
        assert (
            get_error_suffix("table:partitioned.x", engine) == f" outside its output partitions: {suggestion}"
        )
        assert get_error_suffix("table:partitioned.x", engine, "day=3") == f" at day=3: {suggestion}"
        view_name_error = get_error_suffix("table:partitioned.x_rules", engine)
        assert "table:db.x for the views x_rules" in view_name_error
        assert "enableHiveSupport" in view_name_error
    finally:
        spark.sql("DROP DATABASE partitioned CASCADE")


@pytest.mark.parametrize("target", ["table:shop.x", "viewfs://shop/x"])
def test_local_engine_refuses_a_target_that_needs_spark(target):
    with pytest.raises(UnsupportedByEngineError, match="engine='spark'"):
        open_store(target)
