"""The option `across_level`: rules whose sides share no category of one hierarchy column."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa

from armining.errors import OptionError
from armining.kernels.encoding.item_expansion import expand_items
from armining.kernels.rules.rule_generation import RuleArray, decode_rule_sides
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray
from armining.transactions.hierarchy_levels import find_categories
from armining.transactions.item_hierarchy import compute_set_indices

if TYPE_CHECKING:
    from armining.transactions.item_encoding import ItemEncoding


class ItemCategories(NamedTuple):
    """The values of some items, or codes, in the column `across_level`."""

    categories: SetArray  # per item
    category_count: int

    @classmethod
    def from_level(cls, level: str, encoding: ItemEncoding, items: pa.Array, item_indices: CodeArray) -> Self:
        """Return the categories of `items[item_indices]` in the hierarchy column `level`."""
        if encoding.hierarchy is None or encoding.levels is None:
            raise OptionError(
                f"across_level={level!r}, but this model does not record the columns of a hierarchy. "
                "Mine again with it."
            )
        names, categories = find_categories(
            encoding.hierarchy, encoding.levels.resolve_across_level(level), items
        )
        return cls(sets.take_sets(categories, item_indices), len(names))

    @property
    def categorized_mask(self) -> BoolMask:
        return sets.get_lengths(self.categories) > 0

    def find_required_items(self, counts: Int64Array) -> BoolMask | None:
        """Return the items outside the category that has most of `counts`, or None if none has over half.

        Every kept rule has such an item. With a smaller category, counting the pruned subsets costs more
        than the search saves.
        """
        items, categories = compute_set_indices(self.categories), self.categories.items
        category_counts = np.bincount(categories, counts[items], minlength=1)
        if 2 * category_counts.max() <= counts.sum():
            return None
        is_required = np.ones(len(counts), bool)
        is_required[items[categories == category_counts.argmax()]] = False
        return is_required

    def match_rules(self, rules: RuleArray) -> BoolMask:
        """Return which of `rules` have no category on both sides."""
        itemsets, code_count = rules.itemsets.sets, sets.get_set_count(self.categories)
        sides = decode_rule_sides(rules, np.arange(code_count, dtype=np.int32), itemsets, code_count)
        antecedent_counts, consequent_counts, itemset_counts = (
            sets.get_lengths(expand_items(item_sets, *self)) for item_sets in (*sides, itemsets)
        )
        is_disjoint: BoolMask = antecedent_counts + consequent_counts == itemset_counts[rules.itemset_indices]
        return is_disjoint
