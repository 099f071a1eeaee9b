"""The vocabulary: an integer code for each (group, item) pair that can be in a frequent itemset."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from armining.kernels.encoding.bitmask_recoding import recode_many_sets
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray
from armining.transactions import arrays
from armining.transactions.blocks import TransactionBlock, build_block_from_lists, encode_group_items
from armining.transactions.numpy_conversion import convert_to_arrow, convert_to_numpy


@dataclass(frozen=True)
class Vocabulary:
    """A group's codes are consecutive and in search order, so an itemset's codes imply its group."""

    # For each distinct item, ascending:
    items: pa.Array
    labels: pa.Array | None
    # For each group, ascending. Ungrouped data has one group, of Arrow's null type:
    groups: pa.Array
    basket_counts: Int64Array
    # For each code:
    item_indices: CodeArray
    group_indices: CodeArray
    counts: Int64Array
    min_counts: Int64Array
    group_col: str | None = None

    @classmethod
    def from_table(
        cls, table: pa.Table, groups: pa.Array, basket_counts: Int64Array, group_col: str | None
    ) -> Self:
        """Build a vocabulary from `table`, which has a row for each code.

        Its columns are `group` (an index into `groups`), `item`, `count`, `min_count` and optionally `label`.
        """
        items = arrays.sort_ascending(arrays.factorize_values(table["item"])[0])
        item_indices = arrays.find_indices(table["item"], items)
        labels = None
        if "label" in table.column_names:
            rows = convert_to_arrow(arrays.find_representative_rows(item_indices))
            labels = arrays.combine_chunks(table["label"].take(rows))
        group_indices = convert_to_numpy(table["group"]).astype(np.int32)
        counts, min_counts = (
            convert_to_numpy(table[name]).astype(np.int64) for name in ("count", "min_count")
        )
        return cls(
            items, labels, groups, basket_counts, item_indices, group_indices, counts, min_counts, group_col
        )

    def __len__(self) -> int:
        return len(self.item_indices)

    @cached_property
    def group_offsets(self) -> Int64Array:
        """Group g has the codes in `range(group_offsets[g], group_offsets[g + 1])`."""
        return np.searchsorted(self.group_indices, np.arange(len(self.groups) + 1))

    def get_itemset_groups(self, itemsets: SetArray) -> CodeArray:
        """Return the group index of each of the non-empty `itemsets`."""
        return self.group_indices[sets.get_first_items(itemsets)]

    def lookup_codes(self, group_indices: CodeArray, item_indices: CodeArray) -> CodeArray:
        """Return the code of each pair of `group_indices` and `item_indices`, or -1 if it has none."""
        sorted_pairs, codes = self._pair_index
        pairs = arrays.pack_code_pairs(group_indices, item_indices)
        indices = np.searchsorted(sorted_pairs[:-1], pairs)
        return np.where(sorted_pairs[indices] == pairs, codes[indices], -1).astype(np.int32)

    @cached_property
    def _pair_index(self) -> tuple[Int64Array, Int64Array]:
        """The packed (group, item) pairs in ascending order, and their codes. Both end in a sentinel, -1."""
        pairs = arrays.pack_code_pairs(self.group_indices, self.item_indices)
        codes = np.argsort(pairs)
        return np.append(pairs[codes], -1), np.append(codes, -1)

    def recode_block(
        self, block: TransactionBlock, code_mask: BoolMask | None = None
    ) -> tuple[SetArray, CodeArray]:
        """Return the baskets of `block` as ascending codes, and each basket's group index or -1.

        Items that have no code, or whose code is false in `code_mask`, are dropped.
        """
        return recode_many_sets(*self.map_block_codes(block, code_mask)), self.get_basket_groups(block)

    def map_block_codes(
        self, block: TransactionBlock, code_mask: BoolMask | None = None
    ) -> tuple[SetArray, CodeArray]:
        """Return the baskets of `block` in its own codes, and the vocabulary's code for each, or -1."""
        baskets, block_groups, block_items = encode_group_items(block)
        codes = self.lookup_codes(
            arrays.find_indices(block.groups, self.groups)[block_groups],
            arrays.find_indices(block.items, self.items)[block_items],
        )
        if code_mask is not None:
            codes[~np.append(code_mask, False)[codes]] = -1
        return baskets, codes

    def get_basket_groups(self, block: TransactionBlock) -> CodeArray:
        """Return the group index of each basket of `block`, or -1 for an unknown group."""
        group_indices = arrays.find_indices(block.groups, self.groups)
        if block.group_indices is None:
            return group_indices.repeat(sets.get_set_count(block.baskets))
        return group_indices[block.group_indices]

    def encode_itemsets(self, lists: pa.Array, groups: pa.Array | None = None) -> SetArray:
        """Return `lists` of items, each in its row of `groups`, as codes. It reverses `decode_itemsets`."""
        return self.recode_block(build_block_from_lists(lists, groups))[0]

    def decode_itemsets(self, itemsets: SetArray) -> list[pa.Array]:
        """Return `itemsets` as lists of ascending items and, if there are labels, as lists of labels."""
        item_indices = recode_many_sets(itemsets, self.item_indices)
        return [decode_sets(item_indices, names) for names in (self.items, self.labels) if names is not None]

    def recode_relation(self, item_relation: SetArray) -> SetArray:
        """Convert `item_relation`, a set of items for each item, to a set of same-group codes per code."""
        related = sets.take_sets(item_relation, self.item_indices)
        codes = self.lookup_codes(np.repeat(self.group_indices, sets.get_lengths(related)), related.items)
        return sets.recode_items(SetArray(related.offsets, np.arange(len(codes), dtype=np.int32)), codes)


def decode_indices(indices: CodeArray, dictionary: pa.Array) -> pa.Array:
    """Return `dictionary` at `indices`. Strings stay dictionary-encoded, which Parquet writes fastest."""
    if (pa.types.is_string(dictionary.type) or pa.types.is_binary(dictionary.type)) and (
        not dictionary.null_count
    ):
        return pa.DictionaryArray.from_arrays(pa.array(indices), dictionary, safe=False)
    return dictionary.take(pa.array(indices))


def decode_sets(index_sets: SetArray, dictionary: pa.Array) -> pa.Array:
    """Return `index_sets` as a list array of the values of `dictionary`."""
    offsets = pa.array(index_sets.offsets.astype(np.int32))
    return pa.ListArray.from_arrays(offsets, decode_indices(index_sets.items, dictionary))
