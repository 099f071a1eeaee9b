"""The tables `rules`, `itemsets` and `counts`: their cached form, and its decoding to Arrow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining import measures
from armining.errors import OptionError
from armining.execution.dataset import CachedDataset
from armining.execution.serialization import narrow_integers
from armining.execution.tables import CachedTable
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.kernels.encoding.bitmask_recoding import recode_many_sets
from armining.kernels.rules.rule_generation import RuleArray, decode_rule_sides
from armining.kernels.structures.sets import BoolMask, CodeArray, Float64Array, Itemsets, SetArray
from armining.measures.contingency import ContingencyTables
from armining.rules.rule_filters import build_contingency_tables
from armining.rules.statistic_columns import StatisticColumns, compute_itemset_columns, compute_rule_columns
from armining.transactions.vocabulary import Vocabulary, decode_indices, decode_sets
lazy from armining.transactions.item_values import recode_values

COUNT_COLUMNS = ("support_count", "antecedent_count", "consequent_count")

type _DecodedRows = tuple[CodeArray, list[pa.Array]]  # each row's group index, and the other columns


class PackedRules(NamedTuple):
    """A compact `RuleArray`: only the itemsets that have rules, and integers in their narrowest type."""

    statistics: ItemsetStatistics
    rule_counts: NDArray[np.integer]  # per itemset
    consequents: SetArray  # positions in the itemset
    antecedent_counts: NDArray[np.integer]
    consequent_counts: NDArray[np.integer]
    max_subrule_confidences: Float64Array | None  # for the measure `improvement`


class UnreportedItemsets(NamedTuple):
    """Mined itemsets that have no reported rule."""

    itemsets: Itemsets


def pack_rules(
    rules: RuleArray, statistics: ItemsetStatistics, max_subrule_confidences: Float64Array | None
) -> PackedRules:
    """Return the cached form of `rules`, which are ordered by itemset. `statistics` has their itemsets."""
    starts = np.flatnonzero(np.diff(rules.itemset_indices, prepend=-1) != 0)
    return PackedRules(
        statistics.take_rows(rules.itemset_indices[starts]),
        narrow_integers(np.diff(starts, append=len(rules.itemset_indices))),
        rules.consequent_positions,
        narrow_integers(rules.antecedent_counts),
        narrow_integers(rules.consequent_counts),
        max_subrule_confidences,
    )


def unpack_rules(packed: PackedRules) -> RuleArray:
    """Reverse `pack_rules`."""
    itemset_indices = np.repeat(np.arange(len(packed.rule_counts)), packed.rule_counts)
    counts = packed.antecedent_counts.astype(np.int64), packed.consequent_counts.astype(np.int64)
    return RuleArray(packed.statistics.itemsets, itemset_indices, packed.consequents, *counts)


def validate_group_col(group_col: str | None, measure_names: Sequence[str] | None) -> None:
    """Raise `OptionError` if `group_col` is also the name of an output column, given `measure_names`."""
    reserved_names = {
        *("antecedent", "consequent", "antecedent_labels", "consequent_labels"),
        *("items", "item_labels", "mined"),
        *COUNT_COLUMNS,
        *measures.resolve_measure_names(measure_names),
    }
    if group_col is not None and group_col.casefold() in reserved_names:
        raise OptionError(f"group_col={group_col!r} is also a column of the output: rename it in the input.")


@dataclass(frozen=True)
class ResultTableBuilder:
    """Builds the `CachedTable`s that decode cached records."""

    vocabulary: Vocabulary
    measure_names: list[str]
    skipped_mask: BoolMask  # the groups whose rows are omitted
    statistic_columns: StatisticColumns

    def build_rule_table(self, records: CachedDataset[PackedRules]) -> CachedTable:
        columns = {
            **dict.fromkeys(("antecedent", "consequent"), pa.list_(self.vocabulary.items.type)),
            **dict.fromkeys(COUNT_COLUMNS, pa.int64()),
            **dict.fromkeys(self.measure_names, pa.float64()),
            **self.statistic_columns.rule_types,
        }
        return self._build_table(
            records, self._decode_rules, columns, ["antecedent_labels", "consequent_labels"]
        )

    def build_itemset_table(self, records: CachedDataset[Itemsets | ItemsetStatistics]) -> CachedTable:
        columns = self._itemset_columns | {"support": pa.float64()} | self.statistic_columns.itemset_types
        return self._build_table(records, self._decode_itemsets, columns, ["item_labels"])

    def build_count_table(
        self, records: CachedDataset[UnreportedItemsets] | CachedDataset[UnreportedItemsets | Itemsets]
    ) -> CachedTable:
        columns = self._itemset_columns | {"mined": pa.bool_()}
        return self._build_table(records, self._decode_counts, columns, [])

    def build_statistics_table(self, records: CachedDataset[ItemsetStatistics]) -> CachedTable:
        """Return the exact statistics: `item_millionths`, aligned with `items`, and `customer_count`."""
        has_values, has_customers = self.statistic_columns
        columns = {
            **self._itemset_columns,
            **({"item_millionths": pa.list_(pa.int64())} if has_values else {}),
            **({"customer_count": pa.int64()} if has_customers else {}),
        }
        return self._build_table(records, self._decode_statistics, columns, [])

    @property
    def _itemset_columns(self) -> dict[str, pa.DataType]:
        return {"items": pa.list_(self.vocabulary.items.type), "support_count": pa.int64()}

    def _build_table(
        self,
        records: CachedDataset[Any],
        decode_rows: Callable[[Any], _DecodedRows],
        columns: dict[str, pa.DataType],
        label_columns: list[str],
    ) -> CachedTable:
        """Return a table of the group column if any, `columns`, and `label_columns` if there are labels."""
        groups, group_col, labels = self.vocabulary.groups, self.vocabulary.group_col, self.vocabulary.labels
        group_fields = {} if group_col is None else {group_col: groups.type}
        label_fields = {} if labels is None else dict.fromkeys(label_columns, pa.list_(labels.type))
        schema, skipped_mask = pa.schema(group_fields | columns | label_fields), self.skipped_mask

        def decode_record(record: object) -> Iterator[pa.RecordBatch]:
            group_indices, arrays = decode_rows(record)
            group_arrays = [] if group_col is None else [decode_indices(group_indices, groups)]
            batch = pa.RecordBatch.from_arrays([*group_arrays, *arrays], schema.names)
            if skipped_mask.any():
                batch = batch.filter(pa.array(~skipped_mask[group_indices]))
            if batch.num_rows:
                yield batch

        return CachedTable(records, decode_record, schema)

    def _decode_rules(self, packed: PackedRules) -> _DecodedRows:
        vocabulary, rules = self.vocabulary, unpack_rules(packed)
        sorted_itemsets = recode_many_sets(rules.itemsets.sets, vocabulary.item_indices)
        sides = decode_rule_sides(rules, vocabulary.item_indices, sorted_itemsets, len(vocabulary.items))
        group_indices = np.repeat(vocabulary.get_itemset_groups(rules.itemsets.sets), packed.rule_counts)
        tables = build_contingency_tables(rules, group_indices, vocabulary.basket_counts)
        tables.max_subrule_confidences = packed.max_subrule_confidences
        counts = (
            rules.itemsets.counts[rules.itemset_indices],
            rules.antecedent_counts,
            rules.consequent_counts,
        )
        measure_columns = _compute_measure_columns(self.measure_names, tables)
        lifts = measure_columns[self.measure_names.index("lift")]
        statistics = compute_rule_columns(packed.statistics, rules.itemset_indices, packed.consequents, lifts)
        return group_indices, [
            *(decode_sets(side, vocabulary.items) for side in sides),
            *map(pa.array, (*counts, *measure_columns, *statistics)),
            *(decode_sets(side, vocabulary.labels) for side in sides if vocabulary.labels is not None),
        ]

    def _decode_itemsets(self, record: Itemsets | ItemsetStatistics) -> _DecodedRows:
        statistics = ItemsetStatistics.from_record(record)
        itemsets = statistics.itemsets
        group_indices = self.vocabulary.get_itemset_groups(itemsets.sets)
        items, *labels = self.vocabulary.decode_itemsets(itemsets.sets)
        supports = itemsets.counts / self.vocabulary.basket_counts[group_indices]
        columns = map(pa.array, (itemsets.counts, supports, *compute_itemset_columns(statistics)))
        return group_indices, [items, *columns, *labels]

    def _decode_statistics(self, statistics: ItemsetStatistics) -> _DecodedRows:
        itemsets, item_values, customer_counts = statistics
        group_indices, (items, counts, *_) = self._decode_itemsets(itemsets)
        columns = [items, counts]
        if item_values is not None:
            sorted_values = recode_values(itemsets.sets, item_values, self.vocabulary.item_indices)[1]
            columns.append(pa.ListArray.from_arrays(items.offsets, sorted_values))
        return group_indices, columns if customer_counts is None else [*columns, pa.array(customer_counts)]

    def _decode_counts(self, record: Itemsets | UnreportedItemsets) -> _DecodedRows:
        itemsets = record.itemsets if isinstance(record, UnreportedItemsets) else record
        group_indices, (items, counts, *_) = self._decode_itemsets(itemsets)
        is_mined = pa.repeat(isinstance(record, UnreportedItemsets), len(group_indices))
        return group_indices, [items, counts, is_mined]


def _compute_measure_columns(names: list[str], tables: ContingencyTables) -> list[Float64Array]:
    """Return the measures `names` of `tables`. With non-standard measures, equal tables are computed once."""
    if len(names) == len(measures.STANDARD_MEASURES):
        return list(measures.compute_measures(names, tables).values())
    distinct_tables, inverse = tables.deduplicate_tables()
    per_table = measures.compute_measures([name for name in names if name != "improvement"], distinct_tables)
    per_rule = measures.compute_measures([name for name in names if name not in per_table], tables)
    return [per_table[name].take(inverse) if name in per_table else per_rule[name] for name in names]
