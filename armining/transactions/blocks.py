"""Blocks of dictionary-encoded baskets, and the lazy source that yields them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining.execution.dataset import Dataset
from armining.execution.serialization import narrow_integers
from armining.kernels.encoding.basket_encoding import assign_group_codes
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    from_lengths,
    slice_sets,
    take_sets,
)
from armining.transactions.arrays import (
    combine_chunks,
    compute_checksum,
    factorize_groups,
    factorize_values,
    hash_values,
)
from armining.transactions.numpy_conversion import convert_to_numpy
from armining.transactions.table_layout import ColumnBlock
lazy from armining.transactions.item_values import take_values

TARGET_BLOCK_ITEM_COUNT = 4_000_000
MAX_WEIGHT_SUM = 2**31 - 1  # miners count in 32 bits


class TransactionBlock(NamedTuple):
    """Baskets as integer codes, with the block's own dictionaries of items and groups."""

    items: pa.Array  # distinct and not null; some may be unused
    baskets: SetArray  # indices into `items`; a basket may be unsorted and have duplicates
    groups: pa.Array  # distinct; ungrouped data has one group, of Arrow's null type
    group_indices: CodeArray | None  # for each basket; None if ungrouped
    fingerprint: int = 0  # a checksum of the content, set when the block is cached
    # For each of `baskets.items`: its millionths times the basket's weight. In a sequence, its time.
    values: Int64Array | None = None
    weights: Int64Array | None = None  # for each basket; positive
    customers: pa.Array | None = None  # for each basket; may be null


type SourceBlock = TransactionBlock | ColumnBlock
"""A `ColumnBlock` before item encoding if columns become items, and otherwise a `TransactionBlock`."""


class DroppedCounts(NamedTuple):
    """A task metric: the number of rows or values that the task skipped, for each reason."""

    counts_by_reason: Counter[str]


def sum_dropped_counts(metrics: Iterable[object]) -> Counter[str]:
    """Return the sum of the `DroppedCounts` among `metrics`."""
    return sum((metric.counts_by_reason for metric in metrics if type(metric) is DroppedCounts), Counter())


@dataclass(frozen=True)
class TransactionSource:
    """An input whose layout and types are resolved, and whose rows are not yet read."""

    blocks: Dataset[SourceBlock]  # its tasks may report `DroppedCounts` and emit `LabelCounts`
    item_type: pa.DataType
    group_type: pa.DataType
    layout: str
    read_route: str  # "direct" if tasks read the files themselves, else "spark"
    inferred_options: Mapping[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()  # for the summary
    schema: pa.Schema | None = None  # of the item columns of a `table`, or of `attribute_cols`
    is_text: bool = False
    # The options that give the blocks their `values`, `weights` and `customers`:
    value_expr: str | None = None
    weight_col: str | None = None
    customer_col: str | None = None
    location: str | None = None  # the user's path or table name, for suggested commands
    snapshot: Mapping[str, Any] | None = None  # the version of a Delta or Iceberg table


def build_block(
    basket_lengths: Int64Array,
    items: pa.Array,
    groups: pa.Array | None = None,
    values: pa.Array | None = None,
) -> TransactionBlock:
    """Split `items`, plain or dictionary-encoded, into consecutive baskets of `basket_lengths`.

    Null items are dropped. `groups` has each basket's group, and `values` each item's millionths.
    """
    items = combine_chunks(items)
    if items.null_count:
        valid_offsets = np.concatenate([[0], np.cumsum(items.is_valid().to_numpy(zero_copy_only=False))])
        basket_lengths = np.diff(valid_offsets[np.cumsum(basket_lengths)], prepend=0)
        items, values = items.drop_null(), None if values is None else values.filter(items.is_valid())
    if pa.types.is_dictionary(items.type):
        dictionary, codes = items.dictionary, items.indices.to_numpy()
    else:
        dictionary, codes = factorize_values(items)
    block = TransactionBlock(dictionary, from_lengths(basket_lengths, codes), *factorize_groups(groups))
    return block if values is None else block._replace(values=values.to_numpy(False, writable=True))


def build_block_from_lists(baskets: pa.Array, groups: pa.Array | None = None) -> TransactionBlock:
    """Return a block with a basket for each row of the list array `baskets`. A null list is empty."""
    baskets = combine_chunks(baskets)
    return build_block(convert_to_numpy(baskets.value_lengths(), null_value=0), baskets.flatten(), groups)


def take_baskets(block: TransactionBlock, rows: Int64Array | slice) -> TransactionBlock:
    """Return the baskets `rows` of `block`, with their groups, values, weights and customers."""
    values, customers = block.values, block.customers
    if isinstance(rows, slice):
        baskets, offsets = slice_sets(block.baskets, rows.start, rows.stop), block.baskets.offsets
        values = None if values is None else values[offsets[rows.start] : offsets[rows.stop]]
    else:
        baskets = take_sets(block.baskets, rows)
        values = None if values is None else take_values(block.baskets, values, rows)
    return block._replace(
        baskets=baskets,
        group_indices=None if block.group_indices is None else block.group_indices[rows],
        values=values,
        weights=None if block.weights is None else block.weights[rows],
        customers=None if customers is None else customers.take(np.arange(len(customers))[rows]),
    )


def compute_block_checksum(block: TransactionBlock, item_hashes: NDArray[np.uint64]) -> int:
    """Return a checksum of the content of `block`, whose items have `item_hashes`."""
    customer_hashes = None if block.customers is None else hash_values(block.customers)
    basket_buffers = [hash_values(block.groups), block.group_indices, block.weights, customer_hashes]
    return compute_checksum([*block.baskets, item_hashes, block.values, *basket_buffers])


def encode_group_items(block: TransactionBlock) -> tuple[SetArray, CodeArray, CodeArray]:
    """Code each (group, item) pair of `block`. Return the recoded baskets, and each code's group and item."""
    if block.group_indices is None:
        item_indices = np.arange(len(block.items), dtype=np.int32)
        return block.baskets, np.zeros_like(item_indices), item_indices
    basket_order = np.argsort(narrow_integers(block.group_indices), kind="stable")
    codes, group_indices, item_indices = assign_group_codes(
        block.baskets, block.group_indices, basket_order, len(block.items)
    )
    return SetArray(block.baskets.offsets, codes), group_indices, item_indices
