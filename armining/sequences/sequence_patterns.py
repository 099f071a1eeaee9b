"""`SequencePatterns`: the pattern type with which the passes of SON mine sequences."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armining import limits
from armining.itemsets.pattern_types import LocalSearch, PatternType
from armining.kernels.sequences import packing, prefixspan
from armining.kernels.sequences.search_tree import SearchLimits
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, Itemsets, SetArray
from armining.kernels.structures.weighted_baskets import Baskets, get_rows
from armining.options.sequence_options import SequenceOptions
from armining.sequences.time_axis import TimeAxis
from armining.transactions.blocks import TransactionBlock
from armining.transactions.vocabulary import Vocabulary
lazy from armining.kernels.sequences import matching

_MAX_TOKEN = 2**31 - 1


@dataclass(frozen=True)
class SequencePatterns(PatternType):
    """Sequential patterns as sets of tokens, in rows that are packed sequences."""

    code_count: int  # the stride of tokens
    time_axis: TimeAxis
    bounds: packing.TimeArray | None  # from `TimeAxis.compute_bounds`
    has_max_gap: bool
    max_length: int | None
    max_events: int | None

    has_levelwise_search = False

    @classmethod
    def from_options(
        cls, options: SequenceOptions, time_axis: TimeAxis, vocabulary: Vocabulary
    ) -> SequencePatterns:
        bounds, has_max_gap = time_axis.compute_bounds(options), options.max_gap is not None
        code_count = max(len(vocabulary), 1)
        return cls(code_count, time_axis, bounds, has_max_gap, options.max_length, options.max_events)

    def recode_block(
        self, vocabulary: Vocabulary, block: TransactionBlock, code_mask: BoolMask | None
    ) -> tuple[SetArray, CodeArray]:
        assert block.values is not None, "the block of a sequence input has times"
        rows, codes = vocabulary.map_block_codes(block, code_mask)
        times = self.time_axis.order_ticks(block.values)
        bounds = np.zeros(3, times.dtype) if self.bounds is None else self.bounds
        packed = packing.pack_sequences(rows, times, codes, bounds, self.bounds is not None)
        return packed, vocabulary.get_basket_groups(block)

    def unpack_rows(self, rows: Baskets, code_offset: int = 0) -> packing.SequenceDatabase:
        return packing.unpack_sequences(get_rows(rows), self.bounds is not None, code_offset)

    def get_row_codes(self, rows: SetArray) -> SetArray:
        database = self.unpack_rows(rows)
        offsets = np.append(database.roots[:, packing.POSITION], database.entry_count).astype(np.int64)
        return SetArray(offsets, database.entries[: database.entry_count, packing.ITEM].copy())

    def get_pattern_codes(self, patterns: SetArray) -> CodeArray:
        return patterns.items % np.int32(self.code_count)

    def mine_rows(self, rows: Baskets, search: LocalSearch) -> Iterator[Itemsets]:
        search_limits = SearchLimits(
            min_count=int(search.constraints.min_counts[0]),
            max_length=self.max_length or _MAX_TOKEN,
            max_events=self.max_events or _MAX_TOKEN,
            supported_length=min(self.max_length or limits.MAX_PATTERN_LENGTH, _MAX_TOKEN // self.code_count),
            has_max_gap=self.has_max_gap,
            budget=int(search.budget),
        )
        database = self.unpack_rows(rows, search.code_offset)
        root_mask = search.constraints.root_mask
        return prefixspan.mine_patterns(database, root_mask, search_limits, search.shard, self.code_count)

    def count_supports(self, rows: Baskets, patterns: SetArray) -> Int64Array:
        return matching.count_patterns(self.unpack_rows(rows), patterns, self.code_count)
