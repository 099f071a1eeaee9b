"""Saved models whose rules are enumerated by brute force."""

import math
from collections import Counter
from itertools import combinations

import pyarrow as pa

from armining.execution.tables import DriverTable
from armining.persistence.manifests import Manifest
from armining.persistence.stores import open_directory_store
from armining.presentation.rule_sources import create_rule_source
from tests.pickling_engine import PicklingEngine

SPECIAL_CHARACTER_ITEMS = [
    "</script><b>",
    "=1+2",
    "[red]",
    "\x1b[31mred",
    "a, b",
    "<r>x</r>",
    "007",
    '奶 & "tea"',
    ":smile:",
]
SHOP_BASKETS = (
    [["bread", "butter"]] * 4
    + [["bread", "butter", "jam"]] * 2
    + [["bread"], ["jam", "tea"], ["milk", "tea"], ["milk", "tea"]]
)


def enumerate_rules(baskets, key=None):
    """Return every rule that occurs in one of `baskets`, as a dictionary of column values."""
    baskets = [sorted(basket, key=key) for basket in baskets]
    items_by_repr = {repr(item): item for basket in baskets for item in basket}
    counts = Counter(subset for basket in baskets for subset in _iter_subsets(list(map(repr, basket))))
    basket_count, rows = len(baskets), []
    for itemset, support_count in counts.items():
        for antecedent in list(_iter_subsets(itemset))[:-1]:
            consequent = tuple(item for item in itemset if item not in antecedent)
            antecedent_count, consequent_count = counts[antecedent], counts[consequent]
            rows.append(
                {
                    "antecedent": [items_by_repr[item] for item in antecedent],
                    "consequent": [items_by_repr[item] for item in consequent],
                    "support_count": support_count,
                    "antecedent_count": antecedent_count,
                    "consequent_count": consequent_count,
                    "support": support_count / basket_count,
                    "confidence": support_count / antecedent_count,
                    "lift": support_count * basket_count / (antecedent_count * consequent_count),
                    "leverage": support_count / basket_count
                    - antecedent_count * consequent_count / basket_count**2,
                    "conviction": math.inf
                    if support_count == antecedent_count
                    else (1 - consequent_count / basket_count) / (1 - support_count / antecedent_count),
                }
            )
    return rows


def _iter_subsets(items):
    return (subset for size in range(1, len(items) + 1) for subset in combinations(items, size))


def add_labels(rows, labels):
    sides = ("antecedent", "consequent")
    return [
        row | {f"{side}_labels": [labels.get(item) for item in row[side]] for side in sides} for row in rows
    ]


def save_rules(directory, rules, baskets=10, groups=None, **manifest_fields):
    """Save `rules`, a list of rows or a table, as a model in `directory`, and return that path."""
    rules = rules if isinstance(rules, pa.Table) else pa.Table.from_pylist(rules)
    items = {
        item for side in ("antecedent", "consequent") for item in map(str, _list_first_items(rules, side))
    }
    manifest = {
        "kind": "model",
        "run_id": "a-run",
        "baskets": baskets,
        "min_count": 1,
        "itemsets": 0,
        "rules": len(rules),
        "options": {"min_confidence": 0.0},
        **manifest_fields,
    }
    tables = {"rules": rules, "items": pa.table({"item": pa.array(sorted(items), pa.string())})}
    tables |= {"groups": groups} if groups else {}
    engine = PicklingEngine()
    store = open_directory_store(lambda: engine, str(directory))
    store.save_tables(
        {name: DriverTable(engine, table) for name, table in tables.items()}, Manifest.from_dict(manifest)
    )
    return str(directory)


def _list_first_items(rules, side):
    return rules[side][:1000].combine_chunks().flatten().to_pylist()


def open_rule_source(directory):
    return create_rule_source(open_directory_store(PicklingEngine, directory).open_tables())


def save_grouped_rules(directory):
    rows = [{"town": "Oslo"} | row for row in enumerate_rules(SHOP_BASKETS)]
    rows += [{"town": None} | row for row in enumerate_rules([["fish", "salt"], ["fish"], ["fish"]])]
    groups = pa.table({"town": [None, "Oslo"], "baskets": [3, 10], "min_count": [1, 1]})
    return save_rules(directory, rows, 13, groups)
