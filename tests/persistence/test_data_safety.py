"""A save deletes only the result that it replaces, and only after the new files are durable."""

import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from armining.errors import OutputError
from armining.execution.tasks import TaskContext
from armining.persistence import parquet_writer, table_storage
from armining.persistence.table_storage import ArrowTableStorage
from armining.presentation.output_files import write_atomically
from armining.storage.local_file_system import LocalFileSystem
from tests.persistence.sample_results import (
    ROW_COUNT,
    assert_no_orphan_files,
    create_result_table,
    list_table_paths,
    open_result,
    open_store,
    read_verified_run_id,
    save_result,
    save_tables,
)
from tests.pickling_engine import PicklingEngine


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_files_of_rejected_task_attempts_are_not_in_the_table(tmp_path, monkeypatch):
    write_files = parquet_writer.write_files

    def write_twice(file_system, destinations, task, records):
        records = list(records)
        for file in write_files(file_system, destinations, task, iter(records)):
            file_system.write_bytes(f"attempt/rules/.0{file.base_name}", b"PAR1")
        return write_files(file_system, destinations, task, iter(records))

    monkeypatch.setattr(table_storage, "parquet_writer", SimpleNamespace(write_files=write_twice))
    file_system = LocalFileSystem(tmp_path)
    engine = PicklingEngine()
    rows = create_result_table(engine, "a")
    files = ArrowTableStorage(file_system, lambda: engine).write_tables({"rules": rows}, "attempt")
    assert set(read_files(tmp_path)) == {tmp_path / name for name in files["rules"]}

    # A speculative attempt can outlive its job.
    destination = parquet_writer.TableDestination("attempt/rules", rows.decode, rows.schema)
    assert len(write_files(file_system, [destination], TaskContext(0), iter([(0, 0)]))) == 1
    assert pq.read_table(tmp_path / destination.directory).num_rows == ROW_COUNT


def test_a_result_without_a_manifest_needs_overwrite(tmp_path):
    save_result(tmp_path, "a")
    (tmp_path / "manifest.json").unlink()
    expected = read_files(tmp_path)
    with pytest.raises(OutputError, match="--overwrite"):
        save_result(tmp_path, "b", overwrite=False)
    assert read_files(tmp_path) == expected
    assert open_store(tmp_path).validate_target(overwrite=True) is True
    save_result(tmp_path, "b")
    assert_no_orphan_files(tmp_path)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")])
def test_an_evaluation_does_not_replace_a_model_with_a_lost_manifest(tmp_path, damage):
    engine = PicklingEngine()
    save_tables(tmp_path, {"itemsets": create_result_table(engine, "a")}, kind="model")
    damage(tmp_path / "manifest.json")
    expected = read_files(tmp_path)
    with pytest.raises(OutputError, match="contains a model"):
        save_result(tmp_path, "b", kind="evaluation")
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize("name", ["rules", "hierarchy", "_armining"])
def test_a_symlink_into_another_result_is_refused(tmp_path, name):
    save_result(tmp_path / "other", "a")
    (tmp_path / "other/_armining/00000001-0123456789ab").mkdir(parents=True)
    (tmp_path / "other/_armining/00000001-0123456789ab/draft").touch()
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).symlink_to(tmp_path / "other" / name)
    expected = read_files(tmp_path / "other")
    with pytest.raises(OutputError, match=f"'{name}', a symbolic link"):
        save_result(tmp_path / "out", "b")
    assert read_files(tmp_path / "other") == expected


def test_the_output_directory_may_be_a_symlink_but_not_to_a_table(tmp_path):
    save_result(tmp_path / "model", "a")
    (tmp_path / "latest").symlink_to(tmp_path / "model")
    (tmp_path / "table").symlink_to(tmp_path / "model/rules")
    save_result(tmp_path / "latest", "b")
    with pytest.raises(OutputError, match="is a table of another result"):
        save_result(tmp_path / "table", "c")
    assert read_verified_run_id(open_result(tmp_path / "model")) == "b"


@pytest.fixture
def system_calls(monkeypatch):
    """The calls of fsync (by inode), replace (by destination) and unlink, in order."""
    calls = []

    def record_calls(name, get_subject):
        function = getattr(os, name)

        def call_function(*arguments, **keywords):
            calls.append((name, get_subject(*arguments)))
            return function(*arguments, **keywords)

        monkeypatch.setattr(os, name, call_function)

    record_calls("fsync", lambda descriptor: os.fstat(descriptor).st_ino)
    record_calls("replace", lambda _, destination: Path(destination))
    record_calls("unlink", Path)
    return calls


def test_new_files_are_synced_before_the_commit_and_the_commit_before_any_deletion(tmp_path, system_calls):
    old_files = list_table_paths(save_result(tmp_path, "a"), "rules")
    (tmp_path / "_armining").mkdir()
    (tmp_path / "_armining/.keep").touch()
    system_calls.clear()
    saved = save_result(tmp_path, "b")
    commit_index = max(
        index
        for index, (name, path) in enumerate(system_calls)
        if name == "replace" and path.name.startswith("record-")
    )
    deletion_index = min(system_calls.index(("unlink", path)) for path in old_files)
    paths = [*list_table_paths(saved, name) for name in saved.table_names]
    for path in [*paths, *(path.parent for path in paths), tmp_path, tmp_path / "manifest.json"]:
        assert ("fsync", path.stat().st_ino) in system_calls[:commit_index]
    assert ("fsync", (tmp_path / "_armining").stat().st_ino) in system_calls[commit_index:deletion_index]


def test_a_replaced_export_is_synced_and_keeps_its_permissions(tmp_path, system_calls):
    path = tmp_path / "rules.csv"
    path.touch(mode=0o600)
    with write_atomically(path, overwrite=True) as draft:
        draft.write_text("new")
    assert ("fsync", path.stat().st_ino) in system_calls[: system_calls.index(("replace", path))]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
