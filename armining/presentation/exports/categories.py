"""The hierarchy categories of the items of exported rules."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.presentation.item_formatting import RULE_SIDES, get_column_array, join_side_items
from armining.presentation.rule_sources import RuleSource
from armining.transactions.hierarchy_levels import HierarchyLevels, find_categories
from armining.transactions.item_hierarchy import ItemHierarchy

_CATEGORY_SEPARATOR = " | "  # between the categories of one item


class CategoryTexts(NamedTuple):
    """For each category column of a hierarchy, the values of each of `items` as one string."""

    items: pa.Array
    texts_by_column: dict[str, pa.Array]

    @classmethod
    def from_source(cls, source: RuleSource) -> Self:
        """Read the hierarchy of the model `source`, which must record its levels."""
        levels = HierarchyLevels.from_saved(source.manifest.encoding)
        assert levels is not None
        hierarchy = ItemHierarchy.from_links(source.read_table("hierarchy"))
        items, texts_by_column = pc.unique(get_column_array(source.read_table("items"), "item")), {}
        for column in levels.category_columns:
            names, (offsets, indices) = find_categories(hierarchy, column, items)
            lists = pa.ListArray.from_arrays(offsets.astype(np.int32), names.take(indices))
            texts_by_column[column] = pc.binary_join(lists, _CATEGORY_SEPARATOR)
        return cls(items, texts_by_column)

    def format_columns(self, rules: pa.Table) -> dict[str, pa.Array]:
        """Return the columns `side_level`: the categories of the side's items in order, or null if none."""
        columns = dict[str, pa.Array]()
        for side in RULE_SIDES:
            side_items = get_column_array(rules, side)
            indices = pc.index_in(side_items.flatten(), self.items)
            for column, item_texts in self.texts_by_column.items():
                texts, name = item_texts.take(indices), f"{side}_{column}"
                while name in rules.column_names or name in columns:
                    name += "_category"
                has_category = np.zeros(len(rules), bool)
                has_category[pc.list_parent_indices(side_items).filter(pc.not_equal(texts, ""))] = True
                columns[name] = pc.if_else(has_category, join_side_items(rules, side, texts), None)
        return columns
