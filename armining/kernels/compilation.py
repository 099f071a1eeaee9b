"""The kernel decorators, and the disk cache of their machine code.

A cache entry is one checksummed file for one signature of one kernel on one CPU model. Its name is a hash
of source code and library versions, never of a path or a modification time, so a cache can be relocated.
"""

import ast
import functools
import hashlib
import importlib.util
import logging
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable
lazy from filelock import FileLock

_CACHE_NAME = "armining-kernels"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LOCK_TIMEOUT_SECONDS = 120
_TOP_LEVEL_DEFINITION = re.compile(rb"\n\n(?=@|def |class )")

# The lock files that this process holds. Only the thread that has `global_compiler_lock` accesses the set.
_acquired_locks: set[Path] = set()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba on first use, and cache the machine code on disk.

    Call a kernel with one signature only: writable, contiguous arrays of fixed dtypes. Each further
    signature is compiled separately.
    """
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    # Hashed at import: if a file is edited later, the old code must not be cached under the new hash.
    if not numba.config.DISABLE_JIT and (source_hash := _hash_sources(function.__module__)):
        dispatcher._cache = _KernelCache(dispatcher, source_hash)
        dispatcher.compile = functools.partial(dispatcher._cache.compile_once, dispatcher.compile)
    return cast(Function, dispatcher)


def in_place[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` without reference counting. `function` must neither allocate nor return an array."""
    dispatcher = kernel(function)
    if not numba.config.DISABLE_JIT:
        cast(Any, dispatcher).targetoptions["_nrt"] = False
    return dispatcher


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into each kernel that calls it."""
    # Python and C entry points would take longer to compile than the function itself.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, register_jitable(forceinline=True, error_model="numpy", **options)(function))


def get_cache_directory() -> Path | None:
    """Return the directory that receives newly compiled kernels, or None if no candidate is writable."""
    return _find_cache_roots().write_root


def has_cache_entries(module_name: str) -> bool:
    """Return whether any kernel of the current source of `module_name` is cached."""
    directory_name = f"{module_name}-{_hash_sources(module_name)}"
    return any(any((root / directory_name).glob("*.bin")) for root in _find_cache_roots().read_roots)


@functools.cache
def _describe_processor(codegen: Any) -> Any:
    """Cached, since it executes CPUID, which takes milliseconds in a virtual machine."""
    return codegen.magic_tuple()


@functools.cache
def _log_compilation_notice() -> None:
    logging.getLogger("armining").warning(
        "Compiling kernels. This happens once on a machine; `armining compile` does it in advance.",
        extra={"is_notice": True},
    )


class _KernelCache(NullCache):  # type: ignore[misc]
    """Numba's cache interface for one kernel. An I/O error or a corrupt entry counts as a cache miss."""

    def __init__(self, dispatcher: Any, source_hash: str) -> None:
        self._function = dispatcher.py_func
        self._target_context = dispatcher.targetctx
        self._module_directory = Path(f"{self._function.__module__}-{source_hash}")

    def compile_once(self, compile_signature: Callable[[Any], Any], signature: Any) -> Any:
        """On a cache miss, lock the module, so that one process compiles and the others load its entry."""
        with global_compiler_lock, ExitStack() as stack:
            write_root = _find_cache_roots().write_root
            if write_root and not any(map(os.path.exists, self._list_entry_paths(signature))):
                _log_compilation_notice()
                stack.enter_context(_lock_directory(write_root / self._module_directory))
            return compile_signature(signature)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # `refresh` would also import the compiler's libraries and SciPy
        for path in self._list_entry_paths(signature):
            # Unpickling fails if the entry refers to a class that has since been moved.
            with suppress(OSError, ImportError, AttributeError):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    cached_signature, state = pickle.loads(payload)
                    if cached_signature == signature:  # distinct types can have equal names
                        return CompileResult._rebuild(target_context, *state)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        write_root = _find_cache_roots().write_root
        if write_root is None or result.library.has_dynamic_globals:  # these are addresses in this process
            return
        payload = serialize.dumps((signature, result._reduce()))
        with suppress(OSError):
            path = write_root / self._get_entry_name(signature)
            _write_atomically(path, hashlib.sha256(payload).digest() + payload)

    def _list_entry_paths(self, signature: Any) -> list[Path]:
        entry_name = self._get_entry_name(signature)
        return [root / entry_name for root in _find_cache_roots().read_roots]

    def _get_entry_name(self, signature: Any) -> Path:
        function = self._function
        key = (
            function.__code__.co_firstlineno,
            [serialize.dumps(cell.cell_contents) for cell in function.__closure__ or ()],
            str(signature),
            _describe_processor(self._target_context.codegen()),
            (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
            numba.config.BOUNDSCHECK,
        )
        key_hash = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self._module_directory / f"{function.__name__}-{key_hash}.bin"


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """A re-entrant lock between processes. It only avoids duplicate work, so a failure to lock is ignored."""
    with ExitStack() as stack:
        if directory not in _acquired_locks:
            _acquired_locks.add(directory)
            stack.callback(_acquired_locks.remove, directory)
            with suppress(OSError):  # includes filelock.Timeout
                directory.mkdir(exist_ok=True)
                stack.enter_context(FileLock(directory / "lock", timeout=_LOCK_TIMEOUT_SECONDS))
        yield


class _CacheRoots(NamedTuple):
    read_roots: list[Path]
    write_root: Path | None


@functools.cache
def _find_cache_roots() -> _CacheRoots:
    """Return the trusted roots up to the first writable one, which receives new entries."""
    read_roots = []
    for root in _iterate_trusted_roots():
        read_roots.append(root)
        if os.access(root, os.W_OK):
            return _CacheRoots(read_roots, root)
    return _CacheRoots(read_roots, None)


def _iterate_trusted_roots() -> Iterator[Path]:
    """Entries are executed, so a root is either part of the Python environment or private to this user."""
    with suppress(OSError):
        bundled_root = Path(sys.prefix) / _CACHE_NAME
        if not bundled_root.stat().st_mode & 0o002:
            yield bundled_root
    user_id = os.getuid() if hasattr(os, "getuid") else None
    home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    # `gettempdir` raises if no candidate is writable, so it is called last and only if necessary.
    for get_parent in (lambda: numba.config.CACHE_DIR, lambda: home_cache, tempfile.gettempdir):
        with suppress(OSError):
            root = Path(get_parent()) / f"{_CACHE_NAME}-{user_id}"
            if root.is_absolute():
                root.mkdir(mode=0o700, parents=True, exist_ok=True)
                status = root.lstat()
                if user_id is None or (status.st_uid == user_id and not status.st_mode & 0o022):
                    yield root


class _SourceFile(NamedTuple):
    content_hash: str
    imported_names: frozenset[str]


@functools.cache
def _hash_sources(module_name: str) -> str | None:
    """Hash a module and all that it imports from its top-level package, directly or indirectly.

    Their functions and constants are compiled into its kernels. Return None if it has no source file.
    """
    package_name = module_name.partition(".")[0]
    if _read_source_file(module_name) is None:
        return None
    content_hashes, pending_names = dict[str, str](), [module_name]
    while pending_names:
        name = pending_names.pop()
        is_unvisited = name.partition(".")[0] == package_name and name not in content_hashes
        if is_unvisited and (source_file := _read_source_file(name)):
            content_hashes[name] = source_file.content_hash
            pending_names += source_file.imported_names
    return hashlib.sha256(repr(sorted(content_hashes.items())).encode()).hexdigest()[:16]


@functools.cache
def _read_source_file(module_name: str) -> _SourceFile | None:
    """Read a module of an imported top-level package without importing it. Return None for any other name."""
    package_name, *parts = module_name.split(".")
    for directory in getattr(sys.modules.get(package_name), "__path__", ()):
        base = Path(directory, *parts)
        candidates = {base / "__init__.py": module_name, Path(f"{base}.py"): module_name.rpartition(".")[0]}
        for path, parent_name in candidates.items():
            with suppress(OSError):
                source = path.read_bytes()
                imported_names = frozenset(_find_imports(_parse_import_section(source), parent_name))
                return _SourceFile(hashlib.sha256(source).hexdigest(), imported_names)
    return None


def _parse_import_section(source: bytes) -> ast.Module:
    """Parse `source` up to the first definition after its last import, which is usually a few lines."""
    if definition := _TOP_LEVEL_DEFINITION.search(source, max(source.rfind(b"import"), 0)):
        with suppress(SyntaxError):  # the match is inside a string
            return ast.parse(source[: definition.start()])
    return ast.parse(source)


def _find_imports(node: ast.AST, parent_name: str) -> Iterator[str]:
    """Yield the absolute names that `node` imports at run time. Some are attributes, not modules."""
    match node:
        case ast.Import(names=aliases):
            for alias in aliases:  # `import a.b` also binds `a`
                parts = alias.name.split(".")
                yield from (".".join(parts[: index + 1]) for index in range(len(parts)))
        case ast.ImportFrom(module=module, names=aliases, level=level):
            base_name = importlib.util.resolve_name("." * level + (module or ""), parent_name)
            yield from (base_name, *(f"{base_name}.{alias.name}" for alias in aliases))
        case ast.Call(
            func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            yield importlib.util.resolve_name(name, parent_name)
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=statements):
            for statement in statements:
                yield from _find_imports(statement, parent_name)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _find_imports(child, parent_name)
