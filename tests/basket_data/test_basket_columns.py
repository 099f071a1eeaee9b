"""`attribute_cols`, `customer_col` and `max_basket_size`: their items, summaries and errors."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import armining
from armining import InputError, OptionError

RECEIPTS = pa.table(
    {
        "id": [1, 2, 3, 4, 1, 2, 3, 4],
        "item": [7, 7, 8, 8, 7, 7, 8, 9],
        "name": ["tea", "tea", "gin", "gin", "tea", "tea", "gin", "ice"],
        "age": [20, 25, 50, 60, 20, 25, 50, 60],
    }
)
LONG = {"basket_col": "id", "item_col": "item", "min_count": 2, "engine": "local"}


def test_attributes_become_intervals_and_keep_labels(tmp_path):
    model = armining.mine(RECEIPTS, attribute_cols=["AGE"], bins={"age": [40]}, label_col="name", **LONG)
    rules = {(*row["antecedent"], *row["consequent"]): row for row in model.to_arrow().to_pylist()}
    assert rules.keys() == {
        ("7", "age=(-inf,40)"),
        ("age=(-inf,40)", "7"),
        ("8", "age=[40,inf)"),
        ("age=[40,inf)", "8"),
    }
    assert rules["age=[40,inf)", "8"]["consequent_labels"] == ["gin"]
    model.save(tmp_path / "model")
    shoppers = pa.table({"id": [1, 2], "item": [9, 9], "age": [33, 41]})
    armining.load(tmp_path / "model").save_recommendations(shoppers, tmp_path / "recommendations")
    rows = pq.read_table(tmp_path / "recommendations" / "recommendations").sort_by("id").to_pylist()
    assert [[one["item"] for one in row["recommendations"]] for row in rows] == [["7"], ["8"]]
    with pytest.raises(InputError, match="lacks 'AGE' of the model's attribute_cols"):
        model.save_evaluation(RECEIPTS.drop_columns("age"), tmp_path / "evaluation")


def test_oversized_baskets_are_counted_by_distinct_items_before_exclusions():
    table = pa.table({"items": [list("aab"), list("abc"), list("ab"), list("abcd")], "n": [1, 5, 2, 1]})
    model = armining.mine(table, max_basket_size=2, weight_col="n", exclude_items=["c"], engine="local")
    assert (model.summary["baskets"], model.summary["dropped"]) == (3, {"baskets over max_basket_size": 6})


@pytest.mark.parametrize("option", ["weight_col", "customer_col", "attribute_cols"])
@pytest.mark.parametrize("other_age", [51, None])
def test_a_column_that_varies_within_a_basket_is_rejected(option, other_age):
    table = RECEIPTS.set_column(3, "age", [[20, 25, 50, 60, 20, 25, other_age, 60]])
    message = f"'age' of {option} must be constant .* the basket id=3 has 50 and {other_age or 'null'}"
    with pytest.raises(InputError, match=message):
        armining.mine(table, **LONG, **{option: ["age"] if option == "attribute_cols" else "age"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "one-hot", "value_expr": "age"}, "value_expr='age' does not apply to layout='one-hot'"),
        (
            {"layout": "table", "attribute_cols": ["age"]},
            "attribute_cols=.* does not apply to layout='table'",
        ),
        ({"layout": "table", "max_basket_size": 2}, "max_basket_size=2 does not apply"),
        ({"min_customers": 2}, "min_customers=2 counts customers: mine with customer_col"),
        ({"value_expr": "age", "group_col": "Value"}, "group_col='Value' is also a column of the output"),
        (LONG | {"customer_col": "ag"}, "customer_col='ag' is not a column of the input. Did you mean 'age'"),
        (LONG | {"weight_col": "item"}, "weight_col names 'item', which has the items"),
    ],
)
def test_conflicting_options_are_rejected(options, message):
    with pytest.raises(OptionError, match=message):
        armining.mine(RECEIPTS, **{"engine": "local"} | options)


def test_recommendations_for_a_dataframe_use_its_attributes(spark):
    model = armining.mine(RECEIPTS, attribute_cols=["age"], bins={"age": [40]}, **LONG)
    shoppers = spark.createDataFrame([(1, 9, 33), (1, 5, 33), (2, 9, 41)], ["id", "item", "age"])
    rows = model.recommend(shoppers).collect()
    assert {row.id: [one.item for one in row.recommendations] for row in rows} == {1: ["7"], 2: ["8"]}
    with pytest.raises(Exception, match="'age' of attribute_cols must be constant within a basket"):
        model.recommend(shoppers.selectExpr("1 AS id", "item", "age")).collect()


@pytest.mark.parametrize(
    ("keys", "expected"), [([7, 8, 9], []), ([7, 8], ["1 item has no row in the hierarchy, such as '9'."])]
)
def test_attributes_need_no_row_in_the_hierarchy(keys, expected):
    hierarchy = pa.table({"item": keys, "kind": ["drink"] * len(keys)})
    model = armining.mine(RECEIPTS, attribute_cols=["age"], bins={"age": [40]}, hierarchy=hierarchy, **LONG)
    assert [remark for remark in model.summary["remarks"] if "hierarchy" in remark] == expected
