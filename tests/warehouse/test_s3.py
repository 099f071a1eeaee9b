"""`s3://` with no Hadoop file system, against SeaweedFS."""

import gzip
import json
import logging
import os
import traceback
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from deltalake import write_deltalake
from pyarrow import orc
from pyiceberg.catalog.sql import SqlCatalog

import armining
from armining import InputError, OptionError, OutputError, limits
from armining.cli import main
from armining.errors import ServiceUnavailableError
from armining.options.declarations import InputOptions
from armining.readers.files.discovery import discover_files, resolve_input_location
from armining.readers.files.input_streams import verify_file_unchanged
from armining.readers.format_detection import open_reader
from armining.storage.s3_file_system import S3FileSystem
from tests.cluster import reference_dataset
from tests.cluster.subprocess_runner import skip_on_spark_connect
from tests.persistence.sample_results import (
    assert_no_orphan_files,
    open_result,
    read_verified_run_id,
    save_result,
)
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.warehouse.kill_points import assert_atomic_at_kill_points
from tests.warehouse.sample_tables import count_baskets, create_orders, read_rows
from tests.warehouse.servers import ACCESS_KEY, REGION, SECRET_KEY, set_s3_environment

pytestmark = pytest.mark.usefixtures("s3_server")

FLAGS = ["--items-col", "items", "--min-count", "60", "--min-confidence", "0.4", "--quiet"]


@pytest.fixture(scope="module")
def baskets(s3_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("baskets") / "in"
    reference_dataset.write_baskets(directory)
    return s3_server.upload_directory(directory)


@pytest.fixture(scope="module")
def delta_table(s3_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("delta")
    write_deltalake(directory, create_orders(2000).drop_columns("time"), partition_by=["day"])
    return s3_server.upload_directory(directory)


@pytest.fixture(scope="module")
def iceberg_table(s3_server):
    settings = {
        "s3.endpoint": s3_server.endpoint,
        "s3.region": REGION,
        "s3.resolve-region": "false",
        "s3.access-key-id": ACCESS_KEY,
        "s3.secret-access-key": SECRET_KEY,
    }
    with SqlCatalog("s3", uri="sqlite://", warehouse=s3_server.generate_prefix(), **settings) as catalog:
        catalog.create_namespace("shop")
        table = catalog.create_table("shop.orders", create_orders().schema)
        table.append(create_orders(2000))
        return table.location()


@pytest.mark.parametrize("source", ["baskets", "delta_table", "iceberg_table"])
def test_command_mines_from_s3_to_s3(s3_server, tmp_path, request, source):
    output = s3_server.generate_prefix()
    command = ["mine", request.getfixturevalue(source), *FLAGS, "--engine", "local", "--output", output]
    assert [main(command), main(command), main([*command, "--overwrite"])] == [0, 2, 0]
    directory = s3_server.download_directory(output, tmp_path / "out")
    reference_dataset.assert_directory_is_exact(directory)
    assert_no_orphan_files(directory)
    assert "dummy" not in (directory / "manifest.json").read_text()
    model = armining.load(output, engine="local")
    reference_dataset.assert_tables_are_exact(model.to_arrow("itemsets"), model.with_rules().to_arrow())


def test_every_file_format(s3_server, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 256)  # several byte ranges for each file
    baskets = [basket for basket in reference_dataset.BASKETS[:300] if basket]
    lines = "".join(" ".join(basket) + "\n" for basket in baskets).encode()
    (tmp_path / "a.dat").write_bytes(lines)
    (tmp_path / "a.dat.gz").write_bytes(gzip.compress(lines))
    (tmp_path / "a.json").write_text("".join(json.dumps({"items": basket}) + "\n" for basket in baskets))
    orc.write_table(pa.table({"items": baskets}), tmp_path / "a.orc")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["items", *map(";".join, baskets)])
    prefix, expected = s3_server.upload_directory(tmp_path), build_basket_multiset(*baskets)
    for name in ("a.dat", "a.dat.gz", "a.json", "*.orc"):
        assert read_source(f"{prefix}/{name}").basket_multiset == expected
    assert read_source(f"{prefix}/a.xlsx", items_col="items", item_separator=";").basket_multiset == expected


def test_listing_has_the_rules_of_a_local_directory(s3_server, tmp_path):
    pq.write_to_dataset(create_orders().drop_columns("time"), tmp_path / "orders", ["day"])
    (tmp_path / "orders/_SUCCESS").write_text("skipped")
    prefix = s3_server.upload_directory(tmp_path)
    expected = [row for row in create_orders().to_pylist() if row["day"].day == 2]
    assert count_baskets(read_rows(f"{prefix}/orders/", "day = '2027-01-02'")) == count_baskets(expected)
    with pytest.raises(InputError, match="absent does not exist"):
        read_rows(f"{prefix}/absent")
    file = discover_files(*resolve_input_location(f"{prefix}/orders")).files[0]
    s3_server.write_object(file.path, b"rewritten")
    with pytest.raises(InputError, match="changed or vanished"):
        verify_file_unchanged(file)
    with pytest.raises(OutputError, match="bucket 'absent' does not exist"):
        save_result("s3://absent/rules", "a")


def test_no_credential_reaches_an_error_or_a_log(
    s3_server, baskets, delta_table, iceberg_table, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "armining")
    secrets = {"AWS_SECRET_ACCESS_KEY": "wrong-" + "hunter2", "AWS_SESSION_TOKEN": "token-" + "hunter2"}
    set_s3_environment(monkeypatch, s3_server.environment | secrets)
    uri_with_password = "s3://me:" + "hunter2" + "@shop/baskets"
    for location in (baskets, delta_table, iceberg_table, uri_with_password):
        for operation in (read_rows, open_result, lambda target: save_result(target, "a")):
            with pytest.raises((InputError, OptionError, OutputError), match=r"(?i)credentials") as raised:
                operation(location)
            text = "".join(traceback.format_exception(raised.value)) + caplog.text
            assert "hunter2" not in text
            assert ACCESS_KEY not in text


def test_sigkill_leaves_one_complete_result(s3_server, tmp_path):
    """scripts/test-integration kills a save before every request."""
    assert_atomic_at_kill_points(s3_server, tmp_path, step_size=9)


def test_concurrent_saves_leave_one_complete_result(s3_server):
    target = s3_server.generate_prefix()
    save_result(target, "a")

    def try_save(run_id):
        try:
            return save_result(target, run_id).manifest.run_id
        except OutputError:
            return None

    with ThreadPoolExecutor(3) as pool:
        successful_ids = list(pool.map(try_save, "bcd"))
    assert read_verified_run_id(open_result(target)) in successful_ids


@skip_on_spark_connect
def test_spark_needs_no_jar(spark, s3_server, baskets, delta_table, tmp_path, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setitem(spark.sparkContext.environment, name, value)
    worker_endpoints = spark.sparkContext.parallelize([0], 1).map(lambda _: os.environ["AWS_ENDPOINT_URL"])
    assert worker_endpoints.collect() == [s3_server.endpoint]
    assert read_source(baskets, spark).basket_multiset == build_basket_multiset(*reference_dataset.BASKETS)
    output = s3_server.generate_prefix()
    with armining.mine(delta_table, items_col="items", engine="spark", **reference_dataset.OPTIONS) as model:
        model.save(output)
    reference_dataset.assert_model_is_exact(armining.load(output, engine="spark"))


def test_an_outage_has_exit_status_1_and_a_retry_succeeds(
    s3_server, baskets, delta_table, iceberg_table, tmp_path, monkeypatch, capsys
):
    output = s3_server.generate_prefix()
    command = [*FLAGS, "--engine", "local", "--output", output, "--overwrite"]
    assert main(["mine", baskets, *command, "--run-id", "old"]) == 0
    loaded_model = armining.load(output, engine="local")
    readers = [open_reader(path, InputOptions()) for path in (baskets, delta_table)]
    move_file = S3FileSystem.move_file

    def kill_server_and_move_file(self, name, new_name):
        if new_name.startswith("rules/"):
            s3_server.kill_process()
        move_file(self, name, new_name)

    try:
        with monkeypatch.context() as patch:
            patch.setattr(S3FileSystem, "move_file", kill_server_and_move_file)
            assert main(["mine", baskets, *command, "--run-id", "interrupted"]) == 1
        for path in (baskets, delta_table, iceberg_table):
            assert main(["mine", path, *FLAGS, "--engine", "local", "--output", tmp_path / "out"]) == 1
        assert main(["show", output, "--engine", "local"]) == 1
        assert capsys.readouterr().err.count("A storage service is unavailable") == 5
        for reader in readers:
            with pytest.raises(ServiceUnavailableError):
                armining.mine(reader, items_col="items", engine="local")
        with pytest.raises(ServiceUnavailableError):
            loaded_model.to_arrow()
    finally:
        s3_server.kill_process()
        s3_server.start_process()
    assert armining.load(output, engine="local").summary["run_id"] == "old"
    assert main(["mine", baskets, *command]) == 0
    reference_dataset.assert_directory_is_exact(s3_server.download_directory(output, tmp_path / "copy"))
    assert_no_orphan_files(tmp_path / "copy")
