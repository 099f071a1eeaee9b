"""Random receipts with values, weights, customers and attributes, and their brute-force results."""

from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa
import pytest

from tests.rule_oracle import HierarchyOracle
from tests.test_features import HIERARCHY, compute_expected_tables, generate_baskets

TEMPLATE_OPTIONS = {"keep", "drop", "antecedent", "consequent", "contains"}


class Receipt(NamedTuple):
    lines: list  # (item or None, quantity or None, price in cents)
    weight: int
    customer: str | None
    region: str | None
    shop: int


def generate_receipts(rng):
    receipts = []
    for basket in generate_baskets(rng):
        items = rng.permutation([*basket, *basket[: rng.integers(2)], None]).tolist()
        quantities = rng.choice([None, -2, 1, 1, 2, 5], len(items)).tolist()
        lines = list(zip(items, quantities, rng.integers(1, 2000, len(items)).tolist(), strict=True))
        customer = rng.choice([None, *"pqrstuvwxyz"])
        region, shop = rng.choice([None, "north", "north", "south"]), int(rng.random() < 0.3)
        receipts.append(Receipt(lines, int(rng.choice([0, 1, 1, 2, 3])), customer, region, shop))
    return [receipts[0]._replace(weight=1), *receipts[1:]]


def build_table(receipts, layout, rng):
    """Return `receipts` in `layout`, in random row order, and the options that read them."""
    rows = []
    for index, (lines, *columns) in enumerate(receipts):
        row = dict(zip(Receipt._fields[1:], columns, strict=True))
        if layout == "long":
            rows += [row | {"id": index, "item": i, "quantity": q, "price": p / 100} for i, q, p in lines]
        else:
            sales = [None if quantity is None else quantity * price / 100 for _, quantity, price in lines]
            rows.append(row | {"items": [line[0] for line in lines], "sales": sales})
    table = pa.Table.from_pylist(rows).take(rng.permutation(len(rows)))
    if layout == "long":
        return table, {"basket_col": "id", "item_col": "item", "value_expr": "quantity * price"}
    return table, {"items_col": "items", "value_expr": "sales"}


def encode_receipts(receipts, options):
    """Return `({item: value}, customer)` for each kept receipt, repeated by its weight."""
    hierarchy, excluded = (
        HierarchyOracle(options.get("hierarchy", HIERARCHY[:0])),
        options.get("exclude_items", ()),
    )
    baskets = []
    for receipt in receipts:
        if len({line[0] for line in receipt.lines} - {None}) > options.get("max_basket_size", 99):
            continue
        values = {f"region={receipt.region}": 0} if "attribute_cols" in options and receipt.region else {}
        for item, quantity, price in receipt.lines:
            for node in () if item is None or item in excluded else hierarchy.join_rows(item):
                values[node] = values.get(node, 0) + Fraction((quantity or 0) * price, 100)
        baskets += [(values, receipt.customer)] * (receipt.weight if "weight_col" in options else 1)
    return baskets


def compute_statistics(baskets, antecedent, consequent=()):
    """Return the exact columns of the rule `antecedent => consequent`, or of an itemset."""
    matches = [
        (values, customer) for values, customer in baskets if values.keys() >= {*antecedent, *consequent}
    ]
    left, right = (
        sum(values[item] for values, _ in matches for item in side) for side in (antecedent, consequent)
    )
    return {
        "support_count": len(matches),
        "value": float(left + right),
        "antecedent_value": float(left),
        "consequent_value": float(right),
        "customer_count": len({customer for _, customer in matches} - {None}),
    }


def compute_expected_keys(baskets, options):
    """Return the reported itemsets, and the counts of the reported rules."""
    base_options = {name: value for name, value in options.items() if name not in ("top_k", "exclude_items")}
    itemsets, rules = compute_expected_tables([get_leaves(values) for values, _ in baskets], base_options)
    rules = {
        rule: counts
        for rule, counts in rules.items()
        if compute_statistics(baskets, *rule)["customer_count"] >= options.get("min_customers", 0)
    }
    if "top_k" in options and rules:
        min_count = sorted((counts[0] for counts in rules.values()), reverse=True)[: options["top_k"]][-1]
        rules = {rule: counts for rule, counts in rules.items() if counts[0] >= min_count}
    if options.keys() & {"top_k", *TEMPLATE_OPTIONS}:
        itemsets = {tuple(sorted(antecedent + consequent)) for antecedent, consequent in rules}
    return sorted(itemsets), rules


def get_leaves(values):
    return [item for item in values if "=" not in item or item.startswith("region=")]


def assert_statistics(row, expected, prefix=""):
    """Compare the columns of `expected` that `row` has. Sums must be the nearest doubles."""
    names = [name for name in expected if prefix + name in row]
    assert {name: row[prefix + name] for name in names} == {name: expected[name] for name in names}
    if prefix + "excess_value" in row:
        lift = row[prefix + "lift"]
        excess_value = expected["consequent_value"] * (1 - 1 / lift) if lift else None
        assert row[prefix + "excess_value"] == pytest.approx(excess_value)


def assert_matches_brute_force(itemset_table, rule_table, receipts, options):
    assert ("value" in itemset_table.column_names) == ("value_expr" in options)
    assert ("excess_value" in rule_table.column_names) == ("value_expr" in options)
    assert ("customer_count" in rule_table.column_names) == ("customer_col" in options)
    for shop in (0, 1) if "group_col" in options else (None,):
        baskets = encode_receipts([one for one in receipts if shop in (None, one.shop)], options)
        expected_itemsets, expected_rules = compute_expected_keys(baskets, options) if baskets else ([], {})
        itemsets, rules = (
            [row for row in table.to_pylist() if row.get("shop") == shop]
            for table in (itemset_table, rule_table)
        )
        assert sorted(tuple(row["items"]) for row in itemsets) == expected_itemsets
        for row in itemsets:
            assert_statistics(row, compute_statistics(baskets, row["items"]))
            assert row["support"] == row["support_count"] / len(baskets)
        rule_keys = [(tuple(row["antecedent"]), tuple(row["consequent"])) for row in rules]
        assert sorted(rule_keys) == sorted(expected_rules)
        for key, row in zip(rule_keys, rules, strict=True):
            assert (row["antecedent_count"], row["consequent_count"]) == expected_rules[key][1:]
            assert_statistics(row, compute_statistics(baskets, *key))
