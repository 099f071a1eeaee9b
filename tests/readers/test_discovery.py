"""File discovery and partition typing, with no Spark session."""

import errno
import json
import subprocess
import sys

import pyarrow as pa
import pytest

from armining.errors import InputError
from armining.readers.files.directories import LocalLister
from armining.readers.files.discovery import discover_files
from armining.readers.files.partitions import infer_partition_type, parse_partition_values
from tests.readers.source_contents import read_source
from tests.readers.test_file_inputs import write_parquet
from tests.readers.test_route_equivalence import write_sink_log

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def create_files(directory, *relative_paths):
    for path in map(directory.joinpath, relative_paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")


def list_paths(directory, pattern="", lister=None):
    listing = discover_files(lister or LocalLister(), f"{directory}/{pattern}".rstrip("/"), "input")
    return [file.path.removeprefix(f"{directory}/") for file in listing.files]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("d[^0]", "d* d, d1 d2"),
        ("d[!0-1]", "d* d, d2"),
        (r"d\*", "d*"),
        ("{d{0,1},d[,],e/f}", "d, d0 d1 e/f"),
        ("{d0,d[0]}", "d0"),
        ("*/?", "e/f"),
        ("_temporary/*", "_temporary/g"),
    ],
)
def test_glob_syntax(tmp_path, pattern, expected):
    create_files(tmp_path, "d0", "d1", "d2", "d*", "d,", "e/f", "_temporary/g", ".h/i")
    assert list_paths(tmp_path, pattern) == expected.split()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["0", "-5", None], pa.int32()),
        (["1", str(2**31)], pa.int64()),
        (["2027-01-02"], pa.date32()),
        (["1.5", "2.0"], pa.float64()),
        *(
            (values, pa.string())
            for values in (["07"], ["+7"], ["1_0"], ["1", "1.0"], ["1e3"], ["-0.0"], ["nan"], ["2027-1-2"])
        ),
        ([str(2**64)], pa.string()),
        ([None], pa.string()),
    ],
)
def test_partition_type_requires_canonical_values(values, expected):
    assert infer_partition_type(values) == expected


def test_undecodable_partition_values_are_never_merged():
    with pytest.raises(InputError, match="shop=%E9"):
        parse_partition_values("/in/shop=%E9/x", 1)


@pytest.mark.parametrize("name", ["b.parquet", "b.ORC", "b.csv.gz"])
def test_a_zero_byte_binary_file_is_refused(tmp_path, name):
    create_files(tmp_path, "a.parquet")
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"{name} has 0 bytes"):
        list_paths(tmp_path)
    assert list_paths(tmp_path, "a*") == ["a.parquet"]


def test_a_linked_file_is_listed_once(tmp_path):
    create_files(tmp_path, "in/day1/a", "outside/b")
    (tmp_path / "in/current").symlink_to("day1")
    (tmp_path / "in/other").symlink_to("../outside")
    assert list_paths(tmp_path, "in") == ["in/day1/a", "in/other/b"]
    (tmp_path / "in/day1/cycle").symlink_to("..")
    with pytest.raises(InputError, match="cycle is a symbolic link"):
        list_paths(tmp_path, "in")


@pytest.mark.parametrize("pattern", ["in", "in/link", "in/*/a"])
def test_a_link_into_a_delta_table_is_refused(tmp_path, pattern):
    create_files(tmp_path, "sales/day=1/a", "sales/_delta_log/0.json", "in/b")
    (tmp_path / "in/link").symlink_to("../sales/day=1")
    with pytest.raises(InputError, match="sales is a Delta table"):
        list_paths(tmp_path, pattern)


@pytest.mark.parametrize(
    ("path", "table_format"),
    [
        (f"data/00000-0-{UUID}.parquet", "Iceberg"),
        (f"0101/day=1/00003-17-{UUID}-0-00001.parquet", "Iceberg"),
        ("elsewhere/v2.metadata.json", "Iceberg"),
        ("base_0000005_v0000012/bucket_00000", "Hive ACID"),
        ("day=1/delta_0000006_0000006_0000/a.parquet", "Hive ACID"),
        ("delete_delta_7_7/bucket_00000", "Hive ACID"),
    ],
)
def test_table_files_are_recognized_by_name(tmp_path, path, table_format):
    create_files(tmp_path, path)
    with pytest.raises(InputError, match=f"{table_format} table"):
        list_paths(tmp_path)


def test_an_iceberg_file_is_recognized_by_its_footer(tmp_path):
    write_parquet(tmp_path / "a.parquet", pa.table({"items": [["a"]]}, metadata={"iceberg.schema": "{}"}))
    with pytest.raises(InputError, match=r"a\.parquet is a file of an Iceberg table"):
        read_source(tmp_path)


def test_similar_names_are_not_table_files(tmp_path):
    paths = ["base_2027/a", "delta_2027_01/a", "metadata/a.json", f"part-00000-{UUID}-c000.parquet"]
    create_files(tmp_path, *paths)
    assert list_paths(tmp_path) == paths


@pytest.mark.parametrize("pattern", ["", "sink", "sink/day=1", "sink/*/*"])
def test_only_committed_files_of_a_streaming_sink_are_listed(tmp_path, pattern):
    create_files(tmp_path / "old", "day=1/a b", "day=1/c", "day=1/expired", "day=1/aborted")
    write_sink_log(tmp_path / "old", "8", ["day=1/expired"])
    write_sink_log(tmp_path / "old", "9.compact", ["day=1/a b"])
    write_sink_log(tmp_path / "old", "10", ["day=1/c"])
    write_sink_log(tmp_path / "old", ".11.tmp", ["day=1/aborted"])
    (tmp_path / "old").rename(tmp_path / "sink")
    assert list_paths(tmp_path, pattern) == ["sink/day=1/a b", "sink/day=1/c"]


@pytest.mark.parametrize(("log_name", "message"), [("0", "committed b, which is missing"), ("1", "batch 0")])
def test_an_incomplete_streaming_sink_is_refused(tmp_path, log_name, message):
    create_files(tmp_path, "a")
    write_sink_log(tmp_path, log_name, ["a", "b"])
    with pytest.raises(InputError, match=message):
        list_paths(tmp_path)


def test_commit_markers_exclude_removed_and_uncommitted_files(tmp_path):
    removed, live, uncommitted = (f"part-0-tid-{transaction}-a" for transaction in (1, 2, 3))
    create_files(tmp_path, removed, live, uncommitted, "_started_2", "_started_3")
    (tmp_path / "_committed_2").write_text(json.dumps({"added": [live], "removed": [removed]}))
    assert list_paths(tmp_path) == [live]
    (tmp_path / "_committed_2").write_text("{")
    with pytest.raises(InputError, match="_committed_2"):
        list_paths(tmp_path)


@pytest.mark.parametrize("error_number", [errno.EIO, errno.EACCES])
def test_a_failed_check_for_a_table_marker_fails_the_listing(tmp_path, error_number):
    class FailingLister(LocalLister):
        def fetch_entry(self, path):
            if path == f"{tmp_path}/_delta_log":
                raise OSError(error_number, "injected failure", path)
            return super().fetch_entry(path)

    create_files(tmp_path, "day=1/a")
    with pytest.raises(InputError, match="_delta_log: injected failure"):
        list_paths(tmp_path, "day=1", FailingLister())


def test_access_to_one_prefix_is_sufficient(tmp_path):
    def check_access(path):
        if not path.startswith(str(tmp_path)):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return path

    class PrefixLister(LocalLister):
        def fetch_entry(self, path):
            return super().fetch_entry(check_access(path))

        def fetch_children(self, directory):
            return super().fetch_children(check_access(directory))

    create_files(tmp_path, "a")
    assert list_paths(tmp_path, lister=PrefixLister()) == ["a"]


def test_discovery_does_not_import_pyspark():
    code = "import sys, armining.readers.sources; assert 'pyspark' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
