"""Edge cases through the public interface, on both engines. `{"ab": 3}` means three baskets {a, b}."""

import datetime
import math
from contextlib import ExitStack
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

import armining
from armining import BudgetError, InputError

STRING = pa.string()
# The rules of the baskets {a, b} and {a}.
EXPECTED_ROWS = [
    (["a"], ["b"], 1, 2, 1, 0.5, 0.5, 1.0, 0.0, 1.0),
    (["b"], ["a"], 1, 1, 2, 0.5, 1.0, 1.0, 0.0, math.inf),
]
local_only = pytest.mark.parametrize("engine_name", ["local"])
spark_only = pytest.mark.parametrize("engine_name", ["spark"])


@pytest.fixture
def mine_baskets(engine_name):
    """A function that mines on each engine. Its models are released after the test."""

    def mine_on_engine(baskets, item_type=STRING, **options):
        if isinstance(baskets, dict):
            baskets = [list(basket) for basket, count in baskets.items() for _ in range(count)]
        if isinstance(baskets, list):
            baskets = pa.table({"items": pa.array(baskets, pa.list_(item_type))})
        return models.enter_context(armining.mine(baskets, engine=engine_name, **options))

    with ExitStack() as models:
        yield mine_on_engine


def collect_counts(model):
    return {"".join(row["items"]): row["support_count"] for row in model.to_arrow("itemsets").to_pylist()}


def collect_confidences(model):
    rows = model.to_arrow("rules").to_pylist()
    return {f"{''.join(row['antecedent'])}>{''.join(row['consequent'])}": row["confidence"] for row in rows}


def repeat_long_basket(length, count):
    return [[f"i{item}" for item in range(length)]] * count


def test_support_boundaries(mine_baskets):
    assert collect_counts(mine_baskets({"ab": 7, "c": 93}, min_support=0.07)) == {
        "a": 7,
        "b": 7,
        "ab": 7,
        "c": 93,
    }
    assert collect_counts(mine_baskets({"a": 21, "z": 282}, min_support=21 / 303)) == {"a": 21, "z": 282}


@local_only
def test_the_stricter_of_support_and_count_holds(mine_baskets):
    assert collect_counts(mine_baskets({"a": 3, "b": 5, "c": 2}, min_support=0.3, min_count=4)) == {"b": 5}


@local_only
def test_confidence_boundary(mine_baskets):
    assert "a>b" in collect_confidences(
        mine_baskets({"ab": 3, "a": 1, "c": 1}, min_count=1, min_confidence=0.75)
    )


def test_an_item_in_every_basket(mine_baskets):
    model = mine_baskets({"ab": 1, "a": 1}, min_count=1)
    assert collect_counts(model) == {"a": 2, "b": 1, "ab": 1}
    assert sorted(tuple(row.values()) for row in model.to_arrow().to_pylist()) == EXPECTED_ROWS
    assert any("'a' (100%)" in remark for remark in model.summary["remarks"])


def test_the_rules_of_either_engine_are_a_dataframe(spark, mine_baskets):
    expected = spark.createDataFrame(
        EXPECTED_ROWS,
        "antecedent array<string>, consequent array<string>, support_count long, antecedent_count long, "
        "consequent_count long, support double, confidence double, lift double, leverage double, "
        "conviction double",
    )
    model = mine_baskets({"ab": 1, "a": 1}, min_count=1)
    assert_df_equality(model.rules, expected, ignore_row_order=True, ignore_nullable=True)


def test_repeated_and_null_items(mine_baskets):
    assert collect_counts(mine_baskets([["a", "a", "b"], ["b"]], min_count=2)) == {"b": 2}
    model = mine_baskets([["a", None], None, [], ["a"]], min_support=0.6)
    assert (model.summary["baskets"], collect_counts(model)) == (3, {"a": 2})
    assert sum(model.summary["dropped"].values()) >= 1


@pytest.mark.parametrize("baskets", [{"a": 1, "b": 1}, {}], ids=["nothing frequent", "no baskets"])
def test_an_empty_result_has_the_regular_schemas(mine_baskets, tmp_path, baskets):
    non_empty, model = mine_baskets({"ab": 1}), mine_baskets(baskets, min_support=0.9)
    model.save(tmp_path / "out")
    for empty in (model, armining.load(tmp_path / "out")):
        assert empty.summary["baskets"] == len(baskets)
        for name in ("itemsets", "rules"):
            assert empty.to_arrow(name) == non_empty.to_arrow(name).schema.empty_table()


def test_lengths_have_no_implicit_limit(mine_baskets):
    model = mine_baskets({"abcdefghij": 2}, min_count=2)
    assert (len(model.to_arrow("itemsets")), len(model.to_arrow())) == (1_023, 57_002)
    assert (
        mine_baskets(repeat_long_basket(12, 2), min_count=2, rules=False).to_arrow("itemsets").num_rows
        == 4_095
    )


def test_more_partitions_than_baskets(mine_baskets):
    model = mine_baskets({"ab": 2, "bc": 2, "abc": 1}, min_count=2, partitions=50)
    assert collect_counts(model) == {"a": 3, "b": 5, "c": 3, "ab": 3, "bc": 3}


@spark_only
def test_a_source_that_changes_is_read_once(spark, mine_baskets):
    is_sampled = F.udf(lambda _: __import__("random").random() < 0.5, "boolean").asNondeterministic()
    baskets = (
        spark.range(0, 2000, 1, 3)
        .where(is_sampled("id"))
        .select(F.array(F.lit("a"), F.lit("b")).alias("items"))
    )
    model = mine_baskets(baskets, min_count=100, partitions=3)
    assert collect_counts(model) == dict.fromkeys(["a", "b", "ab"], model.summary["baskets"])


def test_false_candidates(mine_baskets):
    baskets = repeat_long_basket(40, 30) + [[f"i{item}"] for item in range(40)] * 20
    model = mine_baskets(baskets, min_count=32, partitions=4)
    assert collect_counts(model) == {f"i{item}": 50 for item in range(40)}
    assert model.summary["partitions"] == 4


def test_exponentially_many_itemsets(mine_baskets):
    with pytest.raises(BudgetError, match=r"min_count above 2.*max_length=\d.*closed"):
        mine_baskets(repeat_long_basket(40, 2), min_count=2)
    assert mine_baskets(repeat_long_basket(40, 2), min_count=2, max_length=2).summary["itemsets"] == 820
    for itemset_type in ("closed", "maximal"):
        assert (
            mine_baskets(repeat_long_basket(60, 2), min_count=2, itemsets=itemset_type, rules=False)
            .to_arrow("itemsets")
            .num_rows
            == 1
        )


def test_budgets_are_inclusive(mine_baskets):
    assert (
        mine_baskets({"abc": 8}, min_count=8, partitions=2, max_itemsets=7, max_rules=12).summary["rules"]
        == 12
    )
    with pytest.raises(BudgetError, match="max_itemsets=6"):
        mine_baskets({"abc": 8}, min_count=8, partitions=2, max_itemsets=6)
    with pytest.raises(BudgetError, match="max_rules=11"):
        mine_baskets({"abc": 8}, max_rules=11)


def test_many_distinct_items(mine_baskets):
    baskets = pa.ListArray.from_arrays(np.arange(0, 5_000_001, 5, dtype=np.int32), np.arange(5_000_000))
    model = mine_baskets(pa.table({"items": baskets}), min_count=2)
    assert (model.summary["distinct_items"], model.summary["itemsets"]) == (5_000_000, 0)


def test_one_very_long_basket(mine_baskets):
    model = mine_baskets([list(range(100_000)), [7, 9], [7, 9, 99_999]], item_type=pa.int32(), min_count=2)
    assert model.summary["itemsets"] == 7


def test_special_strings_survive_saving(mine_baskets, tmp_path):
    items = ["a,b", "{", "", "NA", "null", "007", "7", "奶"]
    pq.write_table(pa.table({"items": [items]}), tmp_path / "in.parquet")
    mine_baskets(tmp_path / "in.parquet", itemsets="closed", rules=False).save(tmp_path / "out")
    assert armining.load(tmp_path / "out").to_arrow("itemsets")["items"].to_pylist() == [sorted(items)]


@pytest.mark.parametrize(
    ("item_type", "low", "high"),
    [
        (pa.int64(), -(2**62), 9),
        (pa.date32(), datetime.date(1500, 1, 1), datetime.date(2027, 1, 2)),
        (
            pa.timestamp("us", "UTC"),
            datetime.datetime(1999, 1, 1, 1, tzinfo=datetime.UTC),
            datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC),
        ),
        (pa.decimal128(20, 2), Decimal("-1.50"), Decimal("10.00")),
        (pa.binary(), b"\x00", b"\xff"),
        (pa.struct({"shop": pa.int32(), "sku": STRING}), {"shop": 1, "sku": None}, {"shop": 1, "sku": "a"}),
    ],
    ids=["integer", "date", "timestamp", "decimal", "binary", "struct"],
)
def test_items_keep_their_type(mine_baskets, tmp_path, item_type, low, high):
    mine_baskets([[high, low], [high], [high, low]], item_type, min_count=2).save(tmp_path / "out")
    with armining.load(tmp_path / "out") as model, model.with_rules(min_confidence=1) as rescored:
        rule_table = rescored.to_arrow().select(["antecedent", "consequent", "support_count"])
        itemsets = model.to_arrow("itemsets")["items"]
    assert rule_table.to_pylist() == [{"antecedent": [low], "consequent": [high], "support_count": 2}]
    assert [items for items in itemsets.to_pylist() if len(items) == 2] == [[low, high]]
    assert [column.type.value_type for column in (*rule_table.columns[:2], itemsets)] == [item_type] * 3


def test_maximal_counts(mine_baskets):
    model = mine_baskets({"pq": 1, "pr": 1, "r": 2}, min_count=1, itemsets="maximal", min_confidence=0)
    assert collect_counts(model) == {"pq": 1, "pr": 1}
    assert collect_confidences(model) == {"p>q": 1 / 2, "q>p": 1, "p>r": 1 / 2, "r>p": 1 / 3}


def test_a_pushed_constraint_changes_no_count(mine_baskets):
    model = mine_baskets({"ab": 2, "a": 8}, min_count=2, min_confidence=0.1, consequent=["b"])
    assert collect_confidences(model) == {"a>b": 0.2}


@local_only
def test_ties(mine_baskets):
    assert "ab>c" not in collect_confidences(
        mine_baskets({"abc": 2, "ac": 2}, min_count=2, non_redundant=True)
    )
    assert len(collect_confidences(mine_baskets({"ab": 1, "cd": 1, "ef": 1}, top_k=2))) == 6


def test_rare_items(mine_baskets):
    model = mine_baskets(
        {"ab": 2, "a": 3, "c": 95}, min_support=0.5, item_supports={"b": 0.02}, min_confidence=0.4
    )
    assert collect_counts(model) == {"b": 2, "c": 95, "ab": 2}
    assert collect_confidences(model)["a>b"] == 0.4


def test_empty_input_does_not_overwrite_a_result(mine_baskets, tmp_path):
    mine_baskets({"ab": 2}).save(tmp_path / "out")
    with pytest.raises(InputError, match="min_baskets=0"):
        mine_baskets({}).save(tmp_path / "out", overwrite=True)
    assert armining.load(tmp_path / "out").summary["baskets"] == 2
    mine_baskets({}, min_baskets=0).save(tmp_path / "out", overwrite=True)
    assert armining.load(tmp_path / "out").summary["baskets"] == 0
    with pytest.raises(InputError, match="fewer than min_baskets=3"):
        mine_baskets({"ab": 2}, min_baskets=3)


def test_the_hierarchy_of_arules_manual(mine_baskets):
    baskets = {"ab": 1, "ay": 1, "bm": 1, "abm": 1, "my": 1, "aby": 1}
    hierarchy = pa.table({"item": list("abmy"), "kind": ["fruit", "fruit", "dairy", "dairy"]})
    model = mine_baskets(baskets, hierarchy=hierarchy, min_count=1, min_confidence=0.6, max_consequent=1)
    assert model.to_arrow().num_rows == 17
