"""For given itemsets: the sum of each item's values, and the distinct customers, over their baskets.

Baskets are processed in cache-sized blocks. The baskets of each root become one bitset and one column of
values for each item that occurs with the root in an itemset. Each itemset then costs one intersection, one
addition of bitsets for its customers, and one pass over its rows for its values.
"""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.structures.bitsets import (
    WordArray,
    count_trailing_zeros,
    get_bit_mask,
    get_word_count,
    popcount,
)
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    get_lengths,
    iter_row_ranges,
)
from armining.kernels.structures.simd import VECTOR_ITEMS, copy_packed_entries, prefetch_element
from armining.kernels.structures.tries import Trie, build_trie

_BLOCK_ITEMS = 1 << 18  # basket items per block, unless the trie is large
_BLOCK_ITEMS_PER_NODE = 4  # each block visits every node
_MAX_WIDTH = 32  # of a bitset, in words
_MATRIX_SIZE = 1 << 17  # values, unless 64 rows need more
_SUM_COUNT = 4  # columns that are summed in one loop
_PREFETCH_DISTANCE = 16  # in occurrences
# The columns of `_Workspace.path`:
_NEXT_SIBLING, _SIBLING_STOP, _COLUMN, _ROW_COUNT = range(4)


class ValuedBaskets(NamedTuple):
    """Baskets of ascending codes. `values` or `customers` is empty if it is not to be aggregated."""

    baskets: SetArray
    values: Int64Array  # for each of `baskets.items`
    customers: CodeArray  # for each basket; ascending, and -1 for none


class _Totals(NamedTuple):
    value_offsets: Int64Array  # per node, the start of its itemset in `item_values`; -1 for a mere prefix
    item_values: Int64Array
    customer_counts: Int64Array  # per node
    last_customers: CodeArray  # per node, a customer that is not to be counted again


class _Workspace(NamedTuple):
    """Working arrays that all blocks reuse."""

    occurrence_ends: Int64Array  # per item, the end of its range of `occurrences`
    occurrences: Int64Array  # `offset << 32 | length` of a basket's suffix in the block, by its first item
    occurrence_customers: CodeArray  # aligned with `occurrences`
    columns: CodeArray  # per item, its column under the current root; 0 for the root and for unused items
    block_items: CodeArray  # a copy with `VECTOR_ITEMS` spare elements
    entries: CodeArray  # `item << 1 | is_first` for the concatenated suffixes of one root
    selected_entries: Int64Array  # `row << 32 | index` of the `entries` that have a column
    value_shifts: Int64Array  # per row, the offset of a value in the block minus the index of its entry
    customer_ends: WordArray  # a bitset of the last row of each customer
    words: WordArray  # a bitset per column, one per depth, and one for a difference
    matrix: Int64Array  # row-major; defined only where the column's bit is set
    path: Int64Array  # per depth
    path_sums: Int64Array  # per depth, the sum of each item of the node's itemset


def sum_itemset_values(
    baskets: ValuedBaskets, itemsets: SetArray, code_count: int
) -> tuple[Int64Array, Int64Array]:
    """Return the value sum for each of `itemsets.items`, and the customer count of each itemset.

    `itemsets` are distinct and not empty, and all codes are below `code_count`.
    """
    trie, nodes = build_trie(itemsets)
    node_count, max_length = len(trie.items), int(get_lengths(itemsets).max(initial=1))
    totals = _Totals(
        np.full(node_count, -1),
        np.zeros(len(itemsets.items), np.int64),
        np.zeros(node_count, np.int64),
        np.full(node_count, -1, np.int32),
    )
    totals.value_offsets[nodes] = itemsets.offsets[:-1]
    row_ranges = list(iter_row_ranges(baskets.baskets, max(_BLOCK_ITEMS, _BLOCK_ITEMS_PER_NODE * node_count)))
    offsets = baskets.baskets.offsets
    max_column_count = min(code_count, int(trie.descendant_counts[1:].max(initial=0))) + 1
    max_block_items = max((offsets[stop] - offsets[start] for start, stop in row_ranges), default=0)
    workspace = _Workspace(
        occurrence_ends=np.empty(code_count + 1, np.int64),
        occurrences=np.empty(max_block_items, np.int64),
        occurrence_customers=np.empty(max_block_items, np.int32),
        columns=np.zeros(code_count, np.int32),
        block_items=np.empty(max_block_items + VECTOR_ITEMS, np.int32),
        entries=np.empty(max_block_items + VECTOR_ITEMS, np.int32),
        selected_entries=np.empty(max_block_items, np.int64),
        value_shifts=np.empty(64 * _MAX_WIDTH, np.int64),
        customer_ends=np.empty(_MAX_WIDTH, np.uint64),
        words=np.empty((max_column_count + max_length + 1) * _MAX_WIDTH, np.uint64),
        matrix=np.empty(max(_MATRIX_SIZE, 64 * max_column_count), np.int64),
        path=np.empty((max_length + 1, 4), np.int64),
        path_sums=np.empty((max_length, max_length + _SUM_COUNT), np.int64),
    )
    for start, stop in row_ranges:
        _sum_block(trie, baskets, start, stop, workspace, totals)
    return totals.item_values, totals.customer_counts[nodes]


@in_place
def _sum_block(
    trie: Trie, baskets: ValuedBaskets, start: int, stop: int, workspace: _Workspace, totals: _Totals
) -> None:
    """Add the rows `start:stop` of `baskets` to `totals`. It restores `workspace.columns`."""
    ends, columns = workspace.occurrence_ends, workspace.columns
    _deliver_occurrences(baskets, start, stop, workspace)
    block_offset = baskets.baskets.offsets[start]
    items, values = baskets.baskets.items[block_offset:], baskets.values[block_offset:]
    for offset in range(np.uint64(baskets.baskets.offsets[stop] - block_offset)):
        workspace.block_items[offset] = items[offset]
    for root in range(trie.child_starts[0], trie.child_stops[0]):
        item = trie.items[root]
        first, last = ends[item - 1] if item > 0 else 0, ends[item]
        if first == last:
            continue
        descendants = range(trie.child_starts[root], trie.child_starts[root] + trie.descendant_counts[root])
        column_count = 1
        for node in descendants:
            if columns[trie.items[node]] == 0:
                columns[trie.items[node]] = column_count
                column_count += 1
        max_row_count = 64 * min(_MAX_WIDTH, len(workspace.matrix) // (64 * column_count))
        for chunk_start in range(first, last, max_row_count):
            chunk_stop = min(chunk_start + max_row_count, last)
            _fill_columns(values, chunk_start, chunk_stop, column_count, workspace)
            if len(baskets.customers):
                _mark_customer_ends(chunk_start, chunk_stop, workspace)
            _sum_subtree(trie, root, baskets, chunk_start, chunk_stop, column_count, workspace, totals)
        for node in descendants:
            columns[trie.items[node]] = 0


@inline
def _deliver_occurrences(baskets: ValuedBaskets, start: int, stop: int, workspace: _Workspace) -> None:
    """Group the suffixes of the rows `start:stop` by their first item, in a counting sort."""
    (offsets, items), ends = baskets.baskets, workspace.occurrence_ends
    for item in range(len(ends)):
        ends[item] = 0
    for offset in range(np.uint64(offsets[start]), np.uint64(offsets[stop])):
        ends[np.uint32(items[offset] + 1)] += 1
    for item in range(1, len(ends)):
        ends[item] += ends[item - 1]
    for basket in range(start, stop):
        occurrence = offsets[basket] - offsets[start] << 32 | offsets[basket + 1] - offsets[basket]
        customer = baskets.customers[basket] if len(baskets.customers) else -1
        for offset in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            code = np.uint32(items[offset])
            index = np.uint64(ends[code])
            workspace.occurrences[index] = occurrence
            if len(baskets.customers):
                workspace.occurrence_customers[index] = customer
            ends[code] += 1
            occurrence += (1 << 32) - 1  # offset + 1, length - 1


@inline
def _fill_columns(
    values: Int64Array, start: int, stop: int, column_count: int, workspace: _Workspace
) -> None:
    """Write one row of the bitsets and of the matrix for each of `workspace.occurrences[start:stop]`.

    The suffixes are concatenated first, so that no loop depends on the length of one suffix.
    """
    words, matrix, columns, entries = workspace.words, workspace.matrix, workspace.columns, workspace.entries
    occurrences, selected_entries = workspace.occurrences, workspace.selected_entries
    width, entry_count = get_word_count(stop - start), 0
    for word in range(np.uint64(column_count * width)):
        words[word] = 0
    for word in range(width):
        words[word] = ~np.uint64(0) >> np.uint64(max(64 * (word + 1) - (stop - start), 0))
    for row in range(stop - start):
        next_offset = occurrences[np.uint64(min(start + row + _PREFETCH_DISTANCE, stop - 1))] >> 32
        prefetch_element(workspace.block_items, next_offset)
        occurrence = occurrences[np.uint64(start + row)]
        offset, length = occurrence >> 32, occurrence & 0xFFFFFFFF
        copy_packed_entries(workspace.block_items, offset, entries, entry_count, 0, 1)
        if length > VECTOR_ITEMS:
            for shift in range(VECTOR_ITEMS, length, VECTOR_ITEMS):
                copy_packed_entries(workspace.block_items, offset + shift, entries, entry_count + shift, 0, 0)
        if len(values):
            prefetch_element(values, next_offset)
            prefetch_element(values, next_offset + 8)  # the next cache line
            matrix[np.uint64(row * column_count)] = values[np.uint64(offset)]
            workspace.value_shifts[np.uint64(row)] = offset - entry_count
        entry_count += length
    selected_count, row = 0, -1
    for index in range(entry_count):
        entry = np.uint32(entries[np.uint64(index)])
        row += int(entry & 1)
        selected_entries[np.uint64(selected_count)] = row << 32 | index
        selected_count += columns[np.uint64(entry >> 1)] != 0
    for selected_index in range(np.uint64(selected_count)):
        row, index = selected_entries[selected_index] >> 32, selected_entries[selected_index] & 0xFFFFFFFF
        column = columns[np.uint64(np.uint32(entries[np.uint64(index)]) >> 1)]
        words[np.uint64(column * width + (row >> 6))] |= get_bit_mask(row)
        if len(values):
            offset = index + workspace.value_shifts[np.uint64(row)]
            matrix[np.uint64(row * column_count + column)] = values[np.uint64(offset)]


@inline
def _mark_customer_ends(start: int, stop: int, workspace: _Workspace) -> None:
    """Fill `workspace.customer_ends` for the occurrences `start:stop`. The last one also ends a customer."""
    customers = workspace.occurrence_customers
    for word in range(get_word_count(stop - start)):
        first, bits = start + 64 * word, np.uint64(0)
        for bit in range(min(64, stop - 1 - first)):
            is_end = customers[np.uint64(first + bit)] != customers[np.uint64(first + bit + 1)]
            bits |= np.uint64(is_end) << np.uint64(bit)
        workspace.customer_ends[word] = bits
    workspace.customer_ends[(stop - start - 1) >> 6] |= get_bit_mask(stop - start - 1)


@inline
def _sum_subtree(
    trie: Trie,
    root: int,
    baskets: ValuedBaskets,
    start: int,
    stop: int,
    column_count: int,
    workspace: _Workspace,
    totals: _Totals,
) -> None:
    """Add the rows of the occurrences `start:stop` to the `totals` of `root` and its descendants."""
    words, path, width = workspace.words, workspace.path, get_word_count(stop - start)
    depth, path[0, _NEXT_SIBLING], path[0, _SIBLING_STOP] = 0, root, root + 1
    while depth >= 0:
        node = path[depth, _NEXT_SIBLING]
        if node == path[depth, _SIBLING_STOP]:
            depth -= 1
            continue
        path[depth, _NEXT_SIBLING] += 1
        column = workspace.columns[trie.items[node]]
        target = (column_count + depth) * width
        parent = target - width if depth > 0 else column * width
        node_row_count = 0
        for word in range(width):
            bits = words[np.uint64(parent + word)] & words[np.uint64(column * width + word)]
            words[np.uint64(target + word)] = bits
            node_row_count += popcount(bits)
        if node_row_count == 0:
            continue
        path[depth, _COLUMN], path[depth, _ROW_COUNT] = column, node_row_count
        if len(baskets.customers):
            _count_customers(node, target, start, stop, workspace, totals)
        if len(baskets.values):
            _sum_path_values(depth, target, width, column_count, workspace)
            if totals.value_offsets[node] >= 0:
                for index in range(depth + 1):
                    totals.item_values[totals.value_offsets[node] + index] += workspace.path_sums[
                        depth, index
                    ]
        if trie.descendant_counts[node] > 0:
            depth += 1
            path[depth, _NEXT_SIBLING] = trie.child_starts[node]
            path[depth, _SIBLING_STOP] = trie.child_stops[node]


@inline
def _count_customers(
    node: int, bitset: int, start: int, stop: int, workspace: _Workspace, totals: _Totals
) -> None:
    """Count the new customers of `node`, whose bitset of the occurrences `start:stop` is at `bitset`.

    Adding the complement of `customer_ends` carries any set bit to its customer's last row, and no further.
    """
    customers = workspace.occurrence_customers
    is_continued = totals.last_customers[node] == customers[np.uint64(start)]
    carry, matched_ends, new_count = np.uint64(is_continued), np.uint64(0), -np.int64(is_continued)
    for word in range(get_word_count(stop - start)):
        bits, ends = workspace.words[np.uint64(bitset + word)], workspace.customer_ends[np.uint64(word)]
        total = (bits & ~ends) + ~ends + carry
        matched_ends = (total | bits) & ends
        carry = (~ends & (bits | ~total)) >> np.uint64(63)
        new_count += popcount(matched_ends)
    totals.customer_counts[node] += new_count
    has_last_customer = matched_ends & get_bit_mask(stop - start - 1) != 0
    totals.last_customers[node] = customers[np.uint64(stop - 1)] if has_last_customer else -1


@inline
def _sum_path_values(depth: int, bitset: int, width: int, column_count: int, workspace: _Workspace) -> None:
    """Fill `path_sums[depth]` for the node whose bitset starts at `bitset`.

    If a deep node has most rows of its parent, the others are subtracted from the parent's sums.
    """
    words, path, sums = workspace.words, workspace.path, workspace.path_sums
    row_count = path[depth, _ROW_COUNT]
    if depth < _SUM_COUNT or 3 * row_count < 2 * path[depth - 1, _ROW_COUNT]:
        _sum_columns(depth, 0, depth, bitset, width, column_count, workspace)
        return
    _sum_columns(depth, depth, depth, bitset, width, column_count, workspace)
    new_sum, difference = sums[depth, depth], bitset + width
    for word in range(width):
        bits = words[np.uint64(bitset - width + word)] ^ words[np.uint64(bitset + word)]
        words[np.uint64(difference + word)] = bits
    _sum_columns(depth, 0, depth - 1, difference, width, column_count, workspace)
    for index in range(depth):
        sums[depth, index] = sums[depth - 1, index] - sums[depth, index]
    sums[depth, depth] = new_sum


@inline
def _sum_columns(
    target: int, first: int, last: int, bitset: int, width: int, column_count: int, workspace: _Workspace
) -> None:
    """Sum the columns of the depths `first` to `last` over the rows of `bitset`, into `path_sums[target]`.

    One loop computes `_SUM_COUNT` sums, so it also overwrites some elements after `last`.
    """
    matrix, path, sums = workspace.matrix, workspace.path, workspace.path_sums[target]
    for depth in range(first, last + 1, _SUM_COUNT):
        column_0, column_1 = path[depth, _COLUMN], path[min(depth + 1, last), _COLUMN]
        column_2, column_3 = path[min(depth + 2, last), _COLUMN], path[min(depth + 3, last), _COLUMN]
        sum_0 = sum_1 = sum_2 = sum_3 = 0
        for word in range(width):
            bits = workspace.words[np.uint64(bitset + word)]
            while bits:
                row_start = (64 * word + count_trailing_zeros(bits)) * column_count
                bits &= bits - np.uint64(1)
                sum_0 += matrix[np.uint64(row_start + column_0)]
                sum_1 += matrix[np.uint64(row_start + column_1)]
                sum_2 += matrix[np.uint64(row_start + column_2)]
                sum_3 += matrix[np.uint64(row_start + column_3)]
        sums[depth], sums[depth + 1], sums[depth + 2], sums[depth + 3] = sum_0, sum_1, sum_2, sum_3
