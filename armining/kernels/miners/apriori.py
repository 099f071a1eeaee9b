"""Apriori (Agrawal and Srikant, 1994): count the candidates of one length, and join the frequent ones.

An item that keeps the support count of a prefix is a perfect extension of every itemset with that prefix. The
extended prefix still serves to prune candidates, but is not joined.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place
from armining.kernels.counting.trie_counting import count_supports
from armining.kernels.search.candidate_generation import extend_sets, iter_joins, restrict_to_shard
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.occurrence_delivery import build_root_tidlists, iter_frequent_pairs
from armining.kernels.search.output_buffer import (
    BATCH_ITEMS,
    OutputBuffer,
    append_family,
    create_output_buffer,
    is_full,
    run_search,
)
from armining.kernels.search.result_bounds import check_lower_bound
from armining.kernels.structures.deduplication import merge_duplicates, should_merge_duplicates
from armining.kernels.structures.sets import (
    BoolMask,
    Int64Array,
    Itemsets,
    SetArray,
    concatenate_itemsets,
    concatenate_sets,
    create_empty_sets,
    create_singletons,
    from_lengths,
    get_first_items,
    get_lengths,
    get_set_count,
    take_itemsets,
    take_sets,
)
from armining.kernels.structures.weighted_baskets import Baskets, get_rows, get_weights

_MAX_LEVEL_ITEMS = BATCH_ITEMS  # buffered per level
_MAX_WITNESS_EXTENSIONS = 512


class _Level(NamedTuple):
    """Frequent itemsets of one length, grouped by *prefix*: the itemset without its last item."""

    itemsets: Itemsets
    join_mask: BoolMask  # per itemset, whether its count is below that of its prefix
    prefix_indices: Int64Array  # per itemset, its row of `perfect_extensions`
    perfect_extensions: SetArray  # per prefix, unsorted, including those of its own prefixes


class _Search(NamedTuple):
    """The arguments of one search."""

    baskets: Baskets
    constraints: Constraints
    budget: int


def mine_itemsets(
    baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Yield the frequent itemsets of `baskets` in `shard`, in batches, at most `budget` in total."""
    if should_merge_duplicates(get_rows(baskets)):  # once, instead of for each level
        baskets = merge_duplicates(get_rows(baskets), get_weights(baskets))
    search = _Search(baskets, restrict_to_shard(constraints, shard), budget)
    output = create_output_buffer(constraints)
    coroutine = _emit_levels(_iter_all_levels(search), output, constraints.max_length)
    return run_search(lambda _: next(coroutine, True) is True, search.constraints, budget, output=output)


def _emit_levels(levels: Iterable[_Level], output: OutputBuffer, max_length: int) -> Iterator[None]:
    """Append the families of `levels` to `output`, and yield whenever it must be flushed."""
    for level in levels:
        row = 0
        while row < len(level.join_mask):
            row = _append_families(level, row, output, max_length)
            yield


@in_place
def _append_families(level: _Level, row: int, output: OutputBuffer, max_length: int) -> int:
    """Append a family for each itemset of `level` from `row` until `output` is full. Return the next row.

    An itemset whose last item is a perfect extension gets only the extensions before that item.
    """
    (offsets, items), counts = level.itemsets
    extension_offsets = level.perfect_extensions.offsets
    while row < len(counts) and not is_full(output):
        itemset, prefix_index = items[offsets[row] : offsets[row + 1]], level.prefix_indices[row]
        extensions = level.perfect_extensions.items[extension_offsets[prefix_index] :]
        max_count = extension_offsets[prefix_index + 1] - extension_offsets[prefix_index]
        count = 0
        while len(itemset) < max_length and count < max_count and extensions[count] != itemset[-1]:
            count += 1
        append_family(output, itemset, len(itemset), extensions, count, counts[row])
        row += 1
    return row


def _iter_all_levels(search: _Search) -> Iterator[_Level]:
    """Yield the levels of `search` in batches, starting with the singletons and pairs."""
    reader, root_tidlists = build_root_tidlists(search.baskets, search.constraints)
    roots = root_tidlists.roots
    singletons = _Level(
        Itemsets(create_singletons(roots), root_tidlists.counts),
        np.ones(len(roots), bool),
        np.zeros(len(roots), np.int64),
        create_empty_sets(1),
    )
    yield singletons
    if search.constraints.max_length > 1:
        pair_batches = (
            take_itemsets(batch, batch.sets.items[::2] < batch.sets.items[1::2])
            for batch in iter_frequent_pairs(reader, root_tidlists, search.constraints)
        )
        levels = (
            _create_level(pairs, singletons, np.searchsorted(roots, get_first_items(pairs.sets)))
            for pairs in pair_batches
        )
        yield from _iter_levels_from(levels, 2, 0, search)


def _iter_levels_from(
    batches: Iterable[_Level], length: int, fixed_prefix_length: int, search: _Search
) -> Iterator[_Level]:
    """Yield the `batches` of itemsets with `length` items, and the levels that extend them.

    A level with more than `_MAX_LEVEL_ITEMS` items is mined to completion one part at a time. Itemsets that
    differ only in their last item are in one batch, so `fixed_prefix_length` then becomes `length - 1`.
    """
    buffered: list[_Level] = []

    def mine_buffered() -> Iterator[_Level]:
        if not buffered:
            return
        level = _concatenate_levels(buffered)
        buffered.clear()
        if np.count_nonzero(level.join_mask) > 1:
            _check_witness(level.itemsets, *search)
            next_level = _count_next_level(level, fixed_prefix_length, search)
            yield from _iter_levels_from(next_level, length + 1, fixed_prefix_length, search)

    for batch in batches:
        yield batch
        if length < search.constraints.max_length:
            buffered.append(batch)
        if sum(len(buffered_batch.itemsets.sets.items) for buffered_batch in buffered) > _MAX_LEVEL_ITEMS:
            fixed_prefix_length = length - 1
            yield from mine_buffered()
    yield from mine_buffered()


def _count_next_level(level: _Level, fixed_prefix_length: int, search: _Search) -> Iterator[_Level]:
    """Join `level`, count the candidates, and yield the frequent ones in batches."""
    frequent, constraints = level.itemsets.sets, search.constraints
    for rows, last_items in iter_joins(frequent, level.join_mask, constraints, fixed_prefix_length):
        candidates = extend_sets(frequent, rows, last_items)
        counts = count_supports(search.baskets, candidates)
        is_frequent = counts >= constraints.min_counts[get_first_items(candidates)]
        yield _create_level(
            take_itemsets(Itemsets(candidates, counts), is_frequent), level, rows[is_frequent]
        )


def _create_level(itemsets: Itemsets, previous: _Level, prefix_rows: Int64Array) -> _Level:
    """Return the level of `itemsets`, whose prefixes are the ascending `prefix_rows` of `previous`."""
    is_perfect = itemsets.counts == previous.itemsets.counts[prefix_rows]
    is_first = np.diff(prefix_rows, prepend=-1) > 0
    prefix_indices = np.cumsum(is_first) - 1
    inherited = take_sets(previous.perfect_extensions, previous.prefix_indices[prefix_rows[is_first]])
    owner_indices = prefix_indices[is_perfect]
    new_items = itemsets.sets.items[itemsets.sets.offsets[1:][is_perfect] - 1]
    perfect_extensions = from_lengths(
        get_lengths(inherited) + np.bincount(owner_indices, minlength=get_set_count(inherited)),
        np.insert(inherited.items, inherited.offsets[owner_indices + 1], new_items),
    )
    return _Level(itemsets, ~is_perfect, prefix_indices, perfect_extensions)


def _concatenate_levels(batches: Sequence[_Level]) -> _Level:
    """Return the itemsets of all `batches`, in order."""
    starts = np.cumsum([0, *(get_set_count(batch.perfect_extensions) for batch in batches[:-1])])
    return _Level(
        concatenate_itemsets([batch.itemsets for batch in batches]),
        np.concatenate([batch.join_mask for batch in batches]),
        np.concatenate([batch.prefix_indices + start for batch, start in zip(batches, starts, strict=True)]),
        concatenate_sets([batch.perfect_extensions for batch in batches]),
    )


def _check_witness(level: Itemsets, baskets: Baskets, constraints: Constraints, budget: int) -> None:
    """Raise `ItemsetLimitExceeded` if a greedy search finds a frequent itemset with over `budget` subsets.

    The search takes the prefix in `level` with the most frequent extensions, and adds them by descending
    count.
    """
    item_matrix = level.sets.items.reshape(len(level.counts), -1)
    prefix_bounds = np.flatnonzero(
        np.r_[True, (item_matrix[1:, :-1] != item_matrix[:-1, :-1]).any(axis=1), True]
    )
    start, stop = prefix_bounds[np.argmax(np.diff(prefix_bounds)) :][:2]
    most_frequent = start + np.argsort(-level.counts[start:stop], kind="stable")[:_MAX_WITNESS_EXTENSIONS]
    chain = np.append(item_matrix[start, :-1], item_matrix[most_frequent, -1])
    min_length = max(item_matrix.shape[1], int(budget).bit_length())
    if len(chain) < min_length:
        return
    prefix_lengths = np.arange(min_length, len(chain) + 1)
    counts = count_supports(
        baskets,
        from_lengths(prefix_lengths, np.concatenate([np.sort(chain[:length]) for length in prefix_lengths])),
    )
    frequent = np.flatnonzero(counts >= constraints.min_counts[chain[0]])
    if len(frequent):
        check_lower_bound(chain[: prefix_lengths[frequent[-1]]], counts[frequent[-1]], constraints, budget)
