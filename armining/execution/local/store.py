"""Storage for the local engine's records: in memory up to a budget, and then in temporary files."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.errors import ArminingError, OptionError
from armining.execution.serialization import narrow_integers, serialize_record
from armining.execution.spill_files import create_spill_file
from armining.kernels.structures.sets import SetArray, from_lengths, get_lengths

_MAX_UNCOMPACTED_BYTES = 32 << 20  # of one job; further baskets and itemsets are kept in narrower types
_OBJECT_BYTES = 16  # the assumed size of a value that is neither an array nor a container


class MemoryBudget:
    """A thread-safe count of the bytes that cached records may still occupy."""

    def __init__(self, available_bytes: int) -> None:
        self.available_bytes = available_bytes
        self._lock = threading.RLock()  # a finalizer can run while the lock is acquired

    def reserve_bytes(self, byte_count: int) -> bool:
        """Take `byte_count` from the budget, and return whether it was available."""
        with self._lock:
            is_available = byte_count <= self.available_bytes
            self.available_bytes -= byte_count if is_available else 0
            return is_available

    def release_bytes(self, byte_counts: list[int]) -> None:
        with self._lock:
            self.available_bytes += sum(byte_counts)


class StoredRecord(NamedTuple):
    """A handle to a record of a `RecordStore`."""

    store: RecordStore
    key: int
    record_type: type
    size_bytes: int  # an estimate of the serialized size

    def load_record(self) -> Any:
        return self.store.load_record(self.key)


class _SpillExtent(NamedTuple):
    file: IO[bytes]
    offset: int
    length: int


class _CompactSets(NamedTuple):
    """A `SetArray` in the narrowest integer types."""

    lengths: NDArray[np.integer]
    items: NDArray[np.integer]

    @classmethod
    def from_sets(cls, sets: SetArray) -> _CompactSets:
        return cls(narrow_integers(get_lengths(sets)), narrow_integers(sets.items))


class _CompactRecord(NamedTuple):
    record: Any  # with `_CompactSets` in place of each `SetArray`


class RecordStore:
    """The records of one job. Any thread may add or load them.

    Spill files have no name, so the operating system deletes them even if the process is killed.
    """

    def __init__(self, budget: MemoryBudget, spill_directory: str | None) -> None:
        self._budget, self._spill_directory = budget, spill_directory
        self._entries: list[Any] = []  # a record or a `_SpillExtent` for each key
        self._reserved_bytes: list[int] = []
        self._total_bytes = 0
        self._spill_file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._cleanup = ExitStack()
        self._cleanup.callback(budget.release_bytes, self._reserved_bytes)
        self._cleanup.callback(self._entries.clear)
        self._finalizer = weakref.finalize(self, self._cleanup.close)
        self._finalizer.atexit = False

    @property
    def is_large(self) -> bool:
        return self._total_bytes > _MAX_UNCOMPACTED_BYTES

    def add_record(self, record: object) -> StoredRecord:
        """Keep `record` in memory if the budget allows, and otherwise spill it."""
        memory_bytes, size_bytes = measure_record(record)
        entry = record
        if size_bytes < memory_bytes and self.is_large:
            entry = _map_parts(record, SetArray, _CompactSets.from_sets)
            entry, memory_bytes = _CompactRecord(entry), measure_record(entry)[0]
        if self._budget.reserve_bytes(memory_bytes):
            self._reserved_bytes.append(memory_bytes)
        else:
            entry = self._spill_payload(serialize_record(record))
        with self._lock:
            self._entries.append(entry)
            self._total_bytes += memory_bytes
            return StoredRecord(self, len(self._entries) - 1, type(record), size_bytes)

    def load_record(self, key: int) -> Any:
        if not self._finalizer.alive:
            raise ArminingError("Cached records were read after they were released.")
        entry = self._entries[key]
        if type(entry) is _SpillExtent:
            return pickle.loads(os.pread(entry.file.fileno(), entry.length, entry.offset))
        if type(entry) is _CompactRecord:
            return _map_parts(entry.record, _CompactSets, lambda compact: from_lengths(*compact))
        return entry

    def release_records(self) -> None:
        self._finalizer()

    def _spill_payload(self, payload: bytes) -> _SpillExtent:
        try:
            with self._lock:
                if self._spill_file is None:
                    self._spill_file = self._cleanup.enter_context(create_spill_file(self._spill_directory))
                extent = _SpillExtent(self._spill_file, self._spill_file.tell(), len(payload))
                self._spill_file.write(payload)
                self._spill_file.flush()
                return extent
        except OSError as error:
            directory = self._spill_directory or tempfile.gettempdir()
            raise OptionError(
                f"Intermediate data exceeds memory_limit, and cannot be written to {directory!r}: "
                f"{error.strerror}. Set work_dir to a directory with free space, or raise memory_limit."
            ) from None


def _map_parts[P](record: Any, part_type: type[P], convert: Callable[[P], Any]) -> Any:
    """Return `record` with `convert` applied to each value of `part_type`, at any depth of named tuples."""
    if type(record) is part_type:
        return convert(record)
    if isinstance(record, tuple) and hasattr(record, "_make"):
        return record._make(_map_parts(part, part_type, convert) for part in record)
    return record


def measure_record(record: Any) -> tuple[int, int]:
    """Return the bytes that `record` occupies in memory, and an estimate of its serialized size."""
    if type(record) is SetArray:
        return record.offsets.nbytes + record.items.nbytes, len(record.offsets) + 2 * len(record.items)
    if isinstance(record, tuple | list | dict):
        sizes = [measure_record(part) for part in (record.values() if isinstance(record, dict) else record)]
        return sum(size[0] for size in sizes), sum(size[1] for size in sizes)
    is_arrow = hasattr(record, "get_total_buffer_size")
    byte_count = record.get_total_buffer_size() if is_arrow else getattr(record, "nbytes", _OBJECT_BYTES)
    return byte_count, byte_count
