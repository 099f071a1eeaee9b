import csv

import pyarrow as pa
import pytest

import armining
from armining.errors import OptionError

HIERARCHY = pa.table(
    {
        "product_id": ["milk", "yogurt", "rye", "rye"],
        "kind": ["drinks", "pots", "loaves", "slices"],
        "department": ["dairy", "dairy", "=bakery", "=bakery"],
    }
)
BASKETS = [["milk", "yogurt", "rye", "bag"], ["milk", "yogurt"], ["milk", "yogurt"]]


def mine_baskets(**options):
    return armining.mine(BASKETS, **{"hierarchy": HIERARCHY, "min_count": 1, "engine": "local"} | options)


def list_rules(model):
    return sorted((*rule["antecedent"], "=>", *rule["consequent"]) for rule in model.to_arrow().to_pylist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"hierarchy_levels": ["departmen"]},
            "'departmen' is not a hierarchy level. Did you mean 'department'",
        ),
        ({"hierarchy_levels": []}, r"hierarchy_levels=\[\]"),
        ({"across_level": "aisle"}, "across_level: 'aisle' is not a hierarchy level"),
        ({"across_level": "product_id"}, "the column of the items themselves"),
        ({"across_level": "kind", "hierarchy": None}, "give a hierarchy"),
        ({"hierarchy_levels": "kind", "hierarchy": None}, "give a hierarchy"),
        ({"across_level": "kind", "rules": False}, "rules=False"),
        ({"hierarchy_levels": "kind", "consequent": "milk"}, "covers no item of hierarchy_levels"),
    ],
)
def test_invalid_level_is_rejected(options, message):
    with pytest.raises(OptionError, match=message):
        mine_baskets(**options)


def test_omitted_levels_are_in_no_itemset_or_summary():
    model = mine_baskets(hierarchy_levels="Department", itemsets="closed")
    expected = [["department==bakery", "department=dairy"], ["department=dairy"]]
    assert sorted(model.to_arrow("itemsets")["items"].to_pylist()) == expected
    assert model.summary["distinct_items"] == 2


def test_attributes_are_mined_at_every_level():
    lines = {"id": [1], "sku": ["milk"], "income": ["high"]}
    options = {
        "basket_col": "id",
        "item_col": "sku",
        "attribute_cols": "income",
        "hierarchy": HIERARCHY,
        "engine": "local",
    }
    model = armining.mine(lines, hierarchy_levels="department", antecedent="income=*", **options)
    assert list_rules(model) == [("income=high", "=>", "department=dairy")]
    model = armining.mine(lines, antecedent="product_id=*", **options)
    assert list_rules(model) == [("milk", "=>", "income=high")]


def test_across_level_prunes_uncategorized_items_and_the_largest_category():
    baskets = [
        ["rye", "milk"],
        *[[f"cheese {index}" for index in range(40)] + [f"bag {index}" for index in range(40)]] * 2,
    ]
    hierarchy = {"item": ["rye", "milk", *baskets[1][:40]], "department": ["bakery", *["dairy"] * 41]}
    options = {
        "hierarchy": pa.table(hierarchy),
        "hierarchy_levels": "item",
        "min_count": 1,
        "engine": "local",
    }
    model = armining.mine(baskets, across_level="department", max_itemsets=10, **options)
    assert list_rules(model) == [("milk", "=>", "rye"), ("rye", "=>", "milk")]
    assert list_rules(model.with_rules(consequent="rye")) == [("milk", "=>", "rye")]
    with pytest.raises(OptionError, match="Mine again"):
        model.with_rules(across_level=None)


def test_loaded_model_accepts_across_level_and_the_item_column(tmp_path):
    mine_baskets(max_length=2, min_confidence=0).save(tmp_path / "model")
    model = armining.load(tmp_path / "model", engine="local")
    rescored = model.with_rules(
        across_level="department", antecedent="product_id=*", consequent="department=*"
    )
    assert list_rules(rescored) == [
        ("milk", "=>", "department==bakery"),
        ("rye", "=>", "department=dairy"),
        ("yogurt", "=>", "department==bakery"),
    ]


def test_export_lists_the_categories_of_each_item(tmp_path):
    hierarchy = HIERARCHY.rename_columns(["product_id", "count", "department"])
    mine_baskets(hierarchy=hierarchy, hierarchy_levels="product_id", min_confidence=0).save(
        tmp_path / "model"
    )
    armining.load(tmp_path / "model", engine="local").export(tmp_path / "rules.csv")
    with (tmp_path / "rules.csv").open() as lines:
        rows = {(row["antecedent"], row["consequent"]): row for row in csv.DictReader(lines)}
    names = [
        "antecedent_count_category",
        "antecedent_department",
        "consequent_department",
        "antecedent_count",
    ]
    assert [rows["milk, rye", "bag"][name] for name in names] == [
        "drinks, loaves | slices",
        "dairy, =bakery",
        "",
        "1",
    ]
    assert [rows["bag, milk", "rye"][name] for name in names] == ['"", drinks', '"", dairy', "'=bakery", "1"]


def test_view_accepts_the_item_column(tmp_path):
    model = mine_baskets(max_length=2, min_count=3)
    model.export(tmp_path / "rules.csv", antecedent="product_id=*", consequent=["product_id=*", "kind=pots"])
    with (tmp_path / "rules.csv").open() as lines:
        rules = sorted((row["antecedent"], row["consequent"]) for row in csv.DictReader(lines))
    assert rules == [("milk", "kind=pots"), ("milk", "yogurt"), ("yogurt", "milk")]
