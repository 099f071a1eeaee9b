"""Public data sets, against the results on which R's arules and PyFIM agree."""

import csv
from functools import partial

import pandas as pd
import pyarrow.compute as pc
import pytest

import armining

FILES = ["groceries_baskets.csv", "retail.dat", "T10I4D100K.dat", "mushroom.dat", "chess.dat", "connect.dat"]


@pytest.fixture
def mine_file(engine_name, public_data):
    return lambda file, **options: armining.mine(public_data / file, engine=engine_name, **options)


def read_known_answers(public_data, file, *result_types):
    with (public_data / "known_answers.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["file"] == file and row["what"] in result_types]
    assert rows
    return rows


@pytest.mark.parametrize(
    ("engine_name", "file"),
    [*(("local", file) for file in FILES), ("spark", "groceries_baskets.csv"), ("spark", "chess.dat")],
    indirect=["engine_name"],
)
def test_frequent_itemsets_and_rules(mine_file, public_data, file):
    rows = read_known_answers(public_data, file, "frequent", "rules", "non_redundant_rules")
    for frequent in (row for row in rows if row["what"] == "frequent"):
        min_count = int(frequent["min_count"])
        with mine_file(file, min_count=min_count, rules=False) as model:
            assert model.summary["itemsets"] == int(frequent["count"])
            for row in (row for row in rows if row["min_confidence"] and int(row["min_count"]) == min_count):
                options = {"min_confidence": float(row["min_confidence"]), "max_consequent": 1}
                with model.with_rules(**options, non_redundant=row["what"] != "rules") as rescored:
                    assert rescored.summary["rules"] == int(row["count"])


@pytest.mark.parametrize("file", FILES)
def test_closed_and_maximal_itemsets(public_data, file):
    mine_locally = partial(armining.mine, public_data / file, engine="local", rules=False)
    for row in read_known_answers(public_data, file, "closed", "maximal"):
        min_count = int(row["min_count"])
        for partitions in (1, 3, 8):
            with mine_locally(min_count=min_count, itemsets=row["what"], partitions=partitions) as model:
                assert model.summary["itemsets"] == int(row["count"])
                assert model.summary["partitions"] == min(partitions, min_count // 4)


def test_groceries_with_consequents_of_any_size(mine_file):
    with mine_file("groceries_baskets.csv", min_count=10) as model:
        rules = model.to_arrow()
    assert len(rules) == 5_829
    best = max(rules.filter(pc.field("support_count") >= 50).to_pylist(), key=lambda rule: rule["lift"])
    assert (best["antecedent"], best["consequent"]) == (["curd", "tropical fruit"], ["yogurt"])
    assert (best["support_count"], best["lift"]) == (52, pytest.approx(3.690645, abs=1e-6))


@pytest.mark.parametrize(("min_count", "expected_count"), [(259, 1_087), (130, 7_538)])
def test_online_retail(mine_file, min_count, expected_count):
    options = {"basket_col": "InvoiceNo", "item_col": "StockCode", "min_count": min_count, "partitions": 4}
    with mine_file("online_retail.parquet", **options) as model:
        assert (model.summary["baskets"], model.summary["partitions"]) == (25_900, 4)
        assert len(model.to_arrow("itemsets")) == expected_count


def test_sorted_input_gives_few_false_candidates(mine_file):
    with mine_file("mushroom.dat", min_count=1625, partitions=8, rules=False) as model:
        assert (model.summary["itemsets"], model.summary["partitions"]) == (53_583, 8)
        assert 53_583 <= model.summary["candidates"] < 1.5 * 53_583


def test_closed_itemsets_on_several_partitions(mine_file):
    with mine_file(
        "mushroom.dat", min_count=1625, itemsets="closed", partitions=3, max_consequent=1
    ) as model:
        assert (len(model.to_arrow("itemsets")), model.summary["partitions"]) == (1_197, 3)


def test_titanic_rules_with_a_consequent_template(mine_file, public_data):
    people = pd.read_csv(public_data / "titanic.csv")
    women = people[(people["Class"] == "1st") & (people["Sex"] == "Female")]
    with mine_file("titanic.csv", consequent="Survived=*") as model:
        rules = model.to_arrow().to_pylist()
    confidences = {(*rule["antecedent"], *rule["consequent"]): rule["confidence"] for rule in rules}
    assert confidences["Class=1st", "Sex=Female", "Survived=Yes"] == (women["Survived"] == "Yes").mean()
    assert {rule[-1] for rule in confidences} == {"Survived=Yes", "Survived=No"}


def test_a_minimum_support_for_each_item(mine_file):
    with mine_file("T10I4D100K.dat", min_count=5, support_ratio=0.1, rules=False) as model:
        assert model.summary["itemsets"] == 41_423
