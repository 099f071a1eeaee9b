"""Itemsets with the sums of `value_expr` and the distinct counts of `customer_col` over their baskets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.search.output_buffer import BATCH_ITEMS
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Int64Array, Itemsets
lazy from armining.transactions.item_values import take_values


class ItemsetStatistics(NamedTuple):
    """A field is None if its option is not set."""

    itemsets: Itemsets
    item_values: Int64Array | None = None  # for each of `itemsets.sets.items`, in millionths
    customer_counts: Int64Array | None = None  # for each itemset

    @classmethod
    def from_record(cls, record: Itemsets | ItemsetStatistics) -> ItemsetStatistics:
        """Return `record`, or the plain itemsets `record` with no statistics."""
        return cls(record) if isinstance(record, Itemsets) else record

    @classmethod
    def concatenate_batches(cls, batches: Sequence[ItemsetStatistics]) -> ItemsetStatistics:
        """Return the rows of all `batches`, which have the same fields."""
        item_values = [batch.item_values for batch in batches if batch.item_values is not None]
        customer_counts = [batch.customer_counts for batch in batches if batch.customer_counts is not None]
        return cls(
            sets.concatenate_itemsets([batch.itemsets for batch in batches]),
            np.concatenate(item_values) if item_values else None,
            np.concatenate(customer_counts) if customer_counts else None,
        )

    def take_rows(self, rows: NDArray[np.integer] | BoolMask) -> ItemsetStatistics:
        """Return the itemsets that `rows`, an index array or a Boolean mask, selects."""
        itemsets, item_values, customer_counts = self
        return ItemsetStatistics(
            sets.take_itemsets(itemsets, rows),
            None if item_values is None else take_values(itemsets.sets, item_values, rows),
            None if customer_counts is None else customer_counts[rows],
        )

    def split_batches(self) -> Iterator[ItemsetStatistics]:
        """Yield the rows in batches of about `BATCH_ITEMS` items."""
        (item_sets, counts), item_values, customer_counts = self
        for start, stop in sets.iter_row_ranges(item_sets, BATCH_ITEMS):
            yield ItemsetStatistics(
                Itemsets(sets.slice_sets(item_sets, start, stop), counts[start:stop]),
                None
                if item_values is None
                else item_values[item_sets.offsets[start] : item_sets.offsets[stop]],
                None if customer_counts is None else customer_counts[start:stop],
            )
