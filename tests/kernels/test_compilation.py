"""The kernel cache, on a small generated package. Each run is a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from armining.kernels import compilation

KERNELS = """
from armining.kernels.compilation import kernel
from sample.structures.offsets import add_offset


@kernel
def double(value):
    return 2 * value


@kernel
def compute(value):
    return add_offset(double(value))
"""
OFFSETS = """
from armining.kernels.compilation import inline
from ..constants import OFFSET


@inline
def add_offset(value):
    return value + OFFSET
"""
NOTICE = "Compiling kernels. This happens once on a machine; `armining compile` does it in advance.\n"
PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
from sample.kernels import compute, double
with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(function, 10) for function in (compute, double) * 2]
assert futures[1].result() == futures[3].result() == 20
print(futures[0].result(), compute.stats.cache_misses.total() + double.stats.cache_misses.total())
"""


def write_package(directory, sources):
    for name, source in ({"__init__": "", "structures/__init__": ""} | sources).items():
        path = directory / "sample" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)


def run_program(directory, setup=""):
    """Return the result of `compute(10)` and the number of kernels that were compiled."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        "NUMBA_CACHE_DIR": str(directory / "cache"),
        "PYTHONPATH": str(Path(sys.modules["armining"].__file__).parents[1]),
    }
    command = [sys.executable, "-B", "-c", setup + PROGRAM]
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    result, compiled_count = map(int, process.stdout.split())
    assert process.stderr in ("", NOTICE if compiled_count else "")
    return result, compiled_count


def list_cache_files(directory):
    return [path for path in (directory / "cache").rglob("*") if path.is_file() and path.name != "lock"]


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    write_package(directory, {"kernels": KERNELS, "structures/offsets": OFFSETS, "constants": "OFFSET = 1"})
    assert run_program(directory) == (21, 2)
    return directory


@pytest.fixture
def directory(original_directory, tmp_path):
    """The package and its filled cache, at another path and with other modification times."""
    return shutil.copytree(original_directory, tmp_path / "copy", copy_function=shutil.copy)


def test_relocated_cache_is_reused(directory):
    assert run_program(directory) == (21, 0)


def test_cache_in_the_python_environment_is_reused_by_another_user(directory):
    next((directory / "cache").iterdir()).rename(directory / "armining-kernels")
    setup = f"import os, sys, numba; sys.prefix = {str(directory)!r}; os.getuid = lambda: 54321"
    assert run_program(directory, setup + "; os.access = lambda *_: False") == (21, 0)


def test_world_writable_cache_is_not_loaded(directory):
    next((directory / "cache").iterdir()).chmod(0o777)
    setup = f"import os; os.environ['XDG_CACHE_HOME'] = {str(directory / 'home')!r}"
    assert run_program(directory, setup) == (21, 2)


def test_editing_an_indirect_dependency_invalidates_the_cache(directory):
    (directory / "sample/constants.py").write_text("OFFSET = 2")
    assert run_program(directory) == (22, 2)


def test_corrupt_entries_are_recompiled_and_replaced(directory):
    for index, path in enumerate(list_cache_files(directory)):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content if index % 2 else content[:10])
    assert run_program(directory) == (21, 2)
    assert run_program(directory) == (21, 0)


def test_failed_writes_run_uncached_and_leave_no_partial_file(directory):
    shutil.rmtree(directory / "cache")
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_program(directory, setup) == (21, 2)
    assert list_cache_files(directory) == []


def test_read_only_file_system_runs_uncached(directory):
    shutil.rmtree(directory / "cache")
    setup = "import errno, os\ndef fail(*_): raise OSError(errno.EROFS, 'read-only')\nos.mkdir = fail"
    assert run_program(directory, setup + "\nos.access = lambda *_: False\nos.lstat = fail") == (21, 2)


@pytest.mark.parametrize(
    ("source", "is_dependency"),
    [
        ("from sample.structures.sets import SIZE", True),
        ("from sample.structures import (\n    other,\n    sets as renamed,\n)", True),
        ("import os, sample.structures.sets as sets", True),
        ("from .structures import sets", True),
        ("from .structures.sets import *", True),
        ("lazy from sample.structures.sets import SIZE", True),
        ("from sample.cyclic import SIZE", True),
        ("def first(): pass\n\n\ndef second():\n    from sample.structures import sets", True),
        ("sets = importlib.import_module('sample.structures.sets')", True),
        ("from .structures import sets\nTEXT = '''\n\ndef f(): pass'''", True),
        ("from sample.structures import other", False),
        ("'''\nfrom sample.structures.sets import SIZE\n'''", False),
        ("if TYPE_CHECKING:\n    from sample.structures import sets", False),
    ],
)
def test_source_hash_covers_every_form_of_import(tmp_path, monkeypatch, source, is_dependency):
    package = type(sys)("sample")
    package.__path__ = [str(tmp_path / "sample")]
    monkeypatch.setitem(sys.modules, "sample", package)
    cyclic = "from . import kernels\nfrom .structures.sets import SIZE"
    source_hashes = set()
    for size in (1, 2):
        write_package(tmp_path, {"kernels": source, "cyclic": cyclic, "structures/sets": f"SIZE = {size}"})
        compilation._read_source_file.cache_clear()
        source_hashes.add(compilation._hash_sources.__wrapped__("sample.kernels"))
    assert len(source_hashes) == (2 if is_dependency else 1)


def test_only_the_first_run_announces_compilation(tmp_path):
    write_package(tmp_path, {"kernels": KERNELS, "structures/offsets": OFFSETS, "constants": "OFFSET = 1"})
    setup = "import logging; logging.basicConfig(filename='log', format='%(message)s')"
    for expected in ((21, 2), (21, 0)):
        assert run_program(tmp_path, setup) == expected
        assert (tmp_path / "log").read_text() == NOTICE
