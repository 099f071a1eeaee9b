"""The columns of a hierarchy table: which are mined, and each item's categories in one of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import OptionError, format_suggestion
from armining.kernels.encoding.item_expansion import expand_items
from armining.kernels.encoding.reachability import find_reachable
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, SetArray
from armining.transactions import arrays
from armining.transactions.item_hierarchy import ItemHierarchy, build_adjacency_sets, compute_set_indices


class HierarchyLevels(NamedTuple):
    """The column names of the option `hierarchy`. The categories of a column are the items `column=value`."""

    item_column: str
    category_columns: list[str]
    omitted_columns: list[str]  # those that `hierarchy_levels` does not list

    @classmethod
    def from_columns(cls, column_names: Sequence[str], hierarchy_levels: Sequence[str] | None) -> Self:
        """Raise OptionError if one of `hierarchy_levels` is not among `column_names`."""
        mined_columns = [
            _resolve_column("hierarchy_levels", name, column_names)
            for name in hierarchy_levels or column_names
        ]
        item_column, *category_columns = column_names
        return cls(
            item_column, category_columns, [name for name in column_names if name not in mined_columns]
        )

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self | None:
        """Return the levels in a manifest's `encoding`, or None if it records none."""
        return cls(*(saved["levels"][name] for name in cls._fields)) if "levels" in saved else None

    def is_item_column(self, name: str) -> bool:
        return name.casefold() == self.item_column.casefold() and name not in self.category_columns

    def resolve_across_level(self, name: str) -> str:
        """Return the category column that the option `across_level` names, or raise OptionError."""
        if self.is_item_column(name):
            raise OptionError(
                f"across_level={name!r} is the column of the items themselves, which the sides of a rule "
                f"never share. Give one of {self.category_columns}."
            )
        return _resolve_column("across_level", name, self.category_columns)

    def match_categories(self, items: pa.Array) -> BoolMask:
        """Return which `items` are categories."""
        return match_column_items(items, self.category_columns)

    def match_omitted_categories(self, items: pa.Array) -> BoolMask:
        """Return which `items` are categories of `omitted_columns`."""
        return match_column_items(items, [name for name in self.omitted_columns if name != self.item_column])

    def find_mined_parents(self, hierarchy: ItemHierarchy) -> SetArray:
        """Return `hierarchy.parents`, extended through the categories that are not mined."""
        is_omitted, parents = self.match_omitted_categories(hierarchy.nodes), hierarchy.parents
        if not is_omitted.any():
            return parents
        children, node_count = compute_set_indices(parents), len(hierarchy.nodes)
        is_skipped = is_omitted[children]
        skipped_links = build_adjacency_sets(children[is_skipped], parents.items[is_skipped], node_count)
        return expand_items(parents, find_reachable(skipped_links), node_count)


def match_column_items(items: pa.Array, columns: Sequence[str]) -> BoolMask:
    """Return which of the strings `items` have the form `column=value` for one of `columns`."""
    is_match = np.zeros(len(items), bool)
    for column in columns:
        is_match |= pc.starts_with(items, f"{column}=").to_numpy(zero_copy_only=False)
    return is_match


def find_categories(hierarchy: ItemHierarchy, column: str, items: pa.Array) -> tuple[pa.Array, SetArray]:
    """Return the values of `column` in ascending order, and the indices of those of each of `items`.

    A category has the values of all of its rows, and one of `column` has its own value.
    """
    nodes = hierarchy.nodes
    categories = arrays.sort_ascending(nodes.filter(match_column_items(nodes, [column])))
    node_categories = sets.recode_items(hierarchy.possible_lineages, arrays.find_indices(nodes, categories))
    rows = arrays.find_indices(items, nodes)
    padded = sets.concatenate_sets([sets.create_empty_sets(1), node_categories])  # for items that are no node
    return pc.utf8_slice_codeunits(categories, len(column) + 1), sets.take_sets(padded, rows + 1)


def _resolve_column(option_name: str, name: str, column_names: Sequence[str]) -> str:
    """Return the one of `column_names` that equals `name`, ignoring letter case if necessary."""
    matches = [column for column in column_names if column.casefold() == name.casefold()]
    if not matches:
        raise OptionError(
            f"{option_name}: {name!r} is not a hierarchy level.{format_suggestion(name, column_names)} "
            f"Give one of {list(column_names)}."
        )
    return name if name in matches else matches[0]
