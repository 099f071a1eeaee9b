"""Separate executors and Spark Connect, each in a subprocess."""

from tests.cluster.subprocess_runner import assert_tests_pass, skip_on_spark_connect

pytestmark = skip_on_spark_connect


def test_on_separate_executors_with_a_hive_metastore(tmp_path):
    assert_tests_pass(tmp_path, "tests/cluster/on_executors.py")


def test_on_spark_connect(tmp_path):
    """Runs two tests. With ARMINING_TEST_CONNECT=1, the full suite runs on Spark Connect."""
    tests = ["test_remote_file_system_for_input_work_dir_and_output", "test_unpersist_frees_executor_storage"]
    names = [f"tests/cluster/test_runs.py::{test}" for test in tests]
    assert_tests_pass(tmp_path, *names, ARMINING_TEST_CONNECT="1")


def test_on_a_small_heap(tmp_path):
    assert_tests_pass(tmp_path, "tests/cluster/on_small_heap.py")
