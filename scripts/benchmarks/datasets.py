"""The benchmark inputs other than `Quest`. Each class implements `dataset_store.Dataset`."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from armining.kernels.structures import sets
from scripts.benchmarks import public, quest
from scripts.benchmarks.dataset_store import DatasetStore
from scripts.benchmarks.quest import Quest

_BASKETS_PER_CUSTOMER = 20


@dataclass(frozen=True)
class PublicBaskets:
    """A public data set, converted to Parquet with one array column."""

    name: str

    @property
    def storage_name(self) -> str:
        return self.name

    def write_files(self, path: Path, store: DatasetStore) -> None:
        write_parquet_directory(public.read(store.get_public_directory(self.name), self.name), path)


@dataclass(frozen=True)
class PublicFile:
    """An unchanged file of the public data directory."""

    relative_path: str

    @property
    def storage_name(self) -> str:
        return self.relative_path.replace("/", "-")

    def write_files(self, path: Path, store: DatasetStore) -> None:
        shutil.copyfile(store.get_public_directory(self.relative_path) / self.relative_path, path)


@dataclass(frozen=True)
class Hierarchy:
    """The item hierarchy of `source`."""

    source: Quest

    @property
    def storage_name(self) -> str:
        return f"{self.source.storage_name}-hierarchy"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        write_parquet_directory(quest.build_hierarchy(self.source), path)


@dataclass(frozen=True)
class ExtendedBaskets:
    """The baskets of `source`, with the ancestors of their items added."""

    source: Quest

    @property
    def storage_name(self) -> str:
        return f"{self.source.storage_name}-extended"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        baskets = pq.read_table(store.get_path(self.source))["items"].combine_chunks()
        hierarchy = quest.build_hierarchy(self.source).to_pandas()
        for level in hierarchy.columns[1:]:
            hierarchy[level] = level + "=" + hierarchy[level]
        names, codes = np.unique(hierarchy.to_numpy(str), return_inverse=True)
        row_indices = pc.index_in(baskets.flatten(), quest.build_item_names(self.source)).to_numpy()
        with_duplicates = sets.from_lengths(
            baskets.value_lengths().to_numpy() * hierarchy.shape[1],
            codes.reshape(hierarchy.shape)[row_indices].ravel(),
        )
        offsets, items = sets.recode_items(with_duplicates, np.arange(len(names), dtype=np.int32))
        lists = pa.ListArray.from_arrays(
            offsets.astype(np.int32), pa.DictionaryArray.from_arrays(items, names)
        )
        write_parquet_directory(pa.table({"items": lists}), path)


@dataclass(frozen=True)
class SortedBaskets:
    """The baskets of `source`, with each file sorted by their first item, so that SON needs its shuffle."""

    source: Quest

    @property
    def storage_name(self) -> str:
        return f"{self.source.storage_name}-sorted"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        path.mkdir()
        for file in store.get_path(self.source).iterdir():
            table = pq.read_table(file, read_dictionary=["items.list.element"]).combine_chunks()
            first_items = pc.list_element(table["items"], 0).cast(pa.string())
            table = table.take(pc.sort_indices(first_items))
            pq.write_table(table, path / file.name, row_group_size=250_000, store_schema=False)


@dataclass(frozen=True)
class Receipts:
    """The baskets of `source`, with each item's sales, and a random customer, day, weight and channel."""

    source: Quest

    @property
    def storage_name(self) -> str:
        return f"{self.source.storage_name}-dated-receipts"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        generator, names = np.random.default_rng(0), quest.build_item_names(self.source)
        cents = generator.integers(20, 2000, len(names))
        path.mkdir()
        for file in sorted(store.get_path(self.source).glob("*.parquet")):
            baskets = pq.read_table(file)["items"].combine_chunks()
            item_indices = pc.index_in(baskets.flatten(), names).to_numpy()
            sales = cents[item_indices] * generator.geometric(0.7, len(item_indices)) / 100
            columns = {
                "items": baskets,
                "sales": pa.ListArray.from_arrays(baskets.offsets, sales),
                "customer": generator.integers(
                    self.source.baskets // _BASKETS_PER_CUSTOMER, size=len(baskets)
                ),
                "day": generator.integers(360, size=len(baskets)),
                "weight": generator.integers(1, 4, size=len(baskets)),
                "channel": pa.array(["shop", "web", "phone"]).take(generator.integers(3, size=len(baskets))),
            }
            pq.write_table(pa.table(columns), path / file.name, store_schema=False)


@dataclass(frozen=True)
class JoinedBaskets:
    """The baskets of `source` as CSV, with a key and one field of items that are joined by commas."""

    source: Quest

    @property
    def storage_name(self) -> str:
        return f"{self.source.storage_name}-joined"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        path.mkdir()
        for file in store.get_path(self.source).glob("*.parquet"):
            items = pc.binary_join(pq.read_table(file)["items"], ",")
            table = pa.table({"basket": np.arange(len(items)), "items": items})
            pyarrow.csv.write_csv(table, path / f"{file.stem}.csv")


@dataclass(frozen=True)
class Census:
    """Correlated numeric and categorical columns, for the `table` layout."""

    row_count: int

    @property
    def storage_name(self) -> str:
        return f"census-{self.row_count}"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        generator = np.random.default_rng(0)
        values = generator.normal(size=self.row_count) + generator.normal(size=(10, self.row_count))
        grades = pa.array(list("abcde"))
        columns = {f"number{index}": column for index, column in enumerate(values[:5])} | {
            f"grade{index}": grades.take((column + 2.5).clip(0, 4).astype(int))
            for index, column in enumerate(values[5:])
        }
        write_parquet_directory(pa.table(columns), path)


@dataclass(frozen=True)
class RandomBaskets:
    """Baskets that contain each item independently, with the probability `density`."""

    basket_count: int
    item_count: int
    density: float

    @property
    def storage_name(self) -> str:
        return f"random-{self.basket_count}-{self.item_count}-{self.density}"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        matrix = np.random.default_rng(0).random((self.basket_count, self.item_count)) < self.density
        baskets = sets.from_lengths(matrix.sum(axis=1), np.nonzero(matrix)[1])
        write_parquet_directory(pa.table({"items": pa.LargeListArray.from_arrays(*baskets)}), path)


@dataclass(frozen=True)
class RandomSequence:
    """One sequence whose events each have one uniformly random item."""

    event_count: int
    item_count: int

    @property
    def storage_name(self) -> str:
        return f"random-sequence-{self.event_count}-{self.item_count}"

    def write_files(self, path: Path, store: DatasetStore) -> None:
        items = np.random.default_rng(0).integers(self.item_count, size=self.event_count)
        columns = {"sequence_id": np.zeros_like(items), "time": np.arange(self.event_count), "item": items}
        write_parquet_directory(pa.table(columns), path)


def write_parquet_directory(table: pa.Table, directory: Path) -> None:
    """Create `directory`, with `table` as its only file."""
    directory.mkdir()
    pq.write_table(table, directory / "part-00000.parquet", row_group_size=250_000, store_schema=False)
