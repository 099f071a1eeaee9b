"""Values, weights, customers, attributes and size limits, in random combination with the other options."""

from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest

import armining
from armining import limits
from armining.execution.resources import open_temporary_scope
from armining.itemsets import statistics_counting
from armining.kernels.counting import itemset_sums
from armining.options.declarations import Options, parse_options
from armining.pipeline.backend import LocalBackend
from armining.pipeline.mining import mine_input
from tests.basket_data.receipts import (
    assert_matches_brute_force,
    assert_statistics,
    build_table,
    compute_statistics,
    encode_receipts,
    generate_receipts,
)
from tests.pickling_engine import PicklingEngine
from tests.test_features import HIERARCHY, draw_compatible_options

ALL_BASKET_OPTIONS = {
    "weight_col": "weight",
    "customer_col": "customer",
    "min_customers": 5,
    "attribute_cols": ["region"],
    "max_basket_size": 5,
}
SMALL_LIMITS = {"MIN_LOCAL_COUNT": 1, "MIN_SAMPLE_SUPPORT_COUNT": 3, "MIN_READ_TASK_BYTES": 1}
DISTRIBUTED_LIMITS = {
    "MAX_DRIVER_BYTES": 256,
    "MAX_BROADCAST_COUNTS_BYTES": 0,
    "MAX_BASKET_GROUPING_BYTES": 1,
}


def write_files(table, directory):
    directory.mkdir()
    for index, batch in enumerate(table.to_batches(len(table) // 3 + 1)):
        pq.write_table(table.from_batches([batch]), directory / f"{index}.parquet")
    return str(directory)


@pytest.mark.parametrize("seed", range(48))
def test_random_combinations_of_options(seed, tmp_path):
    rng = np.random.default_rng([20, seed])
    receipts = generate_receipts(rng)
    table, options = build_table(receipts, ["long", "arrays"][seed % 2], rng)
    options |= ALL_BASKET_OPTIONS
    options = {
        name: value
        for name, value in options.items()
        if name.startswith(("item", "basket")) or rng.random() < 0.65
    }
    if "customer_col" not in options:
        options.pop("min_customers", None)
    options |= draw_compatible_options(rng) | {"partitions": int(rng.integers(1, 5))}
    if seed % 3 == 0:  # fewer filters leave more rules to compare
        options = {
            name: value for name, value in options.items() if name not in ("contains", "keep", "significance")
        }
    with (
        patch.multiple(limits, **SMALL_LIMITS, **(DISTRIBUTED_LIMITS if seed % 4 == 3 else {})),
        patch.multiple(itemset_sums, _BLOCK_ITEMS=50, _BLOCK_ITEMS_PER_NODE=0),
        patch.object(statistics_counting, "_JOB_ITEMSET_ITEMS", 20),
        open_temporary_scope(),
    ):
        backend = LocalBackend(PicklingEngine(int(rng.integers(1, 5))))
        result = mine_input(
            backend, write_files(table, tmp_path / "input"), parse_options(Options, options)
        ).result
        tables = [result.get_table(name).to_arrow() for name in ("itemsets", "rules")]
    assert_matches_brute_force(*tables, receipts, options)


def test_all_options_survive_saving_rescoring_and_evaluation(engine_name, tmp_path):
    rng = np.random.default_rng(1)
    receipts, holdout = generate_receipts(rng), generate_receipts(rng)
    table, options = build_table(receipts, "long", rng)
    options |= ALL_BASKET_OPTIONS | {"group_col": "shop", "hierarchy": HIERARCHY, "min_support": 0.2}
    options |= {"min_confidence": 0.8, "partitions": 2}
    with patch.multiple(limits, **SMALL_LIMITS):
        with armining.mine(write_files(table, tmp_path / "input"), engine=engine_name, **options) as model:
            assert_matches_brute_force(model.to_arrow("itemsets"), model.to_arrow(), receipts, options)
            model.save(tmp_path / "model")
            holdout_path = write_files(build_table(holdout, "long", rng)[0], tmp_path / "holdout")
            model.save_evaluation(holdout_path, tmp_path / "evaluation")
        changes = {"min_confidence": 0.3, "min_customers": 3}
        with armining.load(tmp_path / "model").with_rules(**changes) as model:
            assert_matches_brute_force(
                model.to_arrow("itemsets"), model.to_arrow(), receipts, options | changes
            )
    rows = pq.read_table(tmp_path / "evaluation" / "rules").to_pylist()
    assert len(rows) > 10
    for row in rows:
        baskets = encode_receipts([receipt for receipt in holdout if receipt.shop == row["shop"]], options)
        expected = compute_statistics(baskets, row["antecedent"], row["consequent"])
        assert row.keys() >= {f"holdout_{name}" for name in expected}
        assert_statistics(row, expected, "holdout_")
        assert expected["customer_count"] >= 5 or not row["meets_thresholds"]
