"""Enforcement of `max_itemsets`, with suggestions that are specific to the run."""

import numpy as np

from armining.errors import BudgetError
from armining.kernels.search.result_bounds import compute_safe_max_length
from armining.options.declarations import Options
from armining.pipeline.itemset_search import SearchResult


def enforce_itemset_budget(search_result: SearchResult, options: Options) -> None:
    """Raise `BudgetError` if there are over `max_itemsets` itemsets, unless such groups are skipped."""
    itemset_counts, vocabulary = search_result.mined.itemset_counts, search_result.search.vocabulary
    has_exceeded_group = search_result.over_budget_mask.any()
    if options.skips_groups or not (has_exceeded_group or itemset_counts.sum() > options.max_itemsets):
        return
    group = int((search_result.over_budget_mask if has_exceeded_group else itemset_counts).argmax())
    min_count = int(search_result.search.min_counts[group])
    threshold = f"at a count of {min_count:,} in {int(vocabulary.basket_counts[group]):,} baskets"
    if options.min_value is not None:
        threshold = f"at min_value={options.min_value:,.15g} and {threshold.removeprefix('at ')}"
    if not options.group_col:
        subject = f"There are, {threshold},"
    elif has_exceeded_group:
        subject = f"The group {options.group_col}={vocabulary.groups[group].as_py()!r} has, {threshold},"
    else:
        subject = "Together the groups have"
    length = search_result.output.exceeded_groups.get(group, 0)
    reason = f" Some {length} items are frequent together, and so is every subset of them." if length else ""
    if length and options.min_value is not None:
        reason = f" Too many subsets of one itemset of {length} items reach min_value."
    suggestions = _list_suggestions(options, min_count, int(np.diff(vocabulary.group_offsets)[group]))
    raise BudgetError(
        f"{subject} more than max_itemsets={options.max_itemsets:,} itemsets.{reason} "
        f"Suggestions: {'; '.join(suggestions)}; or raise max_itemsets."
    )


def _list_suggestions(options: Options, min_count: int, frequent_item_count: int) -> list[str]:
    if options.top_k:
        suggestions = [f"lower top_k, relax the rule filters, or set min_count above {min_count:,}"]
    else:
        suggestions = [f"raise min_count above {min_count:,} (or min_support)"]
    max_length = compute_safe_max_length(frequent_item_count, options.max_itemsets)
    if max_length < (options.max_length or max_length + 1):
        suggestions.append(f"set max_length={max_length}")
    if options.min_value is not None:
        suggestions = ["raise min_value", "drop very large baskets, with max_basket_size", *suggestions]
    elif options.itemsets == "all":
        suggestions.append("keep only the closed sets, with itemsets='closed' and rules=False")
    if options.group_col:
        suggestions.append("skip such groups, with min_group_baskets or on_group_budget='skip'")
    return suggestions
