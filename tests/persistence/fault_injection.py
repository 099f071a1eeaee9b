"""Local file systems on which a save can be interrupted between any two operations."""

import itertools
from functools import partial
from types import SimpleNamespace

from armining.errors import InputError
from armining.persistence import stores
from armining.storage.local_file_system import LocalFileSystem
from tests.persistence.sample_results import (
    assert_no_orphan_files,
    open_result,
    read_run_id_with_pyarrow,
    read_verified_run_id,
)


class InstrumentedFileSystem(LocalFileSystem):
    """Calls `hook(operation)` before each operation of the driver: "read", "write" or "delete"."""

    def __init__(self, directory, hook):
        super().__init__(directory)
        self.hook = hook

    def __reduce__(self):
        return partial(LocalFileSystem, self.directory), ()

    def list_directory(self, name):
        self.hook("read")
        return super().list_directory(name)

    def read_bytes(self, name):
        self.hook("read")
        return super().read_bytes(name)

    def write_bytes(self, name, content):
        self.hook("write")
        super().write_bytes(name, content[: len(content) // 2])
        self.hook("write")
        super().write_bytes(name, content)

    def move_file(self, name, new_name):
        self.hook("write")
        super().move_file(name, new_name)

    def delete_path(self, name):
        self.hook("delete")
        super().delete_path(name)

    def delete_if_empty(self, name):
        self.hook("delete")
        super().delete_if_empty(name)


class SimulatedObjectStore(InstrumentedFileSystem):
    """A move is an atomic copy, and then a deletion."""

    def move_file(self, name, new_name):
        self.hook("write")
        LocalFileSystem.write_bytes(self, new_name, LocalFileSystem.read_bytes(self, name))
        self.delete_path(name)


def replace_file_system(monkeypatch, create_file_system):
    """Make directory stores call `create_file_system(directory)`."""
    factory = SimpleNamespace(
        from_path=lambda path: create_file_system(LocalFileSystem.from_path(path).directory)
    )
    monkeypatch.setattr(stores, "LocalFileSystem", factory)


def load_current_run_id(directory):
    """Return the run ID that `load` finds. If there is a manifest, other readers must find the same."""
    try:
        run_id = read_verified_run_id(open_result(directory))
    except InputError as error:
        assert "contains no result" in str(error)  # noqa: PT017
        return None
    if (directory / "manifest.json").exists():
        assert read_run_id_with_pyarrow(directory) == run_id
    return run_id


def assert_atomic_at_every_kill_point(parent_directory, old_run_id, save_result, save_until_killed):
    """`save_until_killed(step, directory)` saves the run "b", and returns whether it was killed at `step`."""
    run_ids = []
    for step in itertools.count():
        directory = parent_directory / str(step)
        if old_run_id:
            save_result(directory, old_run_id)
        is_killed = save_until_killed(step, directory)
        run_ids.append(load_current_run_id(directory))
        save_result(directory, "c", overwrite=run_ids[-1] is not None)
        assert load_current_run_id(directory) == "c"
        assert_no_orphan_files(directory)
        assert sorted(path.name for path in directory.iterdir()) == ["items", "manifest.json", "rules"]
        if not is_killed:
            break
    assert [run_id for run_id, _ in itertools.groupby(run_ids[:-1])] == [old_run_id, "b"]
    assert run_ids[-1] == "b"
