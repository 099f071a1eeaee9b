"""The cores and memory that this process may use, within the limits of its container."""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from armining import limits

GIB = 1 << 30


class HostResources(NamedTuple):
    core_count: int
    memory_bytes: int

    @property
    def default_memory_limit(self) -> int:
        """The local engine's `memory_limit`. The rest is for the caller's own data and for fragmentation."""
        return self.memory_bytes * 3 // 4

    @property
    def worker_count(self) -> int:
        """Python workers of a local Spark: one for each core, while a third of the memory stays free."""
        return max(1, min(self.core_count, self.memory_bytes * 2 // 3 // limits.MAX_TASK_MEMORY_BYTES))

    @property
    def heap_bytes(self) -> int:
        """A local Spark's heap: most of what the workers leave, within the range of compressed pointers."""
        free_bytes = self.memory_bytes - self.worker_count * limits.MAX_TASK_MEMORY_BYTES
        return max(GIB, min(31 * GIB, free_bytes * 3 // 5))


def detect_host_resources(root: Path = Path("/")) -> HostResources:
    """Return the lowest limits of the machine, the process and its cgroups, as found under `root`."""
    core_limits = [os.process_cpu_count() or 1]
    memory_limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    process_limits = (resource.getrlimit(name)[0] for name in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    memory_limits += [limit for limit in process_limits if limit != resource.RLIM_INFINITY]
    for group in _iter_cgroup_directories(root):
        memory_limits += _read_integers(group / "memory.max", group / "memory.limit_in_bytes")
        quota = _read_integers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:  # a quota and its period; no quota is "max" or -1
            core_limits.append(math.ceil(quota[0] / quota[1]))
    return HostResources(min(core_limits), min(memory_limits))


def _iter_cgroup_directories(root: Path) -> Iterator[Path]:
    """Yield this process's cgroups, of either version, and their ancestors, whose limits also apply."""
    for line in _read_text_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or {"cpu", "memory"} & {*controllers.split(",")}:
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / path for path in (group, *group.parents))


def _read_integers(*files: Path) -> list[int]:
    return [int(word) for file in files for word in _read_text_or_empty(file).split() if word.isdigit()]


def _read_text_or_empty(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
