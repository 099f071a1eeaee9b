"""The commit protocol, interrupted at every step and run concurrently in many orders. No Spark is needed."""

import errno
import itertools
import json
import random
import resource
import shutil
import threading
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armining.errors import InputError, OutputError
from armining.persistence.rename_commit import RenameCommitProtocol
from armining.persistence.saved_tables import SavedTables
from armining.persistence.stores import DirectoryStore
from armining.persistence.table_storage import ArrowTableStorage
from tests.persistence.fault_injection import (
    InstrumentedFileSystem,
    SimulatedObjectStore,
    assert_atomic_at_every_kill_point,
    load_current_run_id,
    replace_file_system,
)
from tests.persistence.sample_results import (
    ROW_COUNT,
    assert_no_orphan_files,
    create_result_table,
    open_result,
    open_store,
    read_run_id_with_pyarrow,
    read_verified_run_id,
    save_result,
    save_tables,
)
from tests.pickling_engine import PicklingEngine

pytestmark = pytest.mark.usefixtures("no_fsync")


class SimulatedKill(BaseException):
    pass


@pytest.fixture(params=[InstrumentedFileSystem, SimulatedObjectStore])
def save_with_hook(request, monkeypatch):
    """Return a function like `save_result` that calls `hook` before each operation of its thread."""
    hooks = threading.local()

    def create_file_system(directory):
        return request.param(directory, getattr(hooks, "hook", lambda operation: None))

    replace_file_system(monkeypatch, create_file_system)

    def save_with_hook(directory, run_id, hook=lambda operation: None, **options):
        hooks.hook = hook
        try:
            return save_result(directory, run_id, **options)
        finally:
            hooks.hook = lambda operation: None

    return save_with_hook


def create_failing_hook(step, error, operations, failure_count=None):
    """Return a hook that raises `error` for `failure_count` `operations`, starting at index `step`."""
    operation_indices = itertools.count()

    def intercept_operation(operation):
        if operation in operations and step <= next(operation_indices) < step + (failure_count or 10**6):
            intercept_operation.has_raised = True
            raise error

    intercept_operation.has_raised = False
    return intercept_operation


@pytest.mark.parametrize("old", ["a", None])
def test_kill_at_any_step_leaves_one_complete_result(tmp_path, save_with_hook, old):
    def save_until_killed(step, directory):
        kill_hook = create_failing_hook(step, SimulatedKill(), ("write", "delete"))
        with suppress(SimulatedKill):
            save_with_hook(directory, "b", kill_hook)
        return kill_hook.has_raised

    assert_atomic_at_every_kill_point(tmp_path, old, save_with_hook, save_until_killed)


def test_repeated_kills_never_lose_the_result(tmp_path, save_with_hook):
    generator, last_run_id = random.Random(0), "a"
    save_with_hook(tmp_path, last_run_id)
    for run_id in map(str, range(60)):
        with suppress(SimulatedKill):
            save_with_hook(
                tmp_path,
                run_id,
                create_failing_hook(generator.randrange(30), SimulatedKill(), ("write", "delete")),
            )
        assert load_current_run_id(tmp_path) in (last_run_id, run_id)
        last_run_id = load_current_run_id(tmp_path)
    save_with_hook(tmp_path, "z")
    assert_no_orphan_files(tmp_path)


@pytest.mark.parametrize("failure_count", [1, None])
def test_full_disk_at_any_step_raises_output_error_and_leaves_a_complete_result(
    tmp_path, save_with_hook, failure_count
):
    for step in itertools.count():
        directory = tmp_path / str(step)
        save_with_hook(directory, "a")
        full_disk_hook = create_failing_hook(
            step, OSError(errno.ENOSPC, "No space left on device"), ("write",), failure_count
        )
        try:
            save_with_hook(directory, "b", full_disk_hook)
            expected = ["b"]
        except OutputError as error:
            assert "No space left" in str(error)  # noqa: PT017
            expected = ["a"] if failure_count else ["a", "b"]
        assert load_current_run_id(directory) in expected
        if failure_count:
            assert_no_orphan_files(directory)
        if not full_disk_hook.has_raised:
            break


def test_write_error_in_a_task_leaves_the_old_result(tmp_path):
    save_result(tmp_path, "a")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    engine = PicklingEngine()
    rows = create_result_table(engine, "b")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OutputError, match="task could not write"):
            save_tables(tmp_path, {"rules": rows}, engine, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load_current_run_id(tmp_path) == "a"
    assert_no_orphan_files(tmp_path)


def test_empty_directories_of_a_killed_save_are_deleted(tmp_path):
    for name in ("_armining/00000007-0123456789ab/rules", "_armining/record-1.json", "manifest.json"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("groups", "plots"):
        (tmp_path / name).mkdir()
    save_result(tmp_path, "a", overwrite=False)
    assert_no_orphan_files(tmp_path)
    assert not (tmp_path / "groups").exists()
    assert (tmp_path / "plots").exists()  # no table has this name


def test_failed_first_save_leaves_no_files(tmp_path, save_with_hook):
    with pytest.raises(OutputError):
        save_with_hook(tmp_path, "a", create_failing_hook(1, OSError("broken"), ("write",)))
    assert not any(tmp_path.iterdir())


def interleave_jobs(jobs, generator, check_invariant):
    """Run each `job(hook)` in a thread, one operation at a time in random order. Return the outcomes."""
    resume_signals = [threading.Semaphore(0) for _ in jobs]
    paused, outcomes = threading.Semaphore(0), {}

    def run_job(job_index):
        def intercept_operation(_):
            paused.release()
            resume_signals[job_index].acquire()

        resume_signals[job_index].acquire()
        try:
            outcomes[job_index] = jobs[job_index](intercept_operation)
        except Exception as error:
            outcomes[job_index] = error
        paused.release()

    for job_index in range(len(jobs)):
        threading.Thread(target=run_job, args=(job_index,), daemon=True).start()
    while running_indices := [job_index for job_index in range(len(jobs)) if job_index not in outcomes]:
        job_index = generator.choice(running_indices)
        for _ in range(generator.choice([1, 1, 2, 5, 20, 60])):
            if job_index not in outcomes:
                resume_signals[job_index].release()
                paused.acquire()
        check_invariant()
    return [outcomes[job_index] for job_index in range(len(jobs))]


@pytest.mark.parametrize("seed", range(12))
def test_concurrent_saves_never_mix_versions(tmp_path, save_with_hook, seed):
    save_with_hook(tmp_path, "a")
    jobs = [
        lambda hook, run_id=run_id: save_with_hook(tmp_path, run_id, hook) for run_id in "bcd"[: 2 + seed % 2]
    ]
    outcomes = interleave_jobs(jobs, random.Random(seed), lambda: read_verified_run_id(open_result(tmp_path)))
    for outcome in outcomes:
        assert isinstance(outcome, SavedTables) or "A later run published" in str(outcome)
    assert load_current_run_id(tmp_path) in [
        outcome.manifest.run_id for outcome in outcomes if isinstance(outcome, SavedTables)
    ]
    assert_no_orphan_files(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_load_during_a_save_opens_one_version(tmp_path, save_with_hook, seed):
    old = save_with_hook(tmp_path, "a")

    def load_result(hook):
        file_system = InstrumentedFileSystem(tmp_path, hook)
        protocol = RenameCommitProtocol(file_system, ArrowTableStorage(file_system, PicklingEngine))
        return DirectoryStore(PicklingEngine, str(tmp_path), None, lambda _: protocol).open_tables()

    jobs = [lambda hook: save_with_hook(tmp_path, "b", hook), load_result]
    new, loaded = interleave_jobs(jobs, random.Random(seed), lambda: None)
    assert loaded.manifest in (old.manifest, new.manifest)


def test_reading_a_replaced_result_raises_input_error(tmp_path):
    old = save_result(tmp_path, "a")
    save_result(tmp_path, "b")
    with pytest.raises(InputError, match="replaced or deleted after it was opened"):
        old.read_table("rules")


def test_table_with_missing_rows_is_not_committed(tmp_path):
    save_result(tmp_path, "a")
    engine = PicklingEngine()
    with pytest.raises(OutputError, match="6 rules were written, but the run counted 7"):
        save_tables(
            tmp_path, {"rules": create_result_table(engine, "b")}, overwrite=True, rules=ROW_COUNT + 1
        )
    assert load_current_run_id(tmp_path) == "a"
    assert_no_orphan_files(tmp_path)


def test_existing_result_requires_overwrite(tmp_path):
    assert open_store(tmp_path).validate_target(overwrite=False) is False
    save_result(tmp_path, "a", overwrite=False)
    assert open_store(tmp_path).validate_target(overwrite=True) is True
    with pytest.raises(OutputError, match="--overwrite"):
        save_result(tmp_path, "b", overwrite=False)
    assert load_current_run_id(tmp_path) == "a"


def test_concurrently_saved_result_is_kept_without_overwrite(tmp_path, save_with_hook):
    def intercept_operation(operation):
        if operation == "write" and not (tmp_path / "manifest.json").exists():
            save_with_hook(tmp_path, "a")

    with pytest.raises(OutputError):
        save_with_hook(tmp_path, "b", intercept_operation, overwrite=False)
    assert load_current_run_id(tmp_path) == "a"


def test_overwrite_keeps_foreign_files(tmp_path):
    save_result(tmp_path, "a")
    foreign_files = [
        tmp_path / name for name in ("notes.txt", "plots/lift.png", "rules/.keep", "hierarchy/_README")
    ]
    for path in foreign_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("user data")
    save_result(tmp_path, "b")
    assert load_current_run_id(tmp_path) == "b"
    assert [path.read_text() for path in foreign_files] == ["user data"] * 4


def test_overwrite_keeps_a_copy_of_a_table(tmp_path):
    save_result(tmp_path, "a")
    shutil.copytree(tmp_path / "rules", tmp_path / "yesterday")
    save_result(tmp_path, "b")
    assert pq.read_table(tmp_path / "yesterday")["run"].to_pylist() == ["a"] * ROW_COUNT


@pytest.mark.parametrize("name", ["manifest.json", "rules", "rules/part-0.parquet", "rules/old/a.csv"])
def test_conflicting_foreign_file_is_refused(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"name": "user data"}')
    with pytest.raises(OutputError, match="armining did not write"):
        save_result(tmp_path, "a")
    assert [entry for entry in tmp_path.rglob("*") if entry.is_file()] == [path]


@pytest.mark.parametrize(
    ("subdirectory", "partition"), [("rules", None), ("items/", "day=1"), ("rules/new", None)]
)
def test_target_inside_a_table_of_another_result_is_refused(tmp_path, subdirectory, partition):
    save_result(tmp_path / "rules", "b")  # the name alone is allowed
    with pytest.raises(OutputError, match="is a table of another result"):
        save_result(f"{tmp_path}/rules/{subdirectory}", "c", partition=partition)
    assert_no_orphan_files(tmp_path / "rules")


def test_target_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "out").write_text("user data")
    with pytest.raises(OutputError, match="Not a directory"):
        open_store(tmp_path / "out").validate_target(overwrite=True)


def test_damaged_result_can_be_replaced_but_a_newer_format_cannot(tmp_path):
    manifest = save_result(tmp_path, "a").manifest.to_dict()
    (tmp_path / "manifest.json").write_text("{")
    save_result(tmp_path, "b")
    assert_no_orphan_files(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(OutputError, match="Upgrade armining"):
        save_result(tmp_path, "c")


def test_overwrite_keeps_other_output_partitions(tmp_path):
    for run_id, partition in [("a", "day=1"), ("b", "day=2/at=03:00"), ("c", "day=1")]:
        save_result(tmp_path, run_id, partition=partition)
    assert (
        read_verified_run_id(open_result(tmp_path, partition="day=1"))
        == read_run_id_with_pyarrow(tmp_path / "day=1")
        == "c"
    )
    assert read_verified_run_id(open_result(tmp_path, partition="day=2/at=03:00")) == "b"
    with pytest.raises(InputError, match="output_partition, as one of 'day=2/at=03:00', 'day=1'"):
        open_result(tmp_path)


def test_result_directory_can_be_moved(tmp_path):
    save_result(tmp_path / "here", "a")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert read_verified_run_id(open_result(f"file://{tmp_path}/there")) == "a"


def test_manifest_is_json_without_credentials(tmp_path):
    manifest_keys = {"options": {"labels": ["s3a://key:hunter2@shop/names"]}, "timings": {"read": 1.0}}
    saved = save_tables(tmp_path, {"items": pa.table({"n": [1]})}, **manifest_keys)
    assert json.loads((tmp_path / "manifest.json").read_text()) == saved.manifest.to_dict()
    assert saved.manifest.options == {"labels": ["s3a://***@shop/names"]}
    assert list(saved.manifest.timings) == ["read", "write"]
