"""A Delta table against the same Parquet files with no log."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

lazy from deltalake import convert_to_deltalake

from scripts.benchmarks import runs
from scripts.benchmarks.cases import Case
from scripts.benchmarks.dataset_store import DatasetStore
from scripts.benchmarks.quest import Quest
from scripts.benchmarks.runners.python_api import mine_to_memory
from scripts.benchmarks.workloads import compute_min_count, scale_quest


@dataclass(frozen=True)
class DeltaBaskets:
    """The files of `source`, as a Delta table."""

    source: Quest

    @property
    def storage_name(self) -> str:
        return f"{self.source.storage_name}-delta"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        shutil.copytree(store.get_path(self.source), path)
        convert_to_deltalake(path)


def generate_cases(scale: float) -> Iterator[Case]:
    data = scale_quest(5e6, scale)
    sources, min_count = (DeltaBaskets(data), data), compute_min_count(data)
    delta_run, parquet_run = (
        runs.create_command_run("mine DATA --output OUTPUT", source, engine="local", min_count=min_count)
        for source in sources
    )
    yield Case("5M baskets in Delta, whole process", delta_run, (parquet_run,), {"cost": 1.3}, sample_count=5)
    delta_run, parquet_run = (
        runs.create_local_run(mine_to_memory, source, min_count=min_count) for source in sources
    )
    yield Case("5M baskets in Delta, warm call", delta_run, (parquet_run,), {"cost": 1.3}, sample_count=5)
