"""Pincer Search (Lin and Kedem, 1998): a combined bottom-up and top-down search for maximal itemsets.

The bottom-up search is Apriori. The top-down search maintains the maximum frequent candidate set (MFCS), here
called the *bounds*: every frequent itemset that is not yet covered is a subset of a bound. Infrequent
candidates split the bounds. A frequent bound is covered, which removes its subsets from the bottom-up search.
Each root has its own bounds, so that they are tested with its minimum count and on its baskets.
"""

from collections.abc import Iterator

import numpy as np

from armining.kernels.compilation import inline, kernel
from armining.kernels.counting.trie_counting import count_supports
from armining.kernels.miners.maximality import MaximalCandidates, mark_frequent
from armining.kernels.search.candidate_generation import extend_sets, generate_candidates
from armining.kernels.search.contract import Constraints
from armining.kernels.structures.bitsets import WordArray, get_bit_mask, get_word_count
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    Itemsets,
    SetArray,
    concatenate_sets,
    create_empty_sets,
    from_lengths,
    get_first_items,
    get_set_count,
    take_sets,
)
from armining.kernels.structures.weighted_baskets import Baskets, get_rows

# A root's bounds are not split beyond this count, and the bottom-up search does the rest. On sparse data they
# cost more than they save, and the paper's adaptive version also stops maintaining them.
_MAX_BOUNDS = 1024
_BASKETS_PER_ITEMSET = 64


def mine_itemsets(baskets: Baskets, constraints: Constraints) -> Iterator[Itemsets]:
    """Yield the maximal itemsets of `baskets` under `constraints`, in batches."""
    candidates = MaximalCandidates(baskets, constraints)
    level, roots = candidates.pairs.sets, candidates.roots.sets.items
    partner_counts = np.bincount(level.items[::2], minlength=len(constraints.root_mask))
    partners = from_lengths(partner_counts, level.items[1::2])
    bounds = extend_sets(partners, roots.astype(np.int64), roots)
    # Candidates with conflicts are generated too, because they split the bounds as infrequent itemsets.
    join_constraints = constraints._replace(conflicts=create_empty_sets(len(constraints.root_mask)))
    # The levels start at pairs.
    yield from candidates.add_itemsets(take_sets(bounds, partner_counts[roots] == 0))
    while get_set_count(bounds):
        # Counting the bounds first may save a level, but a small level is cheaper than a separate pass.
        if get_set_count(level) * _BASKETS_PER_ITEMSET < get_set_count(get_rows(baskets)):
            uncounted_bounds = bounds
        else:
            yield from candidates.add_itemsets(
                take_sets(bounds, mark_frequent(bounds, count_supports(baskets, bounds), constraints))
            )
            uncounted_bounds = create_empty_sets()
        bounds = take_sets(bounds, ~candidates.mark_covered(bounds))
        level = take_sets(level, count_supports(bounds, level) > 0)
        if not get_set_count(level):
            break
        next_level = []
        for batch in generate_candidates(level, join_constraints, fixed_prefix_length=1):
            batch = take_sets(batch, count_supports(bounds, batch) > 0)
            # Recovery: covered candidates are not counted, but remain as prefixes of uncovered candidates.
            is_frequent = candidates.mark_covered(batch)
            to_count = concatenate_sets([uncounted_bounds, take_sets(batch, ~is_frequent)])
            frequent_mask = mark_frequent(to_count, count_supports(baskets, to_count), constraints)
            is_bound_frequent, is_frequent[~is_frequent] = np.split(
                frequent_mask, [get_set_count(uncounted_bounds)]
            )
            yield from candidates.add_itemsets(take_sets(uncounted_bounds, is_bound_frequent))
            uncounted_bounds = create_empty_sets()
            next_level.append(take_sets(batch, is_frequent))
            bounds = _split_bounds(bounds, take_sets(batch, ~is_frequent), partners)
        previous_level, level = level, concatenate_sets(next_level)
        yield from candidates.add_itemsets(
            take_sets(previous_level, count_supports(level, previous_level) == 0)
        )
    yield from candidates.verify_pending()


def _split_bounds(bounds: SetArray, infrequent: SetArray, partners: SetArray) -> SetArray:
    """Return the maximal subsets of `bounds` that contain no `infrequent` itemset. Both are sorted by root.

    `partners` has, per root, the items that its bounds can contain.
    """
    bound_roots, infrequent_roots = get_first_items(bounds), get_first_items(infrequent)
    roots = np.intersect1d(bound_roots, infrequent_roots)
    ranges = np.column_stack(
        [
            np.searchsorted(sorted_roots, roots, side)
            for sorted_roots in (bound_roots, infrequent_roots)
            for side in ("left", "right")
        ]
    )
    bit_indices = np.empty(get_set_count(partners), np.int32)
    new_bounds = [take_sets(bounds, ~np.isin(bound_roots, roots))]
    for root, row_ranges in zip(roots, ranges, strict=True):
        items = np.append(root, partners.items[partners.offsets[root] : partners.offsets[root + 1]])
        bit_indices[items] = np.arange(len(items))
        masks = _split_masks(bounds, infrequent, row_ranges, bit_indices, len(items))
        bit_matrix = np.unpackbits(masks.view(np.uint8), axis=1, bitorder="little")
        new_bounds.append(from_lengths(bit_matrix.sum(axis=1), items[np.nonzero(bit_matrix)[1]]))
    bounds = concatenate_sets(new_bounds)
    return take_sets(bounds, np.argsort(get_first_items(bounds), kind="stable"))


@inline
def _write_mask(masks: WordArray, target: int, sets: SetArray, row: int, bit_indices: CodeArray) -> None:
    """Set `masks[target]` to the bitmask of set `row` of `sets`, mapping items by `bit_indices`."""
    for word in range(masks.shape[1]):
        masks[target, word] = 0
    for offset in range(sets.offsets[row], sets.offsets[row + 1]):
        masks[target, bit_indices[sets.items[offset]] >> 6] |= get_bit_mask(bit_indices[sets.items[offset]])


@inline
def _copy_mask(masks: WordArray, source: int, target: int) -> None:
    """Copy `masks[source]` to `masks[target]`."""
    for word in range(masks.shape[1]):
        masks[target, word] = masks[source, word]


@inline
def _is_subset(masks: WordArray, subset_row: int, superset_row: int) -> bool:
    """Return whether `masks[subset_row]` is a subset of `masks[superset_row]`."""
    word = 0
    while word < masks.shape[1] and not masks[subset_row, word] & ~masks[superset_row, word]:
        word += 1
    return bool(word == masks.shape[1])


@kernel
def _split_masks(
    bounds: SetArray, infrequent: SetArray, row_ranges: Int64Array, bit_indices: CodeArray, item_count: int
) -> WordArray:
    """Run the paper's MFCS-gen for one root, and return its bounds as bitmasks of `item_count` bits.

    `row_ranges` is the root's start and stop in `bounds`, then in `infrequent`, whose rows all have one
    length. A bound that contains an infrequent itemset is replaced by copies that each omit one non-root item
    of that itemset.
    """
    length = infrequent.offsets[1]
    masks = np.empty((_MAX_BOUNDS + length + 2, get_word_count(item_count)), np.uint64)
    infrequent_row, replaced_row, bound_count = len(masks) - 1, len(masks) - 2, row_ranges[1] - row_ranges[0]
    for row in range(bound_count):
        _write_mask(masks, row, bounds, row_ranges[0] + row, bit_indices)
    for row in range(row_ranges[2], row_ranges[3]):
        _write_mask(masks, infrequent_row, infrequent, row, bit_indices)
        for bound in range(bound_count - 1, -1, -1):
            if not _is_subset(masks, infrequent_row, bound):
                continue
            if bound_count >= _MAX_BOUNDS:
                return masks[:bound_count]
            bound_count -= 1
            _copy_mask(masks, bound, replaced_row)
            _copy_mask(masks, bound_count, bound)
            for item in infrequent.items[infrequent.offsets[row] + 1 : infrequent.offsets[row + 1]]:
                _copy_mask(masks, replaced_row, bound_count)
                masks[bound_count, bit_indices[item] >> 6] ^= get_bit_mask(bit_indices[item])
                superset_row = 0
                while not _is_subset(masks, bound_count, superset_row):
                    superset_row += 1
                bound_count += superset_row == bound_count
    return masks[:bound_count]
