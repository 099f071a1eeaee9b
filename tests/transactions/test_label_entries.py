import pyarrow as pa
import pytest

import armining
from armining.errors import OptionError

LABELS = {1: "TEA ", 2: "TEA", 3: "JAM", 4: "POSTAGE", 5: "3"}
BASKETS = [[1, 3, 4], [2, 3, 4], [1, 2], [5, 4]]


@pytest.fixture(params=["label_col", "labels"])
def mine_lines(request):
    rows = [
        {"id": index, "code": code, "name": LABELS[code]}
        for index, codes in enumerate(BASKETS)
        for code in codes
    ]
    options = {"label_col": "name"} if request.param == "label_col" else {"labels": LABELS}
    options |= {
        "basket_col": "id",
        "item_col": "code",
        "min_confidence": 0,
        "max_length": 2,
        "engine": "local",
    }
    return lambda **changes: armining.mine(pa.Table.from_pylist(rows), **options | changes)


def list_pairs(model):
    return sorted((*rule["antecedent"], *rule["consequent"]) for rule in model.to_arrow().to_pylist())


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ({"antecedent": "JAM", "consequent": "TEA"}, [(3, 1), (3, 2)]),
        ({"contains": ["TEA", "JAM"]}, [(1, 3), (2, 3), (3, 1), (3, 2)]),
        ({"drop": {"contains": "TEA"}, "keep": {"antecedent": "POSTAGE"}}, [(4, 3), (4, 5)]),
        ({"antecedent": "3"}, [(3, 1), (3, 2), (3, 4)]),  # the item 3, not the item labeled "3"
    ],
)
def test_label_in_a_template_covers_all_of_its_items(mine_lines, template, expected, tmp_path):
    mine_lines(**template).save(tmp_path / "mined")
    mine_lines().with_rules(**template).save(tmp_path / "rescored")
    for name in ("mined", "rescored"):
        model = armining.load(tmp_path / name, engine="local")
        assert list_pairs(model) == list_pairs(model.with_rules(min_lift=0)) == expected


def test_unknown_label_is_rejected(mine_lines):
    with pytest.raises(OptionError, match="'COFFEE' covers no item in the data"):
        mine_lines(consequent="COFFEE")


def test_excluded_label_removes_its_items_and_their_ancestors(mine_lines):
    hierarchy = pa.table({"code": [1, 2, 3], "kind": ["drink", "drink", "spread"]})
    model = mine_lines(exclude_items=["TEA", "bag", 5], hierarchy=hierarchy, max_length=1)
    assert sorted(model.to_arrow("itemsets")["items"].to_pylist()) == [["3"], ["4"], ["kind=spread"]]
    assert "exclude_items names 'bag', which no basket contains." in model.summary["remarks"]


def test_label_in_item_supports_applies_to_its_items_without_a_row(mine_lines):
    model = mine_lines(item_supports={"TEA": 0.5, "2": 0.9}, min_support=1, max_length=1)
    assert model.to_arrow("itemsets")["items"].to_pylist() == [[1]]


def test_model_methods_accept_labels(mine_lines):
    model = mine_lines(antecedent=None)
    assert (model.support(["JAM", "POSTAGE"]), model.support("TEA")) == (2, 1)
    recommendations = model.recommend_to_arrow([[3]], exclude_items="TEA")["recommendations"].to_pylist()
    assert [row["item"] for row in recommendations[0]] == [4]
    rules = model.evaluate_to_arrow(BASKETS, exclude_items="TEA").to_pylist()
    counted = [(*rule["antecedent"], *rule["consequent"]) for rule in rules if rule["holdout_support_count"]]
    assert sorted(counted) == [(3, 4), (4, 3), (4, 5), (5, 4)]


@pytest.mark.parametrize(
    ("label", "expected"), [("new", [("a", "c")]), ("old", [("b", "c")]), ("rare", [("a", "c")])]
)
def test_less_frequent_label_applies_only_if_no_item_displays_it(label, expected):
    lines = {
        "id": [1, 1, 1, 2, 3, 4],
        "code": [*"abcaaa"],
        "name": ["old", "old", None, "new", "new", "rare"],
    }
    options = {"basket_col": "id", "item_col": "code", "label_col": "name", "engine": "local"}
    assert (
        list_pairs(armining.mine(lines, antecedent=label, consequent="c", min_confidence=0, **options))
        == expected
    )
