from collections import Counter
from dataclasses import replace
from itertools import combinations

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from scripts.benchmarks import quest
from scripts.benchmarks.dataset_store import DatasetStore
from scripts.benchmarks.datasets import ExtendedBaskets
from scripts.benchmarks.quest import Quest

SMALL_DATASET = Quest(3000, files=1)


def read_baskets(dataset, directory):
    path = DatasetStore(directory, None).get_path(dataset)
    if getattr(dataset, "layout", "arrays") == "arrays":
        return pq.read_table(path)["items"].to_pylist()
    if dataset.layout == "csv":
        return [line.split(",") for file in sorted(path.iterdir()) for line in file.read_text().splitlines()]
    rows = (
        ds.dataset(path, format="csv" if dataset.layout == "long-csv" else "parquet").to_table().to_pandas()
    )
    return rows.groupby("basket")["item"].agg(list).tolist()


@pytest.mark.parametrize("layout", ["arrays", "long", "csv", "long-csv"])
def test_every_layout_contains_the_same_baskets(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(quest, "_BATCH_BASKET_COUNT", 700)
    assert read_baskets(replace(SMALL_DATASET, layout=layout, files=7), tmp_path) == read_baskets(
        SMALL_DATASET, tmp_path
    )


def test_baskets_have_the_requested_length_and_contain_patterns(tmp_path):
    baskets = read_baskets(replace(SMALL_DATASET, length=15), tmp_path)
    assert len(baskets) == 3000
    assert all(0 < len(basket) == len(set(basket)) for basket in baskets)
    assert sum(map(len, baskets)) / 3000 == pytest.approx(15, rel=0.05)
    triples = Counter(triple for basket in baskets[:1000] for triple in combinations(sorted(basket), 3))
    assert max(triples.values()) >= 8  # independent items would reach about 4


def test_seed_and_skew_change_the_baskets(tmp_path):
    def get_max_item_count(dataset):
        return Counter(item for basket in read_baskets(dataset, tmp_path) for item in basket).most_common(1)[
            0
        ][1]

    assert read_baskets(SMALL_DATASET, tmp_path) != read_baskets(replace(SMALL_DATASET, seed=1), tmp_path)
    assert get_max_item_count(replace(SMALL_DATASET, skew=1)) > 4 * get_max_item_count(SMALL_DATASET)


def test_items_are_strings_and_groups_are_integers(tmp_path):
    quest.write_baskets(replace(SMALL_DATASET, groups=3), tmp_path / "new")
    table = pq.read_table(tmp_path / "new")
    assert table["items"].type.value_type == pa.string()
    assert set(table["shop"].to_pylist()) == {0, 1, 2}


def test_extended_baskets_contain_their_ancestors(tmp_path):
    rows = {row["item"]: row for row in quest.build_hierarchy(SMALL_DATASET).to_pylist()}
    for original, extended in zip(
        read_baskets(SMALL_DATASET, tmp_path),
        read_baskets(ExtendedBaskets(SMALL_DATASET), tmp_path),
        strict=True,
    ):
        ancestors = {
            f"{level}={rows[item][level]}" for item in original for level in ("category", "department")
        }
        assert sorted(extended) == sorted({*original, *ancestors})


def test_storage_name_lists_only_non_default_parameters():
    assert Quest(5000).storage_name == "quest-5000"
    assert ExtendedBaskets(Quest(5000, layout="csv")).storage_name == "quest-5000-layout-csv-extended"
