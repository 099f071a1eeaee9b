import datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import limits
from armining.errors import InputError, OptionError
from armining.rules.recommendation_index import build_recommendation_index
from tests.rules.recommendation_oracle import (
    HIERARCHY,
    add_ancestors,
    compute_expected_recommendations,
    create_grouped_source,
    generate_grouped_baskets,
    mine_rule_set,
)

SHOP = [["a", "b"], ["a", "b"], ["a", "c"], ["d"]]


def get_items_by_key(table, key):
    return {row[key]: [entry["item"] for entry in row["recommendations"]] for row in table.to_pylist()}


@pytest.fixture(scope="module")
def model():
    """A model on the local engine. It accepts Spark DataFrames too."""
    lines = [
        {"order": order, "product": item, "quantity": 1}
        for order, basket in enumerate(SHOP)
        for item in basket
    ]
    options = {"basket_col": "order", "item_col": "product", "where": "quantity > 0"}
    with armining.mine(lines, engine="local", min_count=1, min_confidence=0.3, **options) as model:
        yield model


@settings(max_examples=60)
@given(
    training_rows=generate_grouped_baskets("abcdef", ["g", None], 14),
    input_rows=generate_grouped_baskets("abcdez", ["g", "h", None], 8),
    group_col=st.sampled_from([None, "shop"]),
    hierarchy=st.sampled_from([None, HIERARCHY]),
    k=st.sampled_from([1, 2, 10**12]),
    by=st.sampled_from(["confidence", "lift", "conviction", "leverage", "jaccard", "support_count"]),
    excluded=st.lists(st.sampled_from("abz"), max_size=2),
    on_driver=st.booleans(),
)
def test_recommendations_equal_brute_force(
    training_rows, input_rows, group_col, hierarchy, k, by, excluded, on_driver
):
    options = {"min_count": 1, "min_confidence": 0.2, "measures": ["jaccard"]}
    rule_set, _, rules = mine_rule_set(training_rows, group_col=group_col, hierarchy=hierarchy, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MAX_RULES_DECODED_ON_DRIVER", 10**6 if on_driver else -1)
        index = build_recommendation_index(rule_set, by, excluded, include_categories=True)
    blocks = create_grouped_source(input_rows, group_col is not None).blocks.collect_records()
    actual = [row for block in blocks for row in index.compute_recommendations(k, block).to_pylist()]
    assert actual == [
        compute_expected_recommendations(
            [r for r in rules if r.get("shop", group) == group],
            add_ancestors(basket, hierarchy),
            k,
            by,
            excluded,
        )
        for group, basket in input_rows
    ]


def test_item_with_two_matching_rules_is_recommended_once():
    rule_set, _, _ = mine_rule_set([(0, "ac"), (0, "bc")], min_count=1)
    [block] = create_grouped_source([(0, "ab")], False).blocks.collect_records()
    [[recommendation]] = (
        build_recommendation_index(rule_set, "confidence").compute_recommendations(5, block).to_pylist()
    )
    assert recommendation == {
        "item": "c",
        "confidence": 1.0,
        "lift": 1.0,
        "support_count": 1,
        "antecedent": ["a"],
    }


def test_ties_prefer_the_shortest_then_the_smallest_antecedent():
    training_rows = [(0, "abcdz")] * 2 + [(0, basket) for basket in ("ab", "ab", "ab", "bc", "ac", "d", "d")]
    rule_set, _, _ = mine_rule_set(training_rows, min_count=2, min_confidence=1)
    [block] = create_grouped_source([(0, "abcd")], False).blocks.collect_records()
    [[recommendation]] = (
        build_recommendation_index(rule_set, "confidence").compute_recommendations(5, block).to_pylist()
    )
    assert (recommendation["item"], recommendation["antecedent"]) == (
        "z",
        ["a", "d"],
    )  # and not abc, bd or cd


def test_only_rules_with_one_item_consequents_count_against_the_limit(monkeypatch):
    rule_set, _, rules = mine_rule_set([(0, "abc")], min_count=1)
    assert len(rules) == 12
    monkeypatch.setattr(limits, "MAX_RULES_DECODED_ON_DRIVER", 0)
    monkeypatch.setattr(limits, "MAX_INDEXED_RULES", 9)
    assert build_recommendation_index(rule_set, "lift").rule_count == 6  # {a} => c dominates {a, b} => c
    monkeypatch.setattr(limits, "MAX_INDEXED_RULES", 8)
    with pytest.raises(OptionError, match="are 9, over the limit of 8"):
        build_recommendation_index(rule_set, "lift")


def test_long_layout_gives_one_row_per_key_and_ignores_the_models_where(spark, model):
    lines = spark.createDataFrame(
        [(7, "a", -1), (7, "z", 1), (8, "b", 1)], "ORDER int, product string, quantity int"
    )
    actual = model.recommend(lines)
    assert actual.columns == ["ORDER", "recommendations"]
    assert get_items_by_key(actual.toArrow(), "ORDER") == {7: ["b", "c"], 8: ["a"]}


def test_long_layout_in_arrow_gives_one_row_per_key(engine_name, model):
    lines = {"ORDER": [7, 8, 7, None], "product": [*"abza"], "quantity": [-1, 1, 1, 1]}
    table = model.recommend_to_arrow(lines, engine=engine_name)
    assert table.column_names == ["ORDER", "recommendations"]
    assert get_items_by_key(table, "ORDER") == {7: ["b", "c"], 8: ["a"]}


def test_arrays_keep_their_columns_for_a_long_layout_model(spark, model):
    timestamp = datetime.datetime(2027, 1, 2, 3, 4)
    rows = [
        (1, ["a", None, "a"], timestamp, Decimal("1.50"), {"k": 1}),
        (2, [], None, None, None),
        (3, None, timestamp, None, {}),
    ]
    dataframe = spark.createDataFrame(
        rows, "`my.id` int, cart array<string>, at timestamp, sum decimal(4,2), tags map<string,int>"
    )
    actual = model.recommend(dataframe, k=1, exclude_items="b")
    assert_df_equality(actual.drop("recommendations"), dataframe)
    assert get_items_by_key(actual.toArrow(), "my.id") == {1: ["c"], 2: [], 3: []}


def test_loaded_model_recommendations_equal_brute_force(engine_name, model, tmp_path):
    model.save(tmp_path / "model")
    rules = model.to_arrow().to_pylist()
    baskets = [["a"], ["b", "c"], ["d"]]
    actual = armining.load(tmp_path / "model", engine=engine_name).recommend_to_arrow(
        iter(baskets), by="lift"
    )
    assert actual["recommendations"].to_pylist() == [
        compute_expected_recommendations(rules, b, by="lift") for b in baskets
    ]


def test_streaming_dataframe_gets_labels_and_popular_items(spark, tmp_path):
    model = armining.mine(SHOP, engine="local", min_count=1, labels={"a": "Apple", "c": "Cherry"})
    spark.createDataFrame([(1, ["b"])], "id int, items array<string>").write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema("id int, items array<string>").parquet(str(tmp_path / "in"))
    writer = model.recommend(stream, k=3, fallback="popular").writeStream.option(
        "checkpointLocation", str(tmp_path / "state")
    )
    assert writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination(120)
    assert list(map(tuple, spark.read.parquet(str(tmp_path / "out")).first().recommendations)) == [
        ("a", 1.0, 4 / 3, 2, ["b"], "Apple"),
        ("c", None, None, None, None, "Cherry"),
        ("d", None, None, None, None, None),
    ]


def test_saved_recommendations_have_labels_and_popular_items(engine_name, tmp_path):
    model = armining.mine(SHOP, engine="local", min_count=1, labels={"a": "Apple", "c": "Cherry"})
    options = {"k": 2, "fallback": "popular", "exclude_items": "Cherry", "engine": engine_name}
    manifest = model.save_recommendations([["b"]], tmp_path, **options)
    assert manifest["options"]["fallback"] == "popular"
    [entries] = pq.read_table(tmp_path / "recommendations")["recommendations"].to_pylist()
    assert [tuple(entry.values()) for entry in entries] == [
        ("a", 1.0, 4 / 3, 2, ["b"], "Apple"),
        ("d", None, None, None, None, None),
    ]


def test_model_of_categories_alone_suggests_include_categories(caplog):
    model = armining.mine([["a", "c"], ["b", "c"]], hierarchy=HIERARCHY, hierarchy_levels="kind")
    assert model.recommend_to_arrow([["a"]])["recommendations"].to_pylist() == [[]]
    assert "include_categories=True" in caplog.text
    [[entry]] = model.recommend_to_arrow([["a"]], include_categories=True)["recommendations"].to_pylist()
    assert entry["item"] == "kind=y"


def test_table_rows_may_lack_the_predicted_column(engine_name, tmp_path):
    people = {"shop": ["n"] * 4, "age": [20, 25, 31, 36], "cars": [0, 0, 2, 2]}
    options = {"bins": {"age": [20, 25, 30, 35, 40]}, "merge_intervals": 0.5, "group_col": "shop"}
    with armining.mine(people, layout="table", min_count=2, consequent=["cars=*"], **options) as mined_model:
        mined_model.save(tmp_path / "model")
    input_rows = {"id": [1, 2, 3, 4], "Shop": ["n", "n", "n", "s"], "Age": [29.5, 33, 95, 33]}
    loaded = armining.load(tmp_path / "model", engine=engine_name)
    assert get_items_by_key(loaded.recommend_to_arrow(input_rows), "id") == {
        1: ["cars=0"],
        2: ["cars=2"],
        3: [],
        4: [],
    }
    with pytest.raises(InputError, match="none of the model's columns"):
        loaded.recommend_to_arrow({"shop": ["n"], "height": [1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k=0"),
        ({"k": 1.5}, "k=1.5"),
        ({"fallback": "best"}, "fallback='best'"),
        ({"by": "lfit"}, "Did you mean 'lift'"),
        ({"min_support": 0.1}, "min_support is not an option here"),
        ({"group_col": "shop"}, "has no groups"),
    ],
)
def test_invalid_options_are_rejected(model, options, message):
    with pytest.raises(OptionError, match=message):
        model.recommend_to_arrow([["a"]], **options)


def test_existing_column_is_not_overwritten(engine_name, model):
    recommend = model.recommend if engine_name == "spark" else model.recommend_to_arrow
    with pytest.raises(InputError, match="already has a column"):
        recommend({"items": [["a"]], "Recommendations": [1]})


def test_index_over_the_connect_limit_is_rejected(spark, model, monkeypatch):
    monkeypatch.setattr("armining.spark.engine.is_classic_session", lambda _: False)
    monkeypatch.setattr(limits, "MAX_CONNECT_INDEX_BYTES", 100)
    with pytest.raises(OptionError, match="Spark Connect"):
        model.recommend([["a"]])
