import os

import pytest

from armining.execution.host_resources import GIB, HostResources, detect_host_resources


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": str(GIB)}, HostResources(3, GIB)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, HostResources(8, 64 * GIB)),
        (
            "0::/jobs/one",
            {"jobs/memory.max": str(GIB), "jobs/one/memory.max": str(2 * GIB)},
            HostResources(8, GIB),
        ),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1",
            {
                "memory/memory.limit_in_bytes": str(GIB),
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            HostResources(1, GIB),
        ),
        (
            "3:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            HostResources(8, 64 * GIB),
        ),
    ],
)
def test_a_container_limits_the_machine(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": GIB, "SC_PHYS_PAGES": 64}.get)
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert detect_host_resources(tmp_path) == expected


@pytest.mark.parametrize("cores", [1, 2, 16, 128])
@pytest.mark.parametrize("gigabytes", [3, 8, 16, 512])
def test_the_workers_and_the_jvm_fit_the_memory_together(cores, gigabytes):
    machine = HostResources(cores, gigabytes * GIB)
    assert 1 <= machine.worker_count <= cores
    assert machine.heap_bytes >= GIB
    assert machine.heap_bytes + machine.worker_count * 1.5 * GIB < machine.memory_bytes
