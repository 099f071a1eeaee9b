"""Translation of the options into a `SearchSpec`, and one execution of that search."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from armining.itemsets import son, support_thresholds
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.search_spec import SearchOutput, SearchSpec, aggregate_group_statistics
from armining.itemsets.support_counting import count_cached_candidates
from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array
from armining.options.declarations import Options
from armining.pipeline.item_supports import validate_item_support_keys
from armining.rules import template_matching
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.item_labels import resolve_labels
from armining.transactions.side_tables import SideTables
from armining.transactions.vocabulary import Vocabulary
lazy from armining.itemsets.high_value_search import find_high_value_itemsets
lazy from armining.itemsets.statistics_counting import count_cached_statistics


@dataclass(frozen=True)
class SearchResult:
    """One search, and the itemsets that it found."""

    search: SearchSpec
    output: SearchOutput
    mined: MinedItemsets  # without the groups that are over budget
    over_budget_mask: BoolMask


@dataclass(frozen=True)
class MiningRequest:
    """The inputs of a run. `top_k` searches them several times, with different minimum counts."""

    dataset: TransactionDataset
    encoding: ItemEncoding
    options: Options
    side_tables: SideTables

    @cached_property
    def min_counts(self) -> Int64Array:
        """The minimum count that the options give each group."""
        return compute_group_min_counts(self.options, self.dataset.group_basket_counts[1])

    @property
    def too_small_mask(self) -> BoolMask:
        """True for each group with fewer than `min_group_baskets` baskets."""
        basket_counts = self.dataset.group_basket_counts[1]
        return (basket_counts < self.options.min_group_baskets) & bool(self.options.group_col)

    def run_search(self, min_counts: Int64Array, budget: int, stops_early: bool) -> SearchResult:
        """Find the itemsets that meet each group's entry of `min_counts`.

        A group with over `budget` itemsets ends the search if `stops_early`, and is otherwise dropped.
        """
        dataset, options = self.dataset, self.options
        with dataset.cached.engine.track_stage("choose items"):
            min_counts = np.where(self.too_small_mask, support_thresholds.UNREACHABLE_COUNT, min_counts)
            search = self._build_search_spec(min_counts, budget, stops_early)
        if options.min_value is None:
            output = son.find_itemsets(dataset, search, options.partitions, options.strategy)
        else:
            output = find_high_value_itemsets(dataset, search, options.min_value, options.partitions)
        itemset_counts, max_lengths = aggregate_group_statistics(output.itemsets, len(min_counts))
        over_budget_mask = itemset_counts > budget
        over_budget_mask[list(output.exceeded_groups)] = True
        mined = MinedItemsets(
            search.vocabulary,
            output.itemsets,
            itemset_counts,
            max_lengths,
            has_all_subsets(options, search.root_mask),
            search.searched_mask,
            search.root_mask,
            output.auxiliary_counts,
            partial(count_cached_candidates, dataset, search.vocabulary),
        )
        if over_budget_mask.any() and not stops_early:
            mined = mined.drop_groups(over_budget_mask)
        is_failed = stops_early and (over_budget_mask.any() or itemset_counts.sum() > budget)
        if not is_failed:
            mined = self._add_statistics(mined, output)
        return SearchResult(search, output, mined, over_budget_mask)

    def _add_statistics(self, mined: MinedItemsets, output: SearchOutput) -> MinedItemsets:
        """Return `mined`, from `output`, with the statistics of `value_expr` and `customer_col`."""
        source = self.dataset.source
        if source.value_expr is None and source.customer_col is None:
            return mined
        if (
            output.statistics is not None
            and source.customer_col is None
            and mined.itemsets is output.itemsets
        ):
            return replace(mined, statistics=output.statistics)
        with mined.itemsets.engine.track_stage("sum values and customers"):
            statistics = count_cached_statistics(self.dataset, mined.vocabulary, mined.itemsets)
        return replace(mined, statistics=statistics)

    def validate_item_supports(self) -> list[str]:
        """Raise `OptionError` for a misspelled key of `item_supports`, and return remarks on absent keys."""
        if self._item_supports is None:
            return []
        return validate_item_support_keys(
            self.dataset, self._item_supports[0], self.encoding.excluded_items, self.options, self.side_tables
        )

    def get_item_supports(self, vocabulary: Vocabulary) -> Float64Array | None:
        """Return each code's value in `item_supports`, or NaN; None if that option is not set."""
        if self._item_supports is None:
            return None
        items, supports = self._item_supports
        indices = arrays.find_indices(vocabulary.items, items)[vocabulary.item_indices]
        return np.append(supports, np.nan)[indices]

    @cached_property
    def _item_supports(self) -> support_thresholds.ItemSupports | None:
        if self.side_tables.item_supports is None:
            return None
        return support_thresholds.parse_item_supports(self.side_tables.item_supports, self.encoding.item_type)

    def _build_search_spec(self, min_counts: Int64Array, budget: int, stops_early: bool) -> SearchSpec:
        """Select the frequent items, and assign their integer codes."""
        options = self.options
        table = support_thresholds.select_frequent_items(
            self.dataset, min_counts, self._item_supports, options.support_ratio
        )
        items = arrays.sort_ascending(arrays.factorize_values(table["item"])[0])
        item_indices = arrays.find_indices(table["item"], items)
        counts = table["count"].to_numpy()
        item_masks = self._push_down_templates(items, np.bincount(item_indices, counts))
        root_mask, searched_mask = (mask[item_indices] for mask in item_masks)
        labels = resolve_labels(self.dataset, items, options, self.side_tables)
        if labels is not None:
            table = table.append_column("label", labels.take(item_indices))
        # An itemset's first item must have its lowest minimum count, and be a root if any of its items is.
        order = np.lexsort(
            [item_indices, counts, ~root_mask, table["min_count"].to_numpy(), table["group"].to_numpy()]
        )
        vocabulary = Vocabulary.from_table(
            table.take(order), *self.dataset.group_basket_counts, options.group_col
        )
        lacks_subsets = options.itemsets == "all" and not has_all_subsets(options, root_mask)
        return SearchSpec(
            vocabulary,
            min_counts,
            searched_mask[order],
            root_mask[order],
            vocabulary.recode_relation(self.encoding.find_conflicts(vocabulary.items)),
            options.max_length or len(vocabulary) + 1,
            options.itemsets,
            options.algorithm,
            budget,
            stops_early,
            needs_rootless_counts=options.rules and lacks_subsets,
            storage_ratio=self.dataset.storage_ratio,
        )

    def _push_down_templates(self, items: pa.Array, counts: np.ndarray) -> tuple[BoolMask, BoolMask]:
        """Return two masks of `items`: a kept rule has at least one of the first, and only the second."""
        options, all_items = self.options, np.ones(len(items), bool)
        if not (options.keep_templates or options.across_level) or is_template_pushdown_unsafe(options):
            return all_items, all_items
        required_mask, allowed_mask = template_matching.derive_item_constraints(
            options, self.encoding, items, counts.astype(np.int64)
        )
        return (
            all_items if required_mask is None or options.has_multiple_supports else required_mask,
            allowed_mask if options.itemsets == "all" else all_items,  # closedness depends on every item
        )


def compute_group_min_counts(options: Options, basket_counts: Int64Array) -> Int64Array:
    """Return the minimum count for groups with `basket_counts`. Under `top_k` it is a lower bound."""
    support_counts = support_thresholds.compute_min_count(options.effective_min_support, basket_counts)
    return np.maximum(support_counts, options.min_count or 1)


def has_all_subsets(options: Options, root_mask: BoolMask) -> bool:
    """Return whether the search reports every subset of each itemset that it reports."""
    has_one_threshold = not options.has_multiple_supports and options.min_value is None
    return options.itemsets == "all" and has_one_threshold and bool(root_mask.all())


def is_template_pushdown_unsafe(options: Options) -> bool:
    """Return whether a rule's significance depends on itemsets that the templates would leave unsearched."""
    if options.significance is None or options.correction == "none":
        return False
    return options.correction != "bonferroni" or options.max_length is None
