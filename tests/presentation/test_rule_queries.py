import datetime
import math
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining import OptionError, limits
from armining.execution.tables import ComputedTable
from armining.options.declarations import ViewOptions
from armining.persistence.manifests import Manifest
from armining.presentation.rule_queries import build_rule_query, drop_specialized_rules, select_top_rules
from armining.presentation.rule_sources import RuleSource
from armining.spark.engine import SparkEngine
from armining.spark.tables import DataFrameTable
from tests.pickling_engine import PicklingEngine
from tests.presentation.sample_rules import (
    SHOP_BASKETS,
    add_labels,
    enumerate_rules,
    open_rule_source,
    save_rules,
)

ITEMS = st.sampled_from(["a", "b", "c", "x=1", "x=2"])
ENTRIES = st.none() | st.lists(ITEMS | st.just("x=*"), min_size=1, max_size=2)
VIEWS = st.builds(
    ViewOptions,
    by=st.sampled_from(["lift", "confidence", "conviction", "support_count", "leverage"]),
    ascending=st.booleans(),
    item=ENTRIES,
    antecedent=st.none() | ENTRIES,
    consequent=st.none() | ENTRIES,
    min_support=st.sampled_from([None, 0.25]),
    min_count=st.sampled_from([None, 2]),
    min_confidence=st.sampled_from([None, 0.5, 1.0]),
    min_lift=st.sampled_from([None, 1.0]),
    max_lift=st.sampled_from([None, 1.0, 2.0]),
)


def rank_by_brute_force(rows, view):
    def is_entry_match(item, entries):
        return any(entry == item or (entry == "x=*" and item.startswith("x=")) for entry in entries)

    def is_filter_match(row):
        items = row["antecedent"] + row["consequent"]
        return (
            all(any(is_entry_match(item, [entry]) for item in items) for entry in view.item or [])
            and all(is_entry_match(item, view.antecedent or [item]) for item in row["antecedent"])
            and all(is_entry_match(item, view.consequent or [item]) for item in row["consequent"])
            and row["support"] >= (view.min_support or 0)
            and row["support_count"] >= (view.min_count or 0)
            and row["confidence"] >= (view.min_confidence or 0)
            and (view.min_lift or 0) <= row["lift"] <= (view.max_lift or math.inf)
        )

    def get_sort_key(row):
        sides = row["antecedent"], row["consequent"]
        measures = row[view.by] * (1 if view.ascending else -1), -row["support_count"], -row["confidence"]
        return *measures, sum(map(len, sides)), *map(", ".join, sides)

    return sorted(filter(is_filter_match, rows), key=get_sort_key)


def select_from_rows(rows, top=100, batch_size=7, **view):
    table = pa.Table.from_pylist(rows)
    loaders = [table.slice(start, batch_size).select for start in range(0, len(table), batch_size)]
    return select_top_rules(build_rule_query(ViewOptions(**view), table.schema), top, loaders)


@settings(max_examples=120)
@given(st.lists(st.sets(ITEMS, max_size=4), max_size=7), VIEWS, st.integers(1, 12), st.integers(3, 60))
def test_ranking_equals_brute_force_for_any_batch_size(baskets, view, top, batch_size):
    rows = enumerate_rules([*baskets, {"a", "b", "x=1"}])
    selection = select_from_rows(rows, top, batch_size, **view.model_dump(exclude={"top"}))
    expected = rank_by_brute_force(rows, view)
    assert selection.rules.to_pylist() == expected[:top]
    assert selection.match_count == len(expected)


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        (7, 70, "7"),
        ("007", "7", "007"),
        (datetime.date(2027, 1, 2), datetime.date(2027, 1, 3), "2027-01-02"),
        (Decimal("1.50"), Decimal("2.25"), "1.50"),
        (b"\xff\x00", b"a", "0xff00"),
        ({"code": 1, "size": None}, {"code": 1, "size": "L"}, "(code=1; size=null)"),
    ],
)
def test_items_of_any_type_match_their_text(first, second, text):
    selection = select_from_rows(enumerate_rules([[first, second]], key=repr), consequent=text)
    assert selection.rules["consequent"].to_pylist() == [[first]]


def test_item_matches_by_value_or_label():
    rows = add_labels(enumerate_rules([[1, 2], [2, 3]]), {1: "MUG "})
    assert [select_from_rows(rows, item=item).match_count for item in ("MUG", "1", 3, "2", "CUP")] == [
        2,
        2,
        2,
        4,
        0,
    ]


def test_p_values_rank_ascending_and_undefined_values_rank_last():
    values = [0.5, None, 0.01, math.nan]
    rows = [
        row | {"fisher_p": value} for row, value in zip(enumerate_rules(SHOP_BASKETS), values, strict=False)
    ]
    assert select_from_rows(rows, 2, 1, by="fisher_p").rules["fisher_p"].to_pylist() == [0.01, 0.5]
    assert select_from_rows(rows, 2, 1, by="fisher_p", ascending=False).rules["fisher_p"].to_pylist() == [
        0.5,
        0.01,
    ]
    assert len(select_from_rows(rows, 3, 1, by="fisher_p").rules) == 3


def test_unknown_sort_column_or_group_without_group_col_is_rejected():
    with pytest.raises(OptionError, match=r"by='lfit'.*Did you mean 'lift'"):
        select_from_rows(enumerate_rules(SHOP_BASKETS), by="lfit")
    with pytest.raises(OptionError, match="no group_col"):
        select_from_rows(enumerate_rules(SHOP_BASKETS), group="Oslo")


def test_top_above_the_ranking_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RANKED_RULES", 5)
    source = open_rule_source(save_rules(tmp_path, enumerate_rules(SHOP_BASKETS)))
    with pytest.raises(OptionError, match="top=6"):
        source.select_rules(source.build_query(ViewOptions()), 6)


def create_distributed_source(engine, rows, task_count):
    table = pa.Table.from_pylist(rows)
    batches = engine.generate_records(
        task_count, lambda task: table.take(list(range(task.index, len(table), task_count))).to_batches()
    )
    return RuleSource(ComputedTable(batches, table.schema), Manifest(kind="model", rules=len(rows)), None)


def assert_source_matches_reference(source, rows):
    view = ViewOptions(by="conviction", item="jam")
    query, expected = source.build_query(view), rank_by_brute_force(rows, view)
    selection = source.select_rules(query, 4)
    assert (selection.rules.to_pylist(), selection.match_count) == (expected[:4], len(expected))
    streamed = [row for batch in source.stream_rules(query) for row in batch.to_pylist()]
    assert (len(streamed), rank_by_brute_force(streamed, view)) == (len(expected), expected)


def test_distributed_ranking_equals_brute_force(engine, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", 0)
    rows = enumerate_rules(SHOP_BASKETS)
    assert_source_matches_reference(create_distributed_source(engine, rows, 3), rows)


def test_dataframe_ranking_equals_brute_force(spark):
    rows = enumerate_rules(SHOP_BASKETS)
    table = DataFrameTable(
        SparkEngine(spark), spark.createDataFrame(pa.Table.from_pylist(rows)).repartition(3)
    )
    assert_source_matches_reference(RuleSource(table, Manifest(kind="model", rules=len(rows)), None), rows)


@pytest.mark.parametrize("task_count", [2, 17, 60])
def test_driver_receives_at_most_top_rules_for_any_task_count(monkeypatch, task_count):
    monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", 0)
    rows, view = enumerate_rules([*map(list, ["abcde", "abc", "bd", "e"])]), ViewOptions(by="lift")
    engine = PicklingEngine()
    source = create_distributed_source(engine, rows, task_count)
    dataset_type, received = type(engine.distribute_records([])), []
    iter_records = dataset_type.iter_records

    def record_transfer(dataset):
        batches = list(iter_records(dataset))
        received.extend(batches)
        return iter(batches)

    monkeypatch.setattr(dataset_type, "iter_records", record_transfer)
    selection = source.select_rules(source.build_query(view), 3)
    assert selection.rules.to_pylist() == rank_by_brute_force(rows, view)[:3]
    assert (selection.match_count, sum(map(len, received))) == (len(rows), 3)


def test_item_columns_are_not_read_from_a_batch_with_no_candidate():
    table = pa.Table.from_pylist(enumerate_rules(SHOP_BASKETS)).sort_by([("lift", "descending")])
    requested_columns = []

    def load_last_rule(names):
        requested_columns.extend(names)
        return table[-1:].select(names)

    select_top_rules(build_rule_query(ViewOptions(), table.schema), 1, [table[:-1].select, load_last_rule])
    assert requested_columns == ["lift"]


@pytest.mark.parametrize(
    ("top", "rows", "skipped_count"), [(1, [0], 0), (2, [0, 2], 1), (9, [0, 2, 3, 5], 2)]
)
def test_specializations_of_earlier_rules_are_dropped(top, rows, skipped_count):
    antecedents = [list(items) for items in ("ab", "abc", "abc", "abd", "abd", "a")]
    consequents = [list(items) for items in "xxyxxx"]
    rules = pa.table({"shop": [1, 1, 1, 2, 1, 1], "antecedent": antecedents, "consequent": consequents})
    assert drop_specialized_rules(rules, top) == (rules.take(rows), skipped_count)
