"""Minimum supports as minimum counts, and the selection of the items that can be in a frequent itemset."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining import limits
from armining.errors import BudgetError, OptionError
from armining.kernels.structures.sets import Float64Array, Int64Array
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset

UNREACHABLE_COUNT = 2**62  # the minimum count of a skipped group

ItemSupports = tuple[pa.Array, Float64Array]  # distinct items, and the minimum support of each


def compute_min_count(fraction: float | Float64Array, totals: Int64Array) -> Int64Array:
    """Return the smallest positive count for which `count / totals >= fraction` in double precision.

    >>> compute_min_count(0.07, np.array([100]))  # although 0.07 * 100 is 7.000000000000001
    array([7])
    """
    totals = np.maximum(totals, 1)
    counts = np.ceil(fraction * totals).astype(np.int64)
    counts -= (counts - 1) / totals >= fraction
    counts += counts / totals < fraction
    return np.maximum(counts, 1)


def parse_item_supports(table: pa.Table, item_type: pa.DataType) -> ItemSupports:
    """Validate `table`, the option `item_supports`, and return its items as `item_type`, and supports."""
    if table.num_columns != 2:
        raise OptionError(
            f"item_supports has the columns {table.column_names}: pass two columns, the item and its support."
        )
    table = table.filter(table[0].is_valid())
    try:
        items = arrays.combine_chunks(table[0]).cast(item_type)
        supports = pc.cast(table[1], pa.float64()).fill_null(0).to_numpy()
    except pa.ArrowException as error:
        raise OptionError(
            f"item_supports needs items of type {item_type} and numeric supports: {error}"
        ) from None
    distinct_items, codes = arrays.factorize_values(items)
    distinct_supports = supports[arrays.find_representative_rows(codes)]
    for is_invalid, reason in [
        (~((supports > 0) & (supports <= 1)), "a support is a fraction of the baskets, in (0, 1]"),
        (supports != distinct_supports[codes], "another row gives it another support, so keep one row"),
    ]:
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise OptionError(f"item_supports gives {items[row].as_py()!r} {table[1][row]}: {reason}.")
    return distinct_items, distinct_supports


def select_frequent_items(
    dataset: TransactionDataset,
    min_counts: Int64Array,
    item_supports: ItemSupports | None,
    support_ratio: float | None,
) -> pa.Table:
    """Return `group` (an index), `item`, `count` and `min_count` of each item eligible for an itemset.

    A group whose value in `min_counts` is `UNREACHABLE_COUNT` has no rows, regardless of `item_supports`.
    """
    groups, basket_counts = dataset.group_basket_counts
    lower_bounds = min_counts
    if item_supports is not None and len(item_supports[1]):
        lowest_item_counts = compute_min_count(item_supports[1].min(), basket_counts)
        is_skipped = min_counts == UNREACHABLE_COUNT
        lower_bounds = np.where(is_skipped, UNREACHABLE_COUNT, np.minimum(min_counts, lowest_item_counts))
    select_rows = partial(_filter_item_counts, groups, lower_bounds)
    table = dataset.collect_counts(select_rows, limits.MAX_FREQUENT_ITEMS)
    if table is None:
        raise BudgetError(
            f"The number of frequent items exceeds the limit of {limits.MAX_FREQUENT_ITEMS:,}. "
            "Raise min_support or min_count."
        )
    group_indices, counts = table["group"].to_numpy(), table["count"].to_numpy()
    item_min_counts = min_counts[group_indices]
    if support_ratio is not None:
        item_min_counts = np.maximum(item_min_counts, compute_min_count(support_ratio, counts))
    if item_supports is not None:
        items, supports = item_supports
        rows = arrays.find_indices(table["item"], items)
        is_listed = rows >= 0
        item_min_counts[is_listed] = compute_min_count(
            supports[rows[is_listed]], basket_counts[group_indices[is_listed]]
        )
    is_frequent, lowest_counts = counts >= item_min_counts, np.full(len(groups), UNREACHABLE_COUNT)
    np.minimum.at(lowest_counts, group_indices[is_frequent], item_min_counts[is_frequent])
    table = table.append_column("min_count", pa.array(item_min_counts))
    return table.filter(counts >= lowest_counts[group_indices])


def _filter_item_counts(groups: pa.Array, min_counts: Int64Array, item_counts: pa.Table) -> pa.Table:
    """Return the rows of `item_counts` that reach `min_counts`, with `group` as an index into `groups`."""
    group_indices = arrays.find_indices(item_counts["group"], groups)
    table = item_counts.set_column(0, "group", pa.array(group_indices))
    return table.filter(item_counts["count"].to_numpy() >= min_counts[group_indices])
