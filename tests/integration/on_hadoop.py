"""HDFS and S3A as input, `work_dir` and output, with outages and killed drivers."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from deltalake import write_deltalake

import armining
from armining.cli import main
from armining.errors import ServiceUnavailableError
from armining.spark.file_systems import HadoopFileSystem
from armining.spark.hadoop_paths import resolve_hadoop_path
from tests.cluster import reference_dataset
from tests.cluster.fault_injection import create_cluster_session
from tests.integration.hadoop_servers import HdfsCluster, create_hadoop_settings
from tests.persistence.sample_results import assert_no_orphan_files
from tests.warehouse.kill_points import assert_atomic_at_kill_points
from tests.warehouse.sample_tables import create_orders
from tests.warehouse.servers import S3Server


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    cluster = HdfsCluster(tmp_path_factory.mktemp("hdfs"))
    with cluster.name_node, cluster.data_node:
        yield cluster


@pytest.fixture(scope="module")
def spark(s3_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("spark")
    with create_cluster_session("local[2]", directory, create_hadoop_settings(s3_server)) as session:
        yield session


@pytest.fixture(scope="module")
def roots(spark, s3_server, hdfs, tmp_path_factory):
    """A directory on each file system. Its subdirectory `in` has the reference baskets."""
    directory = Path(reference_dataset.write_baskets(tmp_path_factory.mktemp("baskets") / "in"))
    roots = {"hdfs": f"{hdfs.uri}/shop", "s3a": "s3a://shop/hadoop"}
    for root in roots.values():
        upload_directory(spark, directory, f"{root}/in")
    return roots


def upload_directory(spark, directory, target):
    file_system = HadoopFileSystem(spark, target)
    for path in directory.rglob("*"):
        if path.is_file():
            file_system.write_bytes(str(path.relative_to(directory)), path.read_bytes())


def list_file_names(file_system):
    """SeaweedFS lists an emptied directory for some seconds, so directories are omitted."""
    return [name for name in file_system.list_files(lambda _: 9) if not name.endswith("/")]


def assert_output_is_exact(spark, target, directory):
    file_system = HadoopFileSystem(spark, target)
    for name in list_file_names(file_system):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(file_system.read_bytes(name))
    reference_dataset.assert_directory_is_exact(directory)
    assert_no_orphan_files(directory)


@contextmanager
def stop_server(server):
    server.kill_process()
    try:
        yield
    finally:
        server.start_process()


@contextmanager
def enter_safe_mode(spark, hdfs):
    client = resolve_hadoop_path(spark, f"{hdfs.uri}/")[0]
    actions = getattr(spark._jvm, "org.apache.hadoop.fs.SafeModeAction")
    client.setSafeMode(actions.ENTER)
    try:
        yield
    finally:
        client.setSafeMode(actions.LEAVE)


@pytest.mark.parametrize("scheme", ["hdfs", "s3a"])
def test_input_work_dir_and_output(spark, roots, tmp_path, scheme):
    root = roots[scheme]
    with armining.mine(f"{root}/in", work_dir=f"{root}/work", **reference_dataset.OPTIONS) as model:
        model.save(f"{root}/out")
    assert list_file_names(HadoopFileSystem(spark, f"{root}/work")) == []
    assert_output_is_exact(spark, f"{root}/out", tmp_path)


def test_a_delta_table_on_hdfs_names_the_missing_jar(spark, roots, tmp_path):
    write_deltalake(tmp_path, create_orders(3))
    upload_directory(spark, tmp_path, f"{roots['hdfs']}/delta")
    with pytest.raises(armining.InputError, match=r"--packages io\.delta"):
        armining.mine(f"{roots['hdfs']}/delta")


@pytest.mark.parametrize("fault", ["safe mode", "DataNode", "NameNode", "S3"])
def test_an_outage_has_exit_status_1_and_a_retry_succeeds(spark, roots, hdfs, s3_server, tmp_path, fault):
    root = roots["s3a" if fault == "S3" else "hdfs"]
    target = f"{root}/{fault.replace(' ', '-')}"
    servers = {"DataNode": hdfs.data_node, "NameNode": hdfs.name_node, "S3": s3_server}
    with armining.mine(f"{root}/in", run_id="old", **reference_dataset.OPTIONS) as model:
        model.save(target)
        operations = {
            "overwrite": lambda: model.save(target, overwrite=True),
            "save": lambda: model.save(f"{target}-new"),
            "work_dir": lambda: armining.mine([["a"]], work_dir=f"{root}/work"),
        }
        if fault != "safe mode":
            operations |= {"mine": lambda: armining.mine(f"{root}/in"), "load": lambda: armining.load(target)}
        with enter_safe_mode(spark, hdfs) if fault == "safe mode" else stop_server(servers[fault]):
            for name, operation in operations.items():
                with pytest.raises(ServiceUnavailableError) as raised:
                    operation()
                assert "\n" not in str(raised.value), name
            assert main(["mine", f"{root}/in", "--output", target, "--overwrite", "--quiet"]) == 1
        deadline = time.monotonic() + 120
        while not hdfs.is_writable():
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert armining.load(target).summary["run_id"] == "old"
        model.save(target, overwrite=True)
    assert_output_is_exact(spark, target, tmp_path)


def test_a_local_save_to_s3_that_is_killed_before_any_request(s3_server, tmp_path):
    assert_atomic_at_kill_points(s3_server, tmp_path, step_size=1)


def test_a_killed_driver_leaves_one_complete_result(spark, roots, s3_server, tmp_path):
    hive_settings = {
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{tmp_path}/metastore;create=true",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": f"{roots['hdfs']}/warehouse",
    }
    directories = [f"{root}/killed" for root in roots.values()]
    job = {
        "input": f"{roots['hdfs']}/in",
        "targets": [*directories, "table:basket"],
        "settings": create_hadoop_settings(s3_server) | hive_settings,
    }
    (tmp_path / "job.json").write_text(json.dumps(job))
    for run_id, kill_point in [("lost", "before-commit"), ("committed", "after-commit"), ("retry", "never")]:
        command = [sys.executable, "-m", "tests.integration.killed_driver", tmp_path, run_id, kill_point]
        with subprocess.Popen(command, cwd=Path(__file__).parents[2], start_new_session=True) as driver:
            try:
                assert driver.wait(600) == (0 if kill_point == "never" else -signal.SIGKILL)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(driver.pid, signal.SIGKILL)
    assert (tmp_path / "run_ids").read_text().split() == ["old"] * 6 + ["committed"] * 3
    for index, directory in enumerate(directories):
        assert_output_is_exact(spark, directory, tmp_path / f"copy-{index}")
