"""Occurrence delivery on whole baskets: the tidlist of an item, and the counts of all items in its baskets.

A *tidlist* is stored as its length, followed by the offset of each basket in `packed_baskets`. It is read
into blocks of *entries*, one per item occurrence, so that loops need no branch at basket boundaries.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.contract import Constraints
from armining.kernels.search.output_buffer import BATCH_ITEMS, has_conflict
from armining.kernels.structures.bitsets import WordArray, get_bit_mask
from armining.kernels.structures.deduplication import merge_duplicates, should_merge_duplicates, split_weights
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    Itemsets,
    SetArray,
    find_lower_bound,
    get_lengths,
    get_set_count,
    heap_sort,
)
from armining.kernels.structures.simd import VECTOR_WORDS, prefetch_element
from armining.kernels.structures.weighted_baskets import Baskets, to_log2_weights

# A packed basket is `log2_weight << 27 | length`, followed by its items.
# An entry is `basket << 32 | log2_weight << 27 | item`, where `basket` is a bit index or a packed offset.
_ITEM_BITS = 27
_ITEM_MASK = (1 << _ITEM_BITS) - 1
_BLOCK_ENTRIES = 1 << 21
_CACHE_LINE_ITEMS = 16
_PREFETCH_DISTANCE = 24  # in baskets


class TidlistReader(NamedTuple):
    """The packed baskets, and the buffers for reading one tidlist at a time."""

    packed_baskets: CodeArray
    entries: Int64Array
    block: Int64Array  # the tidlist index of the first basket in `entries`, and the entry count
    log2_weights: Int64Array  # per bitset word of the last tidlist read
    item_counts: Int64Array  # per item, `support_count << 32 | tidlist_length`; 0 before counting
    observed_items: CodeArray  # the items with a nonzero count
    write_offsets: Int64Array  # per item, the target of `write_tidlists` or `write_bitsets`; 0 to skip it


class RootTidlists(NamedTuple):
    """The tidlists of `roots`, stored consecutively in `tidlists[1:end]`."""

    roots: CodeArray  # the frequent items in `root_mask`, ascending
    counts: Int64Array
    tidlists: CodeArray  # has spare capacity after `end`
    end: int


def build_root_tidlists(
    input_baskets: Baskets, constraints: Constraints
) -> tuple[TidlistReader, RootTidlists]:
    """Pack `input_baskets`. Return their reader, and the tidlists of the frequent roots in `constraints`."""
    baskets, log2_weights = to_log2_weights(input_baskets)
    if baskets is input_baskets and should_merge_duplicates(baskets):
        baskets, log2_weights = split_weights(merge_duplicates(baskets))
    item_count, max_length = len(constraints.root_mask), int(get_lengths(baskets).max(initial=0))
    reader = TidlistReader(
        packed_baskets=np.empty(get_set_count(baskets) + len(baskets.items) + _CACHE_LINE_ITEMS, np.int32),
        entries=np.empty(min(_BLOCK_ENTRIES + max_length, len(baskets.items)) + _CACHE_LINE_ITEMS, np.int64),
        block=np.zeros(2, np.int64),
        log2_weights=np.zeros(len(log2_weights) + VECTOR_WORDS, np.int64),
        item_counts=np.zeros(item_count, np.int64),
        observed_items=np.empty(item_count + 1, np.int32),
        write_offsets=np.zeros(item_count, np.int64),
    )
    _pack_baskets(baskets, log2_weights, reader.packed_baskets, reader.item_counts)
    counts, tidlist_lengths = np.divmod(reader.item_counts, 1 << 32)
    roots = np.flatnonzero(constraints.root_mask & (counts >= constraints.min_counts)).astype(np.int32)
    starts = np.cumsum(np.append(1, tidlist_lengths[roots] + 1))
    tidlists = np.empty(starts[-1] * 3 // 2, np.int32)
    tidlists[starts[:-1]], reader.write_offsets[roots] = tidlist_lengths[roots], starts[:-1] + 1
    _write_root_tidlists(baskets, reader.write_offsets, tidlists)
    reader.item_counts[:] = reader.write_offsets[:] = 0
    return reader, RootTidlists(roots, counts[roots], tidlists, int(starts[-1]))


@in_place
def _pack_baskets(
    baskets: SetArray, log2_weights: Int64Array, packed_baskets: CodeArray, item_counts: Int64Array
) -> None:
    """Write `baskets` and their `log2_weights` to `packed_baskets`, and add their items to `item_counts`."""
    for row in range(get_set_count(baskets)):
        start, stop, log2_weight = baskets.offsets[row], baskets.offsets[row + 1], log2_weights[row >> 6]
        packed_baskets[start + row] = log2_weight << _ITEM_BITS | stop - start
        for offset in range(np.uint64(start), np.uint64(stop)):
            packed_baskets[offset + np.uint64(row + 1)] = baskets.items[offset]
            item_counts[np.uint32(baskets.items[offset])] += 1 << 32 + log2_weight | 1


@in_place
def _write_root_tidlists(baskets: SetArray, write_offsets: Int64Array, tidlists: CodeArray) -> None:
    """Append each of `baskets` to the `tidlists` of those of its items that have nonzero `write_offsets`."""
    for row in range(get_set_count(baskets)):
        for offset in range(np.uint64(baskets.offsets[row]), np.uint64(baskets.offsets[row + 1])):
            _append_basket(write_offsets, baskets.items[offset], tidlists, baskets.offsets[row] + row)


@inline
def _append_basket(write_offsets: Int64Array, item: int, tidlists: CodeArray, basket_offset: int) -> None:
    """Append `basket_offset` to the tidlist of `item`. A write offset of 0 discards it."""
    write_offset = write_offsets[np.uint64(item)]
    tidlists[np.uint64(write_offset)] = basket_offset
    write_offsets[np.uint64(item)] = write_offset + (write_offset > 0)


@intrinsic  # type: ignore[untyped-decorator]
def _copy_cache_line(
    typing_context: Any, packed_baskets: Any, start: Any, entries: Any, target: Any, tag: Any
) -> Any:
    """Write `item | tag` for one cache line from `packed_baskets[start:]` to `entries[target:]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item_type, entry_type = (ir.VectorType(ir.IntType(bits), _CACHE_LINE_ITEMS) for bits in (32, 64))
        source = builder.gep(
            context.make_array(packed_baskets)(context, builder, arguments[0]).data, [arguments[1]]
        )
        destination = builder.gep(
            context.make_array(entries)(context, builder, arguments[2]).data, [arguments[3]]
        )
        items = builder.zext(
            builder.load(builder.bitcast(source, item_type.as_pointer()), align=4), entry_type
        )
        tags = builder.insert_element(entry_type(None), arguments[4], ir.IntType(32)(0))
        tagged = builder.or_(items, builder.shuffle_vector(tags, tags, item_type(None)))
        builder.store(tagged, builder.bitcast(destination, entry_type.as_pointer()), align=8)

    return types.void(packed_baskets, types.int64, entries, types.int64, types.int64), generate_code


@in_place
def _read_block(
    reader: TidlistReader, tidlists: CodeArray, tidlist_offset: int, read_count: int, bit_index: int
) -> tuple[int, int, int]:
    """Fill `reader.entries` from the tidlist at `tidlist_offset`, skipping its first `read_count` baskets.

    Return the new `read_count`, the next `bit_index` and the entry count. A change of weight starts a new
    bitset word. If `bit_index` is negative, entries contain packed offsets instead.
    """
    packed_baskets = reader.packed_baskets
    basket_offsets = tidlists[tidlist_offset + 1 : tidlist_offset + 1 + tidlists[tidlist_offset]]
    entry_count = 0
    reader.block[0] = read_count
    while read_count < len(basket_offsets) and entry_count < _BLOCK_ENTRIES:
        prefetch_offset = np.int64(
            basket_offsets[min(read_count + _PREFETCH_DISTANCE, len(basket_offsets) - 1)]
        )
        prefetch_element(packed_baskets, prefetch_offset)
        prefetch_element(packed_baskets, prefetch_offset + _CACHE_LINE_ITEMS)
        start = np.int64(basket_offsets[read_count])
        log2_weight, length = packed_baskets[start] >> _ITEM_BITS & 31, packed_baskets[start] & _ITEM_MASK
        tag = start << 32
        if bit_index >= 0:
            if log2_weight != reader.log2_weights[bit_index >> 6]:
                bit_index = (bit_index + 63) & ~63
                reader.log2_weights[bit_index >> 6] = log2_weight
            tag, bit_index = bit_index << 32 | log2_weight << _ITEM_BITS, bit_index + 1
        for copied_count in range(0, length, _CACHE_LINE_ITEMS):  # the next basket overwrites the excess
            _copy_cache_line(
                packed_baskets, start + 1 + copied_count, reader.entries, entry_count + copied_count, tag
            )
        read_count, entry_count = read_count + 1, entry_count + length
    reader.block[1] = entry_count
    return read_count, bit_index, entry_count


@in_place
def count_tidlist_items(reader: TidlistReader, tidlists: CodeArray, start: int) -> tuple[int, int]:
    """Count the items of the tidlist at `start` into `reader.item_counts`, which must be zeroed.

    Return the number of `reader.observed_items`, and the number of bits that a bitset of the tidlist needs.
    """
    item_counts, observed_items, entries = reader.item_counts, reader.observed_items, reader.entries
    scans_all_items = tidlists[start] > len(item_counts)
    read_count = bit_index = observed_count = 0
    while read_count < tidlists[start]:
        read_count, bit_index, entry_count = _read_block(reader, tidlists, start, read_count, bit_index)
        for offset in range(np.uint64(entry_count)):
            item = np.uint64(entries[offset] & _ITEM_MASK)
            if not scans_all_items:
                observed_items[np.uint64(observed_count)] = item
                observed_count += item_counts[item] == 0
            item_counts[item] += 1 << 32 << (entries[offset] >> _ITEM_BITS & 31) | 1
    for other_item in range(len(item_counts) if scans_all_items else 0):
        observed_items[observed_count] = other_item
        observed_count += item_counts[other_item] > 0
    return observed_count, bit_index


@in_place
def find_common_predecessor(reader: TidlistReader, tidlists: CodeArray, start: int, item: int) -> int:
    """Return the item that directly precedes `item` in every basket of its tidlist at `start`, or -1."""
    packed_baskets, predecessor = reader.packed_baskets, -1
    for basket_offset in tidlists[start + 1 : start + 1 + tidlists[start]]:
        offset = find_lower_bound(
            packed_baskets,
            basket_offset + 1,
            basket_offset + (packed_baskets[basket_offset] & _ITEM_MASK),
            item,
        )
        if offset == basket_offset + 1 or 0 <= predecessor != packed_baskets[offset - 1]:
            return -1
        predecessor = packed_baskets[offset - 1]
    return predecessor


@inline
def _filter_entries(reader: TidlistReader, entry_count: int) -> int:
    """Filter `reader.entries[:entry_count]` to items with a write offset, and return the new count."""
    retained_count = 0
    for offset in range(np.uint64(entry_count)):
        reader.entries[np.uint64(retained_count)] = entry = reader.entries[offset]
        retained_count += reader.write_offsets[np.uint64(entry & _ITEM_MASK)] > 0
    return retained_count


@in_place
def write_tidlists(reader: TidlistReader, tidlists: CodeArray, start: int) -> None:
    """Append each basket of the tidlist at `start` to its items' `tidlists`, at `reader.write_offsets`."""
    read_count = 0
    while read_count < tidlists[start]:
        read_count, _, entry_count = _read_block(reader, tidlists, start, read_count, -1)
        for offset in range(np.uint64(_filter_entries(reader, entry_count))):
            _append_basket(
                reader.write_offsets,
                reader.entries[offset] & _ITEM_MASK,
                tidlists,
                reader.entries[offset] >> 32,
            )


@in_place
def write_bitsets(reader: TidlistReader, tidlists: CodeArray, start: int, words: WordArray) -> None:
    """Write the tidlist at `start` as one bitset per item, at `reader.write_offsets` in the zeroed `words`.

    It must be the tidlist that `count_tidlist_items` read last. Random access to baskets dominates the cost,
    so a tidlist that fit in one block is not read again.
    """
    read_count, bit_index, is_buffered = 0, 0, reader.block[0] == 0
    while read_count < tidlists[start]:
        if is_buffered:
            read_count, entry_count = tidlists[start], reader.block[1]
        else:
            read_count, bit_index, entry_count = _read_block(reader, tidlists, start, read_count, bit_index)
        for offset in range(np.uint64(_filter_entries(reader, entry_count))):
            entry = reader.entries[offset]
            words[np.uint64(reader.write_offsets[np.uint64(entry & _ITEM_MASK)] + (entry >> 38))] |= (
                get_bit_mask(entry >> 32)
            )


def iter_frequent_pairs(
    reader: TidlistReader, root_tidlists: RootTidlists, constraints: Constraints
) -> Iterator[Itemsets]:
    """Yield the frequent pairs `(root, other_item)` in lexicographic order. A batch never splits a root.

    `other_item` may be less than `root`. The pair's minimum count in `constraints` is that of its smaller
    item.
    """
    item_count = len(constraints.root_mask)
    root_index, start = 0, 1
    while root_index < len(root_tidlists.roots):
        pairs = np.empty(
            (min(BATCH_ITEMS // 2, len(root_tidlists.roots) * item_count) + item_count, 3), np.int32
        )
        root_index, start, pair_count = _write_frequent_pairs(
            reader, root_tidlists, constraints, root_index, start, pairs
        )
        sets = SetArray(np.arange(0, 2 * pair_count + 1, 2), pairs[:pair_count, :2].flatten())
        yield Itemsets(sets, pairs[:pair_count, 2].astype(np.int64))


@in_place
def _write_frequent_pairs(
    reader: TidlistReader,
    root_tidlists: RootTidlists,
    constraints: Constraints,
    root_index: int,
    start: int,
    pairs: CodeArray,
) -> tuple[int, int, int]:
    """Write `(root, other_item, count)` rows to `pairs`, from `root_index`, whose tidlist is at `start`.

    Stop when another root might not fit. Return the next `root_index` and `start`, and the row count.
    """
    item_counts, observed_items, pair_count = reader.item_counts, reader.observed_items, 0
    while root_index < len(root_tidlists.roots) and pair_count + len(item_counts) <= len(pairs):
        root, retained_count = root_tidlists.roots[root_index], 0
        for other_item in observed_items[: count_tidlist_items(reader, root_tidlists.tidlists, start)[0]]:
            is_frequent = (
                other_item != root
                and item_counts[other_item] >> 32 >= constraints.min_counts[min(root, other_item)]
            )
            if is_frequent and not has_conflict(constraints.conflicts, root, other_item):
                observed_items[retained_count] = other_item
                retained_count += 1
            else:
                item_counts[other_item] = 0
        heap_sort(observed_items[:retained_count])
        for other_item in observed_items[:retained_count]:
            pairs[pair_count, 0], pairs[pair_count, 1], pairs[pair_count, 2] = (
                root,
                other_item,
                item_counts[other_item] >> 32,
            )
            item_counts[other_item] = 0
            pair_count += 1
        root_index, start = root_index + 1, start + 1 + root_tidlists.tidlists[start]
    return root_index, start, pair_count
