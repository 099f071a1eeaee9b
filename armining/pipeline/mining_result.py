"""The result of a mining run, cached on an engine or saved as tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa

from armining.execution.tables import DriverTable, ResultTable
from armining.kernels.structures.sets import Int64Array
from armining.options.declarations import Options
from armining.persistence.saved_tables import SavedTables
from armining.transactions import arrays
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.numpy_conversion import convert_to_arrow, convert_to_numpy
from armining.transactions.vocabulary import Vocabulary
lazy from armining.itemsets.mined_itemsets import MinedItemsets, cache_saved_itemsets, cache_saved_statistics
lazy from armining.itemsets.search_spec import aggregate_group_statistics
lazy from armining.pipeline.itemset_search import has_all_subsets
lazy from armining.rules.scoring import ScoredRules

# Aliases are evaluated lazily, unlike dataclass fields, so `load` does not import the search and the scoring.
type _MinedItemsets = MinedItemsets
type _ScoredRules = ScoredRules

STATUS_MINED, STATUS_TOO_SMALL, STATUS_OVER_BUDGET = GROUP_STATUSES = ("mined", "too_small", "over_budget")
_GROUP_COLUMNS = ("baskets", "min_count", "status", "itemsets", "rules", "longest_itemset")
_DISTRIBUTED_TABLES = ("itemsets", "rules", "counts")
_STATISTICS_TABLE = "itemset_statistics"


class MiningResult(Protocol):
    """Everything that a model needs to present, rescore and apply its rules."""

    @property
    def encoding(self) -> ItemEncoding: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def group_min_counts(self) -> Int64Array:
        """The minimum count at which each group was searched."""

    @property
    def group_statuses(self) -> np.ndarray:
        """One of `GROUP_STATUSES` for each group, after the itemset search."""

    @property
    def mined(self) -> MinedItemsets: ...

    @property
    def table_names(self) -> list[str]:
        """The tables of the saved format that this result has."""

    def get_table(self, name: str) -> ResultTable:
        """Return the table `name`, one of `table_names`."""


@dataclass(frozen=True)
class CachedResult:
    """A `MiningResult` that is cached on an engine."""

    encoding: ItemEncoding
    group_min_counts: Int64Array
    group_statuses: np.ndarray
    mined: _MinedItemsets
    scored: _ScoredRules

    @property
    def vocabulary(self) -> Vocabulary:
        return self.mined.vocabulary

    @property
    def final_statuses(self) -> np.ndarray:
        """`group_statuses`, including the groups that exceeded the rule budget."""
        return np.where(self.scored.skipped_mask, STATUS_OVER_BUDGET, self.group_statuses)

    @property
    def table_names(self) -> list[str]:
        has_hierarchy = self.encoding.to_saved()[1] is not None
        return _list_table_names(has_hierarchy, self.scored.itemset_statistics is not None)

    def get_table(self, name: str) -> ResultTable:
        if name in (*_DISTRIBUTED_TABLES, _STATISTICS_TABLE):
            table: ResultTable = getattr(self.scored, name)
            return table
        builders: dict[str, Callable[[], pa.Table]] = {
            "items": self._build_item_table,
            "groups": self._build_group_table,
            "hierarchy": lambda: self.encoding.to_saved()[1],
        }
        return DriverTable(self.mined.itemsets.engine, builders[name]())

    def _build_item_table(self) -> pa.Table:
        vocabulary = self.vocabulary
        columns = {
            "code": np.arange(len(vocabulary), dtype=np.int32),
            "group": vocabulary.group_indices,
            "item": vocabulary.items.take(vocabulary.item_indices),
            "count": vocabulary.counts,
            "min_count": vocabulary.min_counts,
            "searched": self.mined.searched_mask,
            "root": self.mined.root_mask,
        }
        if vocabulary.labels is not None:
            columns["label"] = vocabulary.labels.take(vocabulary.item_indices)
        if self.encoding.item_supports is not None:
            columns["item_support"] = pa.array(self.encoding.item_supports, from_pandas=True)
        return pa.table(columns)

    def _build_group_table(self) -> pa.Table:
        vocabulary = self.vocabulary
        columns = [
            vocabulary.basket_counts,
            self.group_min_counts,
            pa.array(self.final_statuses, pa.string()),
            self.scored.itemset_counts,
            self.scored.rule_counts,
            self.mined.max_lengths,
        ]
        table = pa.table(
            columns, names=[_resolve_column_name(name, vocabulary.group_col) for name in _GROUP_COLUMNS]
        )
        return table.add_column(0, vocabulary.group_col, vocabulary.groups) if vocabulary.group_col else table


@dataclass(frozen=True)
class SavedResult:
    """A `MiningResult` in storage. Each table is read on first use."""

    saved_tables: SavedTables
    options: Options

    @cached_property
    def encoding(self) -> ItemEncoding:
        hierarchy = self.saved_tables.read_table("hierarchy") if "hierarchy" in self.table_names else None
        items = self._item_table
        encoding = ItemEncoding.from_saved(self.saved_tables.manifest.encoding, hierarchy, items["item"].type)
        if "item_support" not in items.column_names:
            return encoding
        return replace(encoding, item_supports=items["item_support"].to_numpy())

    @cached_property
    def vocabulary(self) -> Vocabulary:
        group_col = self.options.group_col
        groups = arrays.combine_chunks(self._group_table[group_col]) if group_col else pa.nulls(1)
        basket_counts = convert_to_numpy(self._get_group_column("baskets"))
        return Vocabulary.from_table(self._item_table, groups, basket_counts, group_col)

    @cached_property
    def group_min_counts(self) -> Int64Array:
        return np.asarray(convert_to_numpy(self._get_group_column("min_count")), np.int64)

    @cached_property
    def group_statuses(self) -> np.ndarray:
        return np.array(self._get_group_column("status").to_numpy())

    @cached_property
    def mined(self) -> MinedItemsets:
        vocabulary = self.vocabulary
        itemsets, auxiliary_counts = cache_saved_itemsets(
            vocabulary, self.get_table("itemsets").read_batches(), self.get_table("counts").read_batches()
        )
        searched_mask = self._item_table["searched"].to_numpy().copy()
        root_mask = self._item_table["root"].to_numpy().copy()
        statistics = None
        if _STATISTICS_TABLE in self.table_names:
            statistics = cache_saved_statistics(vocabulary, self.get_table(_STATISTICS_TABLE).read_batches())
        return MinedItemsets(
            vocabulary,
            itemsets,
            aggregate_group_statistics(itemsets, len(vocabulary.groups))[0],
            convert_to_numpy(self._get_group_column("longest_itemset")),
            has_all_subsets(self.options, root_mask),
            searched_mask,
            root_mask,
            auxiliary_counts,
            None,
            statistics,
        )

    @property
    def table_names(self) -> list[str]:
        has_hierarchy = "links" in self.saved_tables.manifest.encoding  # merged intervals also form one
        return _list_table_names(has_hierarchy, bool(self.options.value_expr or self.options.customer_col))

    def get_table(self, name: str) -> ResultTable:
        return self.saved_tables.get_table(name)

    @cached_property
    def _item_table(self) -> pa.Table:
        return self.saved_tables.read_table("items").sort_by("code")

    @cached_property
    def _group_table(self) -> pa.Table:
        table = self.saved_tables.read_table("groups")
        if not self.options.group_col:
            return table
        groups = arrays.combine_chunks(table[self.options.group_col])
        return table.take(convert_to_arrow(arrays.find_indices(arrays.sort_ascending(groups), groups)))

    def _get_group_column(self, name: str) -> pa.ChunkedArray:
        return self._group_table[_resolve_column_name(name, self.options.group_col)]


def _list_table_names(has_hierarchy: bool, has_statistics: bool) -> list[str]:
    optional_names = {"hierarchy": has_hierarchy, _STATISTICS_TABLE: has_statistics}
    return [*_DISTRIBUTED_TABLES, "items", "groups", *filter(optional_names.get, optional_names)]


def _resolve_column_name(name: str, group_col: str | None) -> str:
    """Return the name of a column of the groups table, with a prefix if it collides with `group_col`."""
    return f"group_{name}" if name == (group_col or "").lower() else name
