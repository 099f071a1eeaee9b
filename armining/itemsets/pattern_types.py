"""`PatternType`: all that the passes of SON need to know about what they mine, and its itemset case."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, Itemsets, SetArray
from armining.kernels.structures.weighted_baskets import Baskets, attach_weights, get_rows, get_weights
from armining.transactions.blocks import TransactionBlock
from armining.transactions.vocabulary import Vocabulary
lazy from armining.kernels.counting import pair_counting
lazy from armining.kernels.miners import dispatch


class LocalSearch(NamedTuple):
    """One search of one group in one partition. Its codes start at 0, which is `code_offset` globally."""

    code_offset: int
    constraints: Constraints
    algorithm: str
    itemset_type: str
    shard: SearchShard
    budget: int


class PatternType(Protocol):
    """A pattern is a set of integers that starts with a code, its root. Its support is a sum over rows."""

    @property
    def has_levelwise_search(self) -> bool:
        """Whether a pattern's subsets are patterns, so that the negative border can replace pass 1."""

    def recode_block(
        self, vocabulary: Vocabulary, block: TransactionBlock, code_mask: BoolMask
    ) -> tuple[SetArray, CodeArray]:
        """Return a row for each basket of `block`, with only the codes in `code_mask`, and its group."""

    def get_row_codes(self, rows: SetArray) -> SetArray:
        """Return the codes in each of the recoded `rows`, in any order."""

    def get_pattern_codes(self, patterns: SetArray) -> CodeArray:
        """Return the code of each element of `patterns`."""

    def mine_rows(self, rows: Baskets, search: LocalSearch) -> Iterator[Itemsets]:
        """Yield the frequent patterns of `rows` in local codes, or raise `ItemsetLimitExceeded`."""

    def count_supports(self, rows: Baskets, patterns: SetArray) -> Int64Array:
        """Return the support count of each of `patterns` in `rows`."""


class ItemsetPatterns(PatternType):
    """Itemsets, in rows that are baskets."""

    has_levelwise_search = True

    def recode_block(
        self, vocabulary: Vocabulary, block: TransactionBlock, code_mask: BoolMask
    ) -> tuple[SetArray, CodeArray]:
        return vocabulary.recode_block(block, code_mask)

    def get_row_codes(self, rows: SetArray) -> SetArray:
        return rows

    def get_pattern_codes(self, patterns: SetArray) -> CodeArray:
        return patterns.items

    def mine_rows(self, rows: Baskets, search: LocalSearch) -> Iterator[Itemsets]:
        return dispatch.mine_itemsets(
            attach_weights(add_code_offset(get_rows(rows), -search.code_offset), get_weights(rows)),
            search.constraints,
            algorithm=search.algorithm,
            itemset_type=search.itemset_type,
            shard=search.shard,
            budget=search.budget,
        )

    def count_supports(self, rows: Baskets, patterns: SetArray) -> Int64Array:
        return pair_counting.count_supports(rows, patterns)


ITEMSET_PATTERNS = ItemsetPatterns()


def add_code_offset(itemsets: SetArray, offset: int) -> SetArray:
    """Return `itemsets` with `offset` added to each code."""
    return SetArray(itemsets.offsets, itemsets.items + np.int32(offset)) if offset else itemsets
