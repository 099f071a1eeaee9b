"""A brute-force reference implementation of every rule option."""

from fractions import Fraction
from functools import cache
from itertools import combinations, pairwise
from math import comb


def list_subsets(items, min_size=1, max_size=None):
    sizes = range(min_size, (len(items) if max_size is None else max_size) + 1)
    return [frozenset(subset) for size in sizes for subset in combinations(sorted(items), size)]


def list_rule_splits(itemset):
    return [(itemset - right, right) for right in list_subsets(itemset, max_size=len(itemset) - 1)]


def compute_fisher_p(support_count, antecedent_count, consequent_count, basket_count):
    table_count = sum(
        comb(consequent_count, overlap) * comb(basket_count - consequent_count, antecedent_count - overlap)
        for overlap in range(support_count, min(antecedent_count, consequent_count) + 1)
    )
    return Fraction(table_count, comb(basket_count, antecedent_count))


def count_possible_rules(frequent_items, max_length, infrequent_items=0):
    """Count the rules of up to `max_length` items that contain index least one frequent item."""
    return sum(
        comb(frequent_items, frequent_count) * comb(infrequent_items, size - frequent_count) * (2**size - 2)
        for size in range(2, max_length + 1)
        for frequent_count in range(max(1, size - infrequent_items), size + 1)
    )


def select_significant_rules(p_values, level, correction, test_count):
    """Return the significant keys of `p_values`. The remainder of `test_count` test_count have p = 1."""
    level, test_count = Fraction(str(level)), max(test_count, 1)
    ranked = sorted(p_values, key=p_values.get)
    if correction == "holm":
        failures = (
            index for index, rule in enumerate(ranked) if p_values[rule] > level / max(test_count - index, 1)
        )
        return set(ranked[: next(failures, len(ranked))])
    if correction == "bh":
        ranks = [
            index
            for index, rule in enumerate(ranked, 1)
            if p_values[rule] <= level * min(index, test_count) / test_count
        ]
        return set(ranked if level == 1 else ranked[: max(ranks, default=0)])
    return {
        rule for rule in ranked if p_values[rule] <= (level if correction == "none" else level / test_count)
    }


def find_ancestors(item, parents):
    return {
        ancestor
        for parent in parents.get(item, ())
        for ancestor in {parent} | find_ancestors(parent, parents)
    }


class HierarchyOracle:
    """The relations of a hierarchy table, computed from its rows."""

    def __init__(self, table):
        key_column, *levels = table.column_names
        self.rows = [
            (row[key_column], [f"{level}={row[level]}" for level in levels if row[level] is not None])
            for row in table.to_pylist()
        ]

    def join_rows(self, item):
        """Return `item` and the result of a recursive join on the key column."""
        return {item}.union(
            *(self.join_rows(value) for key, row in self.rows if key == item for value in row)
        )

    def get_ancestors(self, item):
        """Return the ancestors of `item` in any row."""
        suffixes = [row[row.index(item) :] for _, row in self.rows if item in row]
        return self.join_rows(item).union(*(self.join_rows(v) for row in suffixes for v in row)) - {item}

    def get_implied_items(self, item):
        """Return `item` and the ancestors that every row of `item` has."""
        suffixes = [set(row[row.index(item) + 1 :]) for _, row in self.rows if item in row]
        implied = self.join_rows(item) | (set.intersection(*suffixes) if suffixes else set())
        return {item}.union(*map(self.get_implied_items, implied - {item}))

    def get_parents(self, item):
        """Return the direct parents that `item` implies."""
        links = {link for key, row in self.rows for link in pairwise([key, *row])}
        return {parent for child, parent in links if child == item} & self.get_implied_items(item)


def is_covered_by_entry(entry, item, get_ancestors):
    if isinstance(entry, str) and entry.endswith("=*") and isinstance(item, str):
        return item.startswith(entry[:-1])
    return str(entry) in map(str, {item} | get_ancestors(item))


def is_template_match(template, left, right, get_ancestors):
    def is_fully_covered(items, entries):
        return entries is None or all(
            any(is_covered_by_entry(e, item, get_ancestors) for e in entries) for item in items
        )

    return (
        is_fully_covered(left, template.get("antecedent"))
        and is_fully_covered(right, template.get("consequent"))
        and all(
            any(is_covered_by_entry(e, item, get_ancestors) for item in left | right)
            for e in template.get("contains") or ()
        )
    )


def create_support_counter(baskets):
    baskets = [frozenset(basket) for basket in baskets]
    return cache(lambda items: sum(items <= basket for basket in baskets))


def compute_improvement(count, left, right):
    subsets = list_subsets(left, min_size=0, max_size=len(left) - 1)
    return count(left | right) / count(left) - max(
        count(subset | right) / count(subset) for subset in subsets
    )


def is_redundant(count, left, right):
    confidence = Fraction(count(left | right), count(left))
    return any(
        Fraction(count(subset | right), count(subset)) >= confidence
        for subset in list_subsets(left, max_size=len(left) - 1)
    )


def is_explained(count, left, right, ratio, parents, get_ancestors, is_itemset):
    support, ratio = count(left | right), Fraction(str(ratio))
    for item in left | right:
        for parent in parents.get(item, ()):
            general_left, general_right = (
                side - {item} | {parent} if item in side else side for side in (left, right)
            )
            general = general_left | general_right
            if any(get_ancestors(member) & general for member in general) or not is_itemset(general):
                continue
            fraction = Fraction(count(frozenset([item])), count(frozenset([parent])))
            confidence = Fraction(count(general), count(general_left)) * (fraction if item in right else 1)
            if (
                support < ratio * count(general) * fraction
                and Fraction(support, count(left)) < ratio * confidence
            ):
                return True
    return False


def compute_expected_rules(
    baskets,
    itemsets,
    options,
    *,
    test_count=None,
    parents=None,
    get_ancestors=None,
    is_itemset=lambda items: True,
):
    """Return `{(antecedent, consequent): (support_count, antecedent_count, consequent_count)}`.

    `baskets` already contain their ancestors, and `itemsets` are the mined ones, before templates.
    `options` is a dict, whose other keys are ignored. `significance` needs `test_count`.
    `parents` maps an item to its direct parents. Rule sides are sorted tuples.
    `get_ancestors` defaults to the transitive closure of `parents`.
    """
    count, basket_count, parents, option = (
        create_support_counter(baskets),
        len(baskets),
        parents or {},
        options.get,
    )
    get_ancestors = get_ancestors or (lambda item: find_ancestors(item, parents))
    all_rules = (
        [rule for itemset in itemsets for rule in list_rule_splits(frozenset(itemset))]
        if option("rules", True)
        else []
    )
    counts = {(left, right): (count(left | right), count(left), count(right)) for left, right in all_rules}
    shorthand = {name: options[name] for name in ("antecedent", "consequent", "contains") if name in options}
    keep = [*(option("keep") or ()), *([shorthand] if shorthand else [])]

    def is_kept(left, right):
        support_count, antecedent_count, consequent_count = counts[left, right]
        lift = support_count * basket_count / (antecedent_count * consequent_count)
        return (
            support_count / antecedent_count >= option("min_confidence", 0.5)
            and len(right) <= (option("max_consequent") or len(right))
            and (option("min_lift") is None or lift >= option("min_lift"))
            and (option("max_lift") is None or lift <= option("max_lift"))
            and (
                not keep or any(is_template_match(template, left, right, get_ancestors) for template in keep)
            )
            and not any(
                is_template_match(template, left, right, get_ancestors) for template in option("drop") or ()
            )
            and not (option("non_redundant") and is_redundant(count, left, right))
            and not (
                option("min_interest")
                and is_explained(
                    count, left, right, option("min_interest"), parents, get_ancestors, is_itemset
                )
            )
        )

    kept = {rule for rule in all_rules if is_kept(*rule)}
    if option("significance"):
        p_values = {rule: compute_fisher_p(*counts[rule], basket_count) for rule in all_rules}
        kept &= select_significant_rules(
            p_values, option("significance"), option("correction", "holm"), test_count or 0
        )
    if option("top_k") and kept:
        min_support_count = sorted((counts[rule][0] for rule in kept), reverse=True)[: option("top_k")][-1]
        kept = {rule for rule in kept if counts[rule][0] >= min_support_count}
    return {(tuple(sorted(left)), tuple(sorted(right))): counts[left, right] for left, right in kept}
