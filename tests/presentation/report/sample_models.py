"""The inputs of the browser tests, and their rules by brute force."""

import random

import pyarrow as pa

import armining
from tests.presentation.sample_rules import enumerate_rules

HIERARCHY = pa.table(
    {
        "product": ["beef", "butter", "butter milk", "rye bread", "whole milk", "yogurt"],
        "department": ["meat", "dairy", "dairy", "bakery", "dairy", "dairy"],
    }
)
_generator = random.Random(0)
BASKETS = [_generator.sample(HIERARCHY["product"].to_pylist(), _generator.randint(1, 4)) for _ in range(97)]
MINING_OPTIONS = {"min_count": 1, "min_confidence": 0, "max_length": 3, "engine": "local"}
RULES = [rule for rule in enumerate_rules(BASKETS) if len(rule["antecedent"] + rule["consequent"]) <= 3]

LONG_LABEL = "SET OF THREE VINTAGE CHRISTMAS CAKE TINS WITH A RED SPOTTED LID"
LABELS = {"A1": "MUG", "A2": "MUG", "B1": f"{LONG_LABEL}, LARGE", "B2": f"{LONG_LABEL}, SMALL"}
PRICES = {"A1": 2.5, "A2": 4.0, "B1": 10.0, "B2": 7.0}
RECEIPTS = [  # country, customer, items
    ("France", 1, ["A1", "A2"]),
    ("France", 1, ["A1", "A2"]),
    ("France", 2, ["A1", "A2"]),
    ("France", 3, ["A1"]),
    ("France", 3, ["B1"]),
    *[("Germany", 4, ["A1", "B1", "B2"])] * 2,
    *[("Germany", 5, ["B1"])] * 5,
]


def build_receipt_table(receipts=RECEIPTS):
    return pa.Table.from_pylist(
        [
            {"Country": country, "customer": customer, "receipt": index, "code": item}
            | {"name": LABELS[item], "price": PRICES[item]}
            for index, (country, customer, items) in enumerate(receipts)
            for item in items
        ]
    )


RECEIPT_OPTIONS = MINING_OPTIONS | {
    "basket_col": "receipt",
    "item_col": "code",
    "label_col": "name",
    "group_col": "Country",
    "value_expr": "price",
    "customer_col": "customer",
}


def mine_receipts():
    return armining.mine(build_receipt_table(), **RECEIPT_OPTIONS)


def select_rules(predicate, rules=RULES):
    """Return the two sides, as sets, of each of `rules` that satisfies `predicate`."""
    return {
        (frozenset(rule["antecedent"]), frozenset(rule["consequent"])) for rule in rules if predicate(rule)
    }


def list_rule_items(rule):
    return rule["antecedent"] + rule["consequent"]
