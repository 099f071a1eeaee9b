"""A saving process that is terminated by SIGKILL, so that none of its handlers or `finally` blocks run."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.cluster import reference_dataset
from tests.persistence.fault_injection import (
    InstrumentedFileSystem,
    SimulatedObjectStore,
    assert_atomic_at_every_kill_point,
    load_current_run_id,
    replace_file_system,
)
from tests.persistence.sample_results import assert_no_orphan_files, open_result, save_result

pytestmark = pytest.mark.usefixtures("no_fsync")

MUTATING_BUILTINS = {"mkdir", "open", "write", "replace", "unlink", "rmdir"}
MUTATING_FUNCTIONS = {"open_output_file", "write_table", "finish_file"}
# The fork server imports these once, and not each of its children.
PRELOADED_MODULES = [__name__, "armining.persistence.dictionary_compaction", "pandas"]

KILL_BEFORE_DELETING_OLD_RULES = """
import os, runpy, signal, sys

def kill_on_deletion(event, arguments):
    if event == "os.remove" and "rules-00000001-" in str(arguments[0]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_on_deletion)
runpy.run_module("armining", run_name="__main__")
"""


def save_with_kill_point(file_system_type, kill_step, directory):
    """Send SIGKILL before the mutation `kill_step`: of `file_system_type` if given, else of the disk."""
    steps = itertools.count()

    def count_mutation(operation):
        if operation != "read" and next(steps) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def intercept_call(frame, event, builtin):
        if (event == "call" and frame.f_code.co_name in MUTATING_FUNCTIONS) or (
            event == "c_call"
            and builtin.__name__ in MUTATING_BUILTINS
            and frame.f_code.co_name != "sync_path"
        ):
            count_mutation("write")

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(os, "fsync", lambda _: None)  # the page cache survives SIGKILL
        if file_system_type:
            replace_file_system(monkeypatch, partial(file_system_type, hook=count_mutation))
        else:
            sys.setprofile(intercept_call)
        save_result(directory, "b")
        sys.setprofile(None)


def save_in_child_process(*arguments):
    """Return whether the child was killed."""
    context = multiprocessing.get_context("forkserver")  # this process has threads, and may have a JVM
    context.set_forkserver_preload(PRELOADED_MODULES)
    process = context.Process(target=save_with_kill_point, args=arguments, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.mark.parametrize(
    ("file_system_type", "old_run_id"),
    [(None, "a"), (None, None), (InstrumentedFileSystem, "a"), (SimulatedObjectStore, "a")],
)
def test_sigkill_at_any_step_leaves_one_complete_result(tmp_path, file_system_type, old_run_id):
    save_until_killed = partial(save_in_child_process, file_system_type)
    assert_atomic_at_every_kill_point(tmp_path, old_run_id, save_result, save_until_killed)


def test_command_killed_while_two_versions_coexist_leaves_the_new_result(tmp_path):
    output_directory = tmp_path / "out"
    save_result(output_directory, "a")
    old_rule_files = list((output_directory / "rules").iterdir())
    options = [f"--{name.replace('_', '-')}={value}" for name, value in reference_dataset.OPTIONS.items()]
    input_path = reference_dataset.write_baskets(tmp_path / "in")
    command = ["mine", input_path, "--output", output_directory, "--overwrite", *options]
    process = subprocess.run(
        [sys.executable, "-c", KILL_BEFORE_DELETING_OLD_RULES, *command],
        env={
            name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))
        },
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == -signal.SIGKILL, process.stderr[-5000:]
    assert all(path.exists() for path in old_rule_files)
    assert not (output_directory / "manifest.json").exists()
    saved_tables = open_result(output_directory)
    reference_dataset.assert_tables_are_exact(*map(saved_tables.read_table, ("itemsets", "rules")))
    save_result(output_directory, "c")
    assert load_current_run_id(output_directory) == "c"
    assert_no_orphan_files(output_directory)
