"""The columns that `value_expr` and `customer_col` add to rules and itemsets."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.kernels.structures import sets
from armining.kernels.structures.sets import Float64Array, Int64Array, SetArray
lazy from armining.transactions import arrays
lazy from armining.transactions.item_hierarchy import compute_set_indices
lazy from armining.transactions.item_values import to_doubles

VALUE_COLUMNS = ("value", "antecedent_value", "consequent_value", "excess_value")
CUSTOMER_COLUMN = "customer_count"


class StatisticColumns(NamedTuple):
    """Which statistics a result has."""

    has_values: bool = False
    has_customers: bool = False

    @property
    def rule_types(self) -> dict[str, pa.DataType]:
        """The columns of `compute_rule_columns`."""
        value_types = dict.fromkeys(VALUE_COLUMNS if self.has_values else (), pa.float64())
        return value_types | ({CUSTOMER_COLUMN: pa.int64()} if self.has_customers else {})

    @property
    def itemset_types(self) -> dict[str, pa.DataType]:
        """The columns of `compute_itemset_columns`."""
        return {
            name: data_type for name, data_type in self.rule_types.items() if name not in VALUE_COLUMNS[1:]
        }


def compute_itemset_columns(statistics: ItemsetStatistics) -> list[NDArray[Any]]:
    """Return `value` and `customer_count`, as far as `statistics` has them."""
    itemsets, item_values, customer_counts = statistics
    values = None if item_values is None else to_doubles(_sum_rows(itemsets.sets, item_values))
    return [column for column in (values, customer_counts) if column is not None]


def compute_rule_columns(
    statistics: ItemsetStatistics,
    itemset_indices: Int64Array,
    consequent_positions: SetArray,
    lifts: Float64Array,
) -> list[NDArray[Any]]:
    """Return `VALUE_COLUMNS` and `customer_count`, as far as `statistics` has them.

    For each rule, `itemset_indices` has a row of `statistics`, and `consequent_positions` indices into it.
    """
    itemsets, item_values, customer_counts = statistics
    columns: list[NDArray[Any]] = []
    if item_values is not None:
        starts = np.repeat(itemsets.sets.offsets[itemset_indices], sets.get_lengths(consequent_positions))
        consequent_sums = _sum_rows(consequent_positions, item_values[starts + consequent_positions.items])
        sums = _sum_rows(itemsets.sets, item_values)[itemset_indices]
        consequent_values = to_doubles(consequent_sums)
        with np.errstate(divide="ignore", invalid="ignore"):  # a rule may be in no holdout basket
            excess_values = consequent_values * (1 - 1 / lifts) + 0.0  # the sum turns -0.0 into 0.0
        columns = [to_doubles(sums), to_doubles(sums - consequent_sums), consequent_values, excess_values]
    return columns if customer_counts is None else [*columns, customer_counts[itemset_indices]]


def find_item_positions(subsets: SetArray, supersets: SetArray) -> SetArray:
    """Return the position of each item of `subsets` in the row of `supersets` at the same index."""
    subset_rows, superset_rows = compute_set_indices(subsets), compute_set_indices(supersets)
    offsets = np.searchsorted(
        arrays.pack_code_pairs(superset_rows, supersets.items),
        arrays.pack_code_pairs(subset_rows, subsets.items),
    )
    return SetArray(subsets.offsets, (offsets - supersets.offsets[subset_rows]).astype(np.int32))


def _sum_rows(rows: SetArray, values: Int64Array) -> Int64Array:
    """Return the sum of `values`, aligned with `rows.items`, for each of the non-empty `rows`."""
    return np.add.reduceat(values, rows.offsets[:-1]) if len(values) else values
