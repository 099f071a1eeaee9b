"""A standalone master, with two workers on different loopback addresses, which Spark treats as two hosts."""

import sys

import pytest

from tests.cluster.subprocess_runner import assert_tests_pass, skip_on_spark_connect


@skip_on_spark_connect
@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one loopback address")
def test_on_a_standalone_master(tmp_path):
    assert_tests_pass(
        tmp_path, "tests/cluster/on_two_hosts.py", command_prefix=["scripts/standalone"], VENV=sys.prefix
    )
