"""A save to S3 whose process is killed between two requests."""

import itertools
import multiprocessing
import os
import signal

from armining.storage.s3_file_system import S3FileSystem
from tests.persistence.sample_results import (
    assert_no_orphan_files,
    open_result,
    read_run_id_with_pyarrow,
    read_verified_run_id,
    save_result,
)


def save_with_kill_point(environment, target, kill_step):
    """Send SIGKILL before the write or deletion `kill_step`. A move is one of each."""
    os.environ |= environment
    steps = itertools.count()

    def insert_kill_point(method):
        def run_method(*arguments):
            if next(steps) == kill_step:
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*arguments)

        return run_method

    def copy_and_delete(self, name, new_name):
        self.write_bytes(new_name, self.read_bytes(name))
        self.delete_path(name)

    S3FileSystem.move_file = copy_and_delete
    for name in ("open_output_file", "delete_path"):
        setattr(S3FileSystem, name, insert_kill_point(getattr(S3FileSystem, name)))
    save_result(target, "b")


def assert_atomic_at_kill_points(s3_server, tmp_path, step_size):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "armining.persistence.dictionary_compaction", "pandas"])
    target, run_ids = s3_server.generate_prefix(), []
    for step in range(0, 100, step_size):
        save_result(target, "a")
        assert_no_orphan_files(s3_server.download_directory(target, tmp_path / f"before-{step}"))
        process = context.Process(
            target=save_with_kill_point, args=(s3_server.environment, target, step), daemon=True
        )
        process.start()
        process.join(120)
        assert process.exitcode in (0, -signal.SIGKILL)
        run_ids.append(read_verified_run_id(open_result(target)))
        directory = s3_server.download_directory(target, tmp_path / f"after-{step}")
        if (directory / "manifest.json").exists():
            assert read_run_id_with_pyarrow(directory) == run_ids[-1]
        if process.exitcode == 0:
            break
    assert process.exitcode == 0
    assert [run_id for run_id, _ in itertools.groupby(run_ids)] == ["a", "b"]
