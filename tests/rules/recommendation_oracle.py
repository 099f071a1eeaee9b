"""Random models, and a brute-force implementation of recommendation."""

from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from armining.options.declarations import Options, parse_options
from armining.pipeline.mining import run_mining_pipeline
from armining.readers.format_detection import open_reader
from armining.readers.side_tables import load_side_tables
from armining.rules.application import RuleSet
from armining.transactions.encoded_reading import read_encoded_dataset
from tests.in_memory_data import collect_table, create_source

PARENTS = {"a": "kind=x", "b": "kind=x", "c": "kind=y"}
HIERARCHY = pa.table({"item": list(PARENTS), "kind": [parent[5:] for parent in PARENTS.values()]})


@st.composite
def generate_grouped_baskets(draw, items, groups, max_baskets):
    """Draw dense baskets, so that long antecedents and ties are common."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    return [
        (groups[random.integers(len(groups))], random.choice(list(items), random.integers(7)).tolist())
        for _ in range(random.integers(max_baskets + 1))
    ]


def create_grouped_source(rows, is_grouped, task_count=3):
    return create_source(
        [basket for _, basket in rows], [group for group, _ in rows] if is_grouped else None, task_count
    )


def mine_rule_set(rows, **option_values):
    """Return the rule set of `rows`, its options, and its rules as dictionaries."""
    options = parse_options(Options, option_values)
    side_tables = load_side_tables(open_reader, options)
    dataset, encoding = read_encoded_dataset(
        create_grouped_source(rows, options.group_col is not None), options, side_tables
    )
    result = run_mining_pipeline(dataset, encoding, options, side_tables)[1]
    rules = collect_table(result.scored.rules).to_pylist()
    rule_set = RuleSet(result.scored.rules, len(rules), result.vocabulary, result.encoding)
    return rule_set, options, rules


def add_ancestors(basket, has_hierarchy):
    return {*basket, *(PARENTS[item] for item in basket if has_hierarchy and item in PARENTS)}


def compute_expected_recommendations(rules, basket, k=5, by="confidence", excluded=(), popular_items=()):
    matching_rules = [
        rule
        for rule in rules
        if len(rule["consequent"]) == 1
        and set(rule["antecedent"]) <= set(basket)
        and rule["consequent"][0] not in {*basket, *excluded}
    ]
    matching_rules.sort(
        key=lambda r: (-r[by], -r["support_count"], r["consequent"], len(r["antecedent"]), r["antecedent"])
    )
    recommendations = {}
    for rule in matching_rules:
        fields = {name: rule[name] for name in ("confidence", "lift", "support_count", "antecedent")}
        recommendations.setdefault(rule["consequent"][0], {"item": rule["consequent"][0], **fields})
    for item in popular_items:
        if item not in {*basket, *excluded}:
            fields = dict.fromkeys(("confidence", "lift", "support_count", "antecedent"))
            recommendations.setdefault(item, {"item": item, **fields})
    return list(recommendations.values())[:k]


def rank_popular_items(baskets, has_hierarchy, min_count=1):
    counts = Counter([*add_ancestors(basket, has_hierarchy) for basket in baskets])
    return sorted(
        (item for item in counts if counts[item] >= min_count), key=lambda item: (-counts[item], item)
    )


def create_basket_table(rows, is_grouped):
    columns = {"items": pa.array([list(basket) for _, basket in rows], pa.list_(pa.string()))}
    return pa.table(
        columns | ({"shop": pa.array([group for group, _ in rows], pa.string())} if is_grouped else {})
    )
