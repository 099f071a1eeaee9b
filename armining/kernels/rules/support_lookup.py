"""A task's hash table of support counts, which also records the itemsets that lookups miss."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline
from armining.kernels.structures.hashing import find_distinct_sets, hash_integer, hash_sets
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    Itemsets,
    SetArray,
    concatenate_itemsets,
    concatenate_sets,
    get_set_count,
    take_sets,
)
from armining.kernels.structures.simd import prefetch_element

ANTECEDENT, CONSEQUENT, OMITTED = 1, 2, 4
BOTH_SIDES = ANTECEDENT | CONSEQUENT
UNKNOWN = 0  # no real count is 0, because each itemset that a rule needs occurs in the rule's baskets

MAX_MISSING_ITEMS = 16_000_000  # a task that misses more stops, and requests the rest in the next round
_BUFFER_ITEMS = 4_000_000


class SupportTable(NamedTuple):
    """An open-addressing hash table of support counts, and a buffer of the itemsets that it lacks."""

    itemsets: Itemsets
    slots: NDArray[np.uint64]  # rows of (hash, count); the row count is a power of two
    rows: CodeArray  # per slot, its row of `itemsets`
    # Every queried set is present and hashes are unique, so a hash identifies its set.
    can_skip_comparison: bool
    missing: SetArray
    miss_counts: Int64Array  # the row count of `missing`, and the number of failed lookups


class SplitItemset(NamedTuple):
    """One itemset with a side for each item. A bitmask of sides selects a subset."""

    length: Int64Array  # one element
    items: CodeArray  # ascending
    item_hashes: NDArray[np.uint64]  # their sum is the itemset's hash
    sides: NDArray[np.uint8]


def allocate_split(max_length: int) -> SplitItemset:
    """Return an empty `SplitItemset` for up to `max_length` items."""
    return SplitItemset(
        length=np.zeros(1, np.int64),
        items=np.empty(max_length, np.int32),
        item_hashes=np.empty(max_length, np.uint64),
        sides=np.empty(max_length, np.uint8),
    )


class SupportCache:
    """A `SupportTable`, and the distinct itemsets that kernels have failed to find in it."""

    def __init__(self, batches: Sequence[Itemsets], has_all_subsets: bool) -> None:
        """Index `batches`. `has_all_subsets` guarantees that every subset of their itemsets is among them."""
        itemsets = concatenate_itemsets(batches)
        capacity = 1 << (3 * len(itemsets.counts) // 2).bit_length()
        slots, rows = np.zeros((capacity, 2), np.uint64), np.zeros(capacity, np.int32)
        missing = SetArray(np.empty(_BUFFER_ITEMS + 1, np.int64), np.empty(_BUFFER_ITEMS, np.int32))
        missing.offsets[0] = 0
        table = SupportTable(itemsets, slots, rows, False, missing, np.zeros(2, np.int64))
        has_unique_hashes = _insert_itemsets(table, hash_sets(itemsets.sets))
        self.table = table._replace(can_skip_comparison=has_all_subsets and has_unique_hashes)
        self._missing: list[SetArray] = []

    @property
    def has_misses(self) -> bool:
        """Whether any lookup has failed."""
        return bool(self.table.miss_counts[1])

    @property
    def is_full(self) -> bool:
        """Whether the missing itemsets exceed `MAX_MISSING_ITEMS` items."""
        return sum(len(batch.items) for batch in self._missing) > MAX_MISSING_ITEMS

    def flush_missing(self) -> None:
        """Move the missing itemsets out of the table's buffer."""
        buffer, row_count = self.table.missing, self.table.miss_counts[0]
        if row_count:
            self._missing.append(_deduplicate_sets(SetArray(buffer.offsets[: row_count + 1], buffer.items)))
            self.table.miss_counts[0] = 0
            if (
                len(self._missing) > 1
                and sum(len(batch.items) for batch in self._missing[1:]) > _BUFFER_ITEMS
            ):
                self._missing = [self.collect_missing()]

    def run_kernel(self, resume: Callable[[int], int], stop: int) -> None:
        """Call `resume(position)`, which returns the next position, from 0 to `stop` or until full."""
        position = 0
        while position < stop and not self.is_full:
            position = resume(position)
            self.flush_missing()

    def collect_missing(self) -> SetArray:
        """Return the distinct missing itemsets that have been flushed."""
        return _deduplicate_sets(concatenate_sets(self._missing))


def _deduplicate_sets(sets: SetArray) -> SetArray:
    """Return the distinct rows of `sets`."""
    return take_sets(sets, find_distinct_sets(sets)[0])


@inline
def should_pause(table: SupportTable) -> bool:
    """Return whether the buffer of `table` is over half full.

    Overflow is requested again in the next round.
    """
    return bool(2 * table.missing.offsets[table.miss_counts[0]] > len(table.missing.items))


@inline
def load_itemset(split: SplitItemset, sets: SetArray, row: int) -> np.uint64:
    """Copy set `row` of `sets` to `split`, with all items in the antecedent, and return its hash."""
    start, itemset_hash = sets.offsets[row], np.uint64(0)
    split.length[0] = sets.offsets[row + 1] - start
    for position in range(split.length[0]):
        split.items[position] = sets.items[start + position]
        split.item_hashes[position] = hash_integer(split.items[position])
        split.sides[position] = ANTECEDENT
        itemset_hash += split.item_hashes[position]
    return itemset_hash


@inline
def prefetch_subsets(table: SupportTable, split: SplitItemset, itemset_hash: np.uint64) -> None:
    """Prefetch the slots of the subsets of `split` that omit one item, so that their cache misses overlap."""
    for position in range(split.length[0]):
        prefetch_element(
            table.slots,
            2 * np.int64((itemset_hash - split.item_hashes[position]) & np.uint64(len(table.rows) - 1)),
        )


@inline
def find_slot(table: SupportTable, split: SplitItemset, sides: int, subset_hash: np.uint64) -> np.uint64:
    """Return the slot of the subset of `split` on `sides`, whose hash is `subset_hash`.

    If the subset is absent, record it as missing and return an empty slot.
    """
    mask = np.uint64(len(table.rows) - 1)
    slot = subset_hash & mask
    while table.slots[slot, 1] != UNKNOWN:
        if table.slots[slot, 0] == subset_hash and (
            table.can_skip_comparison or _is_slot_match(table, slot, split, sides)
        ):
            return slot
        slot = (slot + np.uint64(1)) & mask
    _record_miss(table, split, sides)
    return slot


@inline
def lookup_count(table: SupportTable, split: SplitItemset, sides: int, subset_hash: np.uint64) -> int:
    """Return the support count of the subset of `split` on `sides`, or record a miss and return `UNKNOWN`."""
    return np.int64(table.slots[find_slot(table, split, sides, subset_hash), 1])  # type: ignore[return-value]


@inline
def _is_slot_match(table: SupportTable, slot: np.uint64, split: SplitItemset, sides: int) -> bool:
    """Return whether the itemset in `slot` equals the subset of `split` on `sides`."""
    sets, row = table.itemsets.sets, table.rows[slot]
    offset, stop = sets.offsets[row], sets.offsets[row + 1]
    for position in range(split.length[0]):
        if split.sides[position] & sides:
            if offset == stop or sets.items[offset] != split.items[position]:
                return False
            offset += 1
    return bool(offset == stop)


@inline
def _record_miss(table: SupportTable, split: SplitItemset, sides: int) -> None:
    """Count a failed lookup, and append the subset of `split` on `sides` to `table.missing` if it fits."""
    table.miss_counts[1] += 1
    end = table.missing.offsets[table.miss_counts[0]]
    if end + split.length[0] < len(table.missing.items):
        for position in range(split.length[0]):
            table.missing.items[end] = split.items[position]
            end += (split.sides[position] & sides) != 0
        table.miss_counts[0] += 1
        table.missing.offsets[table.miss_counts[0]] = end


@in_place
def _insert_itemsets(table: SupportTable, hashes: NDArray[np.uint64]) -> bool:
    """Insert each distinct itemset of `table` by its `hashes`. Return whether those hashes are unique."""
    mask, has_unique_hashes = np.uint64(len(table.rows) - 1), True
    for row in range(get_set_count(table.itemsets.sets)):
        slot = hashes[row] & mask
        while table.slots[slot, 1] != UNKNOWN:
            if table.slots[slot, 0] == hashes[row]:
                if _has_equal_rows(table.itemsets.sets, row, table.rows[slot]):
                    break
                has_unique_hashes = False
            slot = (slot + np.uint64(1)) & mask
        table.slots[slot, 0], table.slots[slot, 1] = hashes[row], table.itemsets.counts[row]
        table.rows[slot] = row
    return has_unique_hashes


@inline
def _has_equal_rows(sets: SetArray, row: int, other_row: int) -> bool:
    """Return whether `row` and `other_row` of `sets` are equal."""
    start, shift = sets.offsets[row], sets.offsets[other_row] - sets.offsets[row]
    if sets.offsets[other_row + 1] - sets.offsets[row + 1] != shift:
        return False
    offset = start
    while offset < sets.offsets[row + 1] and sets.items[offset] == sets.items[offset + shift]:
        offset += 1
    return bool(offset == sets.offsets[row + 1])
