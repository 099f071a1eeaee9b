"""The transformations between reading and counting. A model stores them, to encode new rows equally."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from armining.execution.tasks import TaskContext
from armining.kernels.encoding.item_expansion import expand_items
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Float64Array, SetArray
from armining.transactions import arrays
from armining.transactions.blocks import (
    TARGET_BLOCK_ITEM_COUNT,
    SourceBlock,
    TransactionBlock,
    TransactionSource,
    take_baskets,
)
from armining.transactions.casting import cast_or_null
from armining.transactions.column_items import ItemColumns
from armining.transactions.dataset import TransactionDataset
from armining.transactions.hierarchy_levels import HierarchyLevels, match_column_items
from armining.transactions.intervals import Intervals
from armining.transactions.item_hierarchy import (
    ItemHierarchy,
    build_adjacency_sets,
    compute_set_indices,
)
from armining.transactions.item_labels import LabelItems
from armining.transactions.table_layout import ColumnBlock, cast_to_string
lazy from armining.kernels.encoding.value_sums import sum_expanded_values


class EncodingStatistics(NamedTuple):
    """A task metric that describes the blocks that the task encoded."""

    fingerprint: int  # the sum over its column blocks
    is_exclusion_matched: BoolMask  # for each excluded item: whether it occurred


class _ItemMapping(NamedTuple):
    """The encoding of one block's dictionary."""

    items: pa.Array  # the encoded dictionary
    expansions: SetArray  # for each input item, the indices into `items` that replace it
    is_exclusion_matched: BoolMask


@dataclass(frozen=True)
class ItemEncoding:
    """Names a table's values, removes excluded items, and adds the ancestors of the others."""

    item_type: pa.DataType
    excluded_items: pa.Array
    columns: ItemColumns | None = None  # the item columns of a `table`, or `attribute_cols`
    hierarchy: ItemHierarchy | None = None  # the option `hierarchy`, and the merged intervals
    remarks: tuple[str, ...] = ()
    # For each code of the model: its value in `item_supports`, or NaN. None if the model records none.
    item_supports: Float64Array | None = None
    has_attributes: bool = False  # whether `columns` are `attribute_cols`
    levels: HierarchyLevels | None = None  # None without the option `hierarchy`, and in older models
    label_items: LabelItems = field(default_factory=dict)  # for the labels that options name

    @classmethod
    def create_identity(cls, item_type: pa.DataType) -> Self:
        """Return an encoding that only casts items to `item_type`."""
        return cls(item_type, pa.array([], item_type))

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], links: pa.Table | None, item_type: pa.DataType) -> Self:
        """Restore an encoding from `saved` and `links`, the results of `to_saved`."""
        columns = saved.get("columns")
        if columns is not None:
            columns = ItemColumns(
                {name: intervals and Intervals.from_saved(intervals) for name, intervals in columns.items()}
            )
        hierarchy = None if links is None else ItemHierarchy.from_links(links)
        excluded_items = arrays.convert_literals(saved.get("excluded", []), item_type)
        encoding = cls(item_type, excluded_items, columns, hierarchy, has_attributes="attributes" in saved)
        return replace(
            encoding, levels=HierarchyLevels.from_saved(saved), label_items=saved.get("labels", {})
        )

    def to_saved(self) -> tuple[dict[str, Any], pa.Table | None]:
        """Return the manifest's `encoding`, and the table of hierarchy links if there is one."""
        saved: dict[str, Any] = {"attributes": True} if self.has_attributes else {}
        if self.levels is not None:
            saved["levels"] = self.levels._asdict()
        if self.label_items:
            saved["labels"] = self.label_items
        if self.columns is not None:
            saved["columns"] = {
                name: intervals and intervals.to_saved() for name, intervals in self.columns.intervals.items()
            }
        if self.hierarchy is None:
            return saved, None  # excluded items are in no rule, so they matter only for their ancestors
        links = self.hierarchy.to_link_table()
        return saved | {"links": len(links), "excluded": self.excluded_items.to_pylist()}, links

    def encode_block(self, source_block: SourceBlock) -> TransactionBlock:
        """Return the baskets of `source_block`, row for row, with encoded items."""
        block = self.to_transaction_block(source_block)
        if self._is_identity(block.items.type):
            return block
        items, expansions, _ = self._map_items(block.items)
        return _expand_block(block, items, expansions)

    def encode_source(self, source: TransactionSource) -> TransactionSource:
        """Return `source` with its blocks lazily encoded."""
        if source.schema is None and self._is_identity(source.item_type):
            return source
        blocks = source.blocks.map_partitions(self.encode_blocks)
        return replace(source, blocks=blocks, item_type=self.item_type)

    def find_parents(self, items: pa.Array) -> SetArray:
        """Return, for each of `items`, the indices of the nearest mined ancestors that it implies."""
        if self.hierarchy is None:
            return sets.create_empty_sets(len(items))
        relation = self.levels.find_mined_parents(self.hierarchy) if self.levels else self.hierarchy.parents
        children, parents = self.hierarchy.project_relation(relation, items)
        return build_adjacency_sets(children, parents, len(items))

    def find_conflicts(self, items: pa.Array) -> SetArray:
        """Return, for each of `items`, the indices of those that may share its basket but not its itemset."""
        if self.hierarchy is None:
            return sets.create_empty_sets(len(items))
        descendants, ancestors = self.hierarchy.project_relation(self.hierarchy.possible_lineages, items)
        first, second = [descendants], [ancestors]
        is_ancestor = arrays.find_indices(items, self.hierarchy.ancestors) >= 0
        for column, intervals in self.columns.intervals.items() if self.columns else ():
            if intervals and intervals.edges:
                members = np.flatnonzero(self.match_template_entry(f"{column}=*", items)).astype(np.int32)
                merged, others = np.meshgrid(members[is_ancestor[members]], members)
                first.append(merged[merged != others])
                second.append(others[merged != others])
        return build_adjacency_sets(
            np.concatenate(first + second), np.concatenate(second + first), len(items)
        )

    def match_template_entry(self, entry: Any, items: pa.Array) -> BoolMask:
        """Return which `items` equal the template's `entry`, descend from it, or match its `column=*`."""
        entry = self._normalize_entry(entry)
        if isinstance(entry, str) and entry.endswith("=*") and pa.types.is_string(items.type):
            return self._match_column(entry[:-2], items)
        targets = self.resolve_entries([entry]).cast(items.type)
        if self.hierarchy is not None:
            nodes, lineages = self.hierarchy.nodes, self.hierarchy.possible_lineages
            is_target = np.isin(lineages.items, arrays.find_indices(targets, nodes))
            targets = pa.concat_arrays([targets, nodes.take(compute_set_indices(lineages)[is_target])])
        return arrays.find_indices(items, targets) >= 0

    def match_attribute_items(self, items: pa.Array) -> BoolMask:
        """Return which `items` are values or intervals of `attribute_cols`."""
        return match_column_items(
            items, list(self.columns.intervals) if self.columns and self.has_attributes else []
        )

    def match_mined_items(self, items: pa.Array) -> BoolMask:
        """Return which `items` are in `hierarchy_levels`, or are attributes."""
        assert self.levels is not None
        is_omitted = self.levels.match_omitted_categories(items)
        if self.levels.item_column in self.levels.omitted_columns:
            is_omitted |= self._match_leaf_items(items)
        return ~is_omitted

    def find_unmatched_entries(self, entries: list[Any], dataset: TransactionDataset) -> list[Any]:
        """Return those of the template `entries` that cover no item of `dataset`."""

        def match_entries(shard: pa.Table) -> list[bool]:
            items = arrays.factorize_values(shard["item"])[0]
            return [bool(self.match_template_entry(entry, items).any()) for entry in entries]

        shards = dataset.map_shards(match_entries)
        return [entry for index, entry in enumerate(entries) if not any(shard[index] for shard in shards)]

    def with_label_items(self, label_items: LabelItems) -> Self:
        """Return an encoding in which each key of `label_items` also names its items."""
        return replace(self, label_items=label_items | self.label_items)

    def with_excluded_items(self, entries: list[Any]) -> Self:
        """Return an encoding that also removes the items that `entries` name."""
        excluded_items = pa.concat_arrays([self.excluded_items, self.resolve_entries(entries)])
        return replace(self, excluded_items=arrays.factorize_values(excluded_items)[0])

    def parse_items(self, entries: list[Any]) -> pa.Array:
        """Convert the user's `entries` to the item type. An invalid entry becomes null."""
        return arrays.convert_literals([self._normalize_entry(entry) for entry in entries], self.item_type)

    def resolve_entries(self, entries: list[Any]) -> pa.Array:
        """Return the items that `entries` name. A key of `label_items` stands for all of its items."""
        return self.parse_items([*self.label_items.get(str(entry), [entry]) for entry in entries]).drop_null()

    def _match_column(self, column: str, items: pa.Array) -> BoolMask:
        """Return which `items` match `column=*`. The first column of a hierarchy has the items themselves."""
        is_input_column = self.columns is not None and column in self.columns.intervals
        if self.levels and self.levels.is_item_column(column) and not is_input_column:
            return self._match_leaf_items(items)
        return match_column_items(items, [column])

    def _match_leaf_items(self, items: pa.Array) -> BoolMask:
        assert self.levels is not None
        return ~(self.levels.match_categories(items) | self.match_attribute_items(items))

    def _normalize_entry(self, entry: Any) -> Any:
        """Restore the input's letter case in the column name of an `entry` of the form `column=value`."""
        if self.columns is None or not isinstance(entry, str):
            return entry
        column, separator, value = entry.partition("=")
        return (self.columns.resolve_column_name(column) or column) + separator + value

    def to_transaction_block(self, block: SourceBlock) -> TransactionBlock:
        """Return `block` with its columns as items, before exclusions and ancestors."""
        if isinstance(block, TransactionBlock):
            return block
        return (self.columns or ItemColumns(dict.fromkeys(block.columns))).to_transaction_block(block)

    def _is_identity(self, item_type: pa.DataType) -> bool:
        return item_type == self.item_type and self.hierarchy is None and not len(self.excluded_items)

    def _map_items(self, input_items: pa.Array) -> _ItemMapping:
        """Cast the dictionary `input_items`, remove excluded items, and add ancestors."""
        if self.hierarchy is None:
            items, codes = arrays.factorize_values(cast_or_null(input_items, self.item_type))
            return self._remove_excluded_items(items, sets.create_singletons(codes))
        items, codes = arrays.factorize_values(cast_to_string(input_items))
        own = self._remove_excluded_items(items, sets.create_singletons(codes))
        items, lineages = self.hierarchy.expand_items(own.items)
        mapping = self._remove_excluded_items(items, expand_items(own.expansions, lineages, len(items)))
        return mapping._replace(is_exclusion_matched=own.is_exclusion_matched | mapping.is_exclusion_matched)

    def _remove_excluded_items(self, items: pa.Array, expansions: SetArray) -> _ItemMapping:
        exclusion_indices = arrays.find_indices(items, self.excluded_items)
        is_kept = (exclusion_indices < 0) & items.is_valid().to_numpy(zero_copy_only=False)
        codes: CodeArray = np.where(is_kept, np.cumsum(is_kept) - 1, -1).astype(np.int32)
        is_matched = np.isin(np.arange(len(self.excluded_items)), exclusion_indices)
        return _ItemMapping(items.filter(is_kept), sets.recode_items(expansions, codes), is_matched)

    def encode_blocks(self, task: TaskContext, blocks: Iterator[SourceBlock]) -> Iterator[SourceBlock]:
        """Encode `blocks`, splitting those that ancestors would make too large."""
        fingerprint, is_exclusion_matched = 0, np.zeros(len(self.excluded_items), bool)
        for source_block in blocks:
            if isinstance(source_block, ColumnBlock):
                fingerprint += source_block.fingerprint
            block = self.to_transaction_block(source_block)
            if self._is_identity(block.items.type):
                yield block
                continue
            items, expansions, is_matched = self._map_items(block.items)
            is_exclusion_matched |= is_matched
            max_expansion = int(sets.get_lengths(expansions).max(initial=1))
            target_item_count = max(2 * TARGET_BLOCK_ITEM_COUNT // max_expansion, 1)
            for start, stop in sets.iter_row_ranges(block.baskets, target_item_count):
                yield _expand_block(take_baskets(block, slice(start, stop)), items, expansions)
        task.report_metric(EncodingStatistics(fingerprint, is_exclusion_matched))


def _expand_block(block: TransactionBlock, items: pa.Array, expansions: SetArray) -> TransactionBlock:
    """Replace each item of `block` by its `expansions`, indices into `items`, which sum its values."""
    baskets, values = expand_items(block.baskets, expansions, len(items)), block.values
    if values is not None:
        values = sum_expanded_values(block.baskets, values, expansions, baskets, len(items))
    return block._replace(items=items, baskets=baskets, values=values)
