"""The operations of a sequence model, in Python, on the command line and on Spark."""

import csv
import gc
import random
import shlex
from datetime import date, timedelta

import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st
lazy from pyspark.ml import fpm
lazy from pyspark.sql import functions as F

import armining
from armining import InputError, OptionError, OutputError
from armining.cli import main
from tests.sequences import sequence_oracle as oracle
from tests.sequences.sequence_oracle import COLUMNS, read_patterns, read_rules
lazy from armining import ml

SEQUENCES = oracle.generate_sequences(random.Random(7), 40)
PURCHASES = [[["phone", "sim"], ["case"], ["=charger"]]] * 2


def convert_to_date(time):
    return date(2026, 1, 15) + timedelta(time)


def read_recommendations(table):
    return {
        row["key"]: [
            (entry["item"], oracle.to_pattern(entry["antecedent"])) for entry in row["recommendations"]
        ]
        for row in table.to_pylist()
    }


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.fixed_dictionaries(
        {},
        optional={"min_gap": st.integers(1, 2), "max_gap": st.integers(2, 4), "max_span": st.integers(3, 6)},
    ),
    st.integers(1, 5),
)
def test_recommendations_equal_brute_force(seed, constraints, k):
    rng = random.Random(seed)
    sequences = oracle.generate_sequences(rng, 24, rng.randint(1, 2))
    histories = oracle.generate_sequences(rng, 12, rng.randint(1, 2), item_count=5)
    table = oracle.build_table(sequences, shop=lambda key: key % 2)
    model = armining.mine_sequences(
        table, **COLUMNS, **constraints, min_count=2, min_confidence=0, group_col="shop"
    )
    rules = [
        oracle.compute_rules(oracle.count_patterns(sequences[s::2], 2, **constraints), 12, 0) for s in (0, 1)
    ]
    expected = {
        key: oracle.recommend_items([*rules, {}][key % 3], history, k, **constraints)
        for key, history in enumerate(histories)
    }
    actual = model.recommend_to_arrow(oracle.build_table(histories, shop=lambda key: key % 3), k=k)
    assert read_recommendations(actual) == expected


def test_array_histories_keep_their_columns():
    model = armining.mine_sequences(PURCHASES, labels={"case": "Leather case"})
    histories = [{"name": "Ann", "visits": [["phone"]]}, {"name": "Bo", "visits": None}]
    first, second = model.recommend_to_arrow(histories, exclude_items=["=charger"]).to_pylist()
    measures = {"confidence": 1.0, "lift": 1.0, "support_count": 2}
    expected = {"item": "case", **measures, "antecedent": [["phone"]], "label": "Leather case"}
    assert first == {**histories[0], "recommendations": [expected]}
    assert second == {**histories[1], "recommendations": []}


def test_histories_inherit_the_detected_time_format():
    rows = {"key": [1, 1], "time": ["12/01/2026", "13/01/2026"], "item": ["a", "b"]}
    model = armining.mine_sequences(rows, **COLUMNS, max_gap="5d")
    for times in (["01/03/2026", "02/03/2026"], ["2026-03-01", "2026-03-02"]):
        table = model.recommend_to_arrow({"key": [1, 1], "time": times, "item": ["a", "x"]})
        assert read_recommendations(table) == {1: [("b", (("a",),))]}


def test_a_saved_model_is_loaded_rescored_and_saved_again(tmp_path):
    table = oracle.build_table(SEQUENCES, convert_to_date, shop=lambda _: "north")
    table = table.append_column("name", table["item"].cast("string"))
    options = {"min_count": 3, "max_gap": timedelta(3), "group_col": "shop", "label_col": "name"}
    armining.mine_sequences(table, **COLUMNS, **options).save(tmp_path)
    loaded, counts = armining.load(tmp_path, engine="local"), oracle.count_patterns(SEQUENCES, 3, max_gap=3)
    loaded.save(tmp_path, overwrite=True)
    assert read_patterns(loaded.to_arrow("sequences")) == counts
    loaded.with_rules(min_confidence=0.1).save(tmp_path, overwrite=True)
    loaded, rules = armining.load(tmp_path, engine="local"), oracle.compute_rules(counts, len(SEQUENCES), 0.1)
    assert read_rules(loaded.to_arrow()) == rules
    for row in loaded.to_arrow().to_pylist():
        assert row["antecedent_labels"] == [list(map(str, event)) for event in row["antecedent"]]
    expected = {
        key: oracle.recommend_items(rules, history, 5, max_gap=3) for key, history in enumerate(SEQUENCES)
    }
    assert read_recommendations(loaded.recommend_to_arrow(table)) == expected
    filtered = loaded.with_rules(min_lift=0.3, max_lift=0.6, max_consequent=1).to_arrow()
    assert read_rules(filtered) == {p: v for p, v in rules.items() if 0.3 <= v[5] <= 0.6 and len(p[-1]) == 1}
    with pytest.raises(OutputError, match="would be lost"):
        armining.mine([["a"]]).save(tmp_path, overwrite=True)


def test_show_and_export_join_events_with_arrows(tmp_path, capsys):
    model = armining.mine_sequences(PURCHASES)
    model.show(item=["sim", "phone", "case"], consequent="=charger")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("1 rule with")
    assert " ".join(lines[-1].split()) == "phone, sim -> case => =charger 2 100.0% 100.0% 1.00"
    model.export(tmp_path / "rules.csv")
    model.export(tmp_path / "rules.xlsx")
    rows = list(csv.reader((tmp_path / "rules.csv").read_text().splitlines()))
    assert len(rows) == 11
    assert rows[-1][:3] == ["phone, sim -> case", "'=charger", "2"]
    assert "phone, sim -&gt; case" in model._repr_html_()
    with pytest.raises(OutputError, match="has no order"):
        model.export(tmp_path / "rules.pmml")


def test_operations_on_itemsets_are_refused():
    model = armining.mine_sequences(PURCHASES)
    for operation in (model.evaluate_to_arrow, model.backtest, model.support):
        with pytest.raises(OptionError, match="needs a model of itemsets"):
            operation(PURCHASES)
    with pytest.raises(OptionError, match="'sequences'"):
        model.to_arrow("itemsets")
    with pytest.raises(OptionError, match="without mining again"):
        model.with_rules(max_gap=1)
    with pytest.raises(OptionError, match="top_k does not apply"):
        model.with_rules(top_k=1)


def test_the_commands_mine_rescore_and_recommend(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pq.write_table(oracle.build_table(SEQUENCES, convert_to_date), "rows.parquet")
    columns = "--sequence-col key --time-col time --item-col item --engine local"
    assert main(f"sequences rows.parquet {columns} --max-gap 3 --output model".split()) == 2
    assert main(f"sequences rows.parquet {columns} --max-itemsets 3 --output model".split()) == 3
    assert main(f"sequences rows.parquet {columns} --min-count 3 --max-gap 3d --output model".split()) == 0
    counts = oracle.count_patterns(SEQUENCES, 3, max_gap=3)
    assert f"{len(counts)} sequential patterns" in capsys.readouterr().out
    assert main(shlex.split("rules model --min-confidence 0.1 --output rescored --engine local")) == 0
    assert main(shlex.split("recommend rescored rows.parquet --k 2 --output next --engine local")) == 0
    rules = oracle.compute_rules(counts, len(SEQUENCES), 0.1)
    expected = {
        key: oracle.recommend_items(rules, history, 2, max_gap=3) for key, history in enumerate(SEQUENCES)
    }
    assert read_recommendations(pq.read_table("next/recommendations")) == expected


def test_spark_mines_saves_and_recommends(spark, tmp_path):
    rows = spark.createDataFrame(oracle.build_table(SEQUENCES, convert_to_date)).repartition(3)
    model = armining.mine_sequences(
        rows, **COLUMNS, min_count=8, min_confidence=0.1, max_span="7d", partitions=2
    )
    counts = oracle.count_patterns(SEQUENCES, 8, max_span=7)
    rules = oracle.compute_rules(counts, len(SEQUENCES), 0.1)
    assert (model.summary["engine"], model.summary["passes"]) == ("spark", 2)
    assert read_patterns(model.sequences.toArrow()) == counts
    model.save(tmp_path)
    assert read_rules(armining.load(tmp_path, engine="local").to_arrow()) == rules
    expected = {
        key: oracle.recommend_items(rules, history, 2, max_span=7) for key, history in enumerate(SEQUENCES)
    }
    assert read_recommendations(model.recommend(rows, k=2).toArrow()) == expected


def test_prefixspan_equals_that_of_mllib(spark):
    rows = [([sorted(sequence[time]) for time in sorted(sequence)],) for sequence in SEQUENCES]
    data = spark.createDataFrame([*rows, (None,), ([],)], "visits array<array<int>>")
    miner, mllib_miner = (
        miner_type(minSupport=0.1, sequenceCol="visits").setMaxPatternLength(3)
        for miner_type in (ml.PrefixSpan, fpm.PrefixSpan)
    )
    assert miner.explainParams() == mllib_miner.explainParams()
    actual, expected = (each.copy().findFrequentSequentialPatterns(data) for each in (miner, mllib_miner))
    gc.collect()
    assert actual.schema == expected.schema
    expected = expected.withColumn("sequence", F.transform("sequence", lambda event: F.sort_array(event)))
    assert_df_equality(actual.orderBy("sequence"), expected.orderBy("sequence"), ignore_nullable=True)
    with pytest.raises(InputError, match="arrays of arrays"):
        miner.findFrequentSequentialPatterns(data.selectExpr("visits[0] AS visits"))
