import csv
import datetime
import json

import numpy as np
import pyarrow as pa
import pytest
from rich.console import Console

import armining
from armining import limits
from scripts.benchmarks import public

SHOP = [["milk", "bread", "milk"]] * 30 + [["milk"]] * 50 + [["tea", "jam", "bread"]] * 12 + [[]] * 8


def compute_profile(baskets, groups=None, **options):
    columns = {"items": pa.array(baskets, None if any(baskets) else pa.list_(pa.string()))}
    return armining.profile(pa.table(columns | ({"shop": groups} if groups else {})), **options)


def get_estimates(profile):
    return {row["min_support"]: row["estimated_itemsets"] for row in profile["ladder"]}


def test_profile_of_a_small_input():
    profile = compute_profile(SHOP)
    assert (profile["baskets"], profile["distinct_items"], profile["sample_size"]) == (100, 4, 100)
    assert profile["basket_lengths"] == {"mean": 1.46, "min": 0, "median": 1, "p90": 3, "p99": 3, "max": 3}
    assert profile["commonest_items"][:2] == [
        {"item": "milk", "label": None, "count": 80, "support": 0.8},
        {"item": "bread", "label": None, "count": 42, "support": 0.42},
    ]
    assert get_estimates(profile) == {
        **dict.fromkeys([0.8, 0.7, 0.6, 0.5], 1),
        0.4: 2,
        **dict.fromkeys([0.3, 0.2], 3),
        **dict.fromkeys([0.1, 0.05, 0.02, 0.01], 9),
    }
    assert profile["suggested_min_support"] == 0.1  # the lowest that ten baskets must meet
    assert "estimated" in repr(profile)


@pytest.mark.parametrize("item", [7, datetime.date(2027, 1, 2), b"\xff", {"size": 1, "colour": "red"}])
def test_profile_is_json_serializable(item):
    profile = compute_profile([[item]] * 3, groups=["a", "b", "a"], group_col="shop")
    assert json.loads(json.dumps(profile)) == profile
    assert profile["group_count"] == 2


@pytest.mark.parametrize("baskets", [[], [[], []]])
def test_no_items_give_no_suggestion(baskets):
    profile = compute_profile(baskets)
    assert (profile["ladder"], profile["suggested_min_support"]) == ([], None)
    assert f"{len(baskets)} baskets" in repr(profile)


def test_estimates_end_at_the_itemset_limit():
    profile = compute_profile([list(range(60))] * 25 + [[100]] * 75)
    assert (min(get_estimates(profile)), profile["explodes_at"]) == (0.3, 0.2)
    assert "max_length" in repr(profile)


def test_items_are_not_parsed_as_markup():
    console = Console(force_terminal=True, width=100)
    with console.capture() as captured:
        console.print(compute_profile([["[red]x[/red]", "\x1b[2Jy", ":smile:"]] * 2))
    assert all(text in captured.get() for text in ["[red]x[/red]", r"\x1b[2Jy", ":smile:"])


def test_estimates_end_at_the_minimum_sample_count(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PROFILE_BASKETS", 2000)
    baskets = [[0, 1, 2, 3]] * 3000 + [[4 + index % 4] for index in range(17_000)]
    profile = compute_profile(baskets)
    assert profile["sample_size"] == pytest.approx(2000, rel=0.1)
    assert (min(get_estimates(profile)), get_estimates(profile)[0.1]) == (0.02, 15 + 4)
    assert "sample" in repr(profile)


def test_estimates_end_above_an_omitted_item(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PROFILE_ITEMS", 2)
    assert min(get_estimates(compute_profile(SHOP))) == 0.2


@pytest.mark.parametrize("name", ["retail", "T10I4D100K", "chess"])
def test_estimates_match_published_counts(public_data, name):
    baskets = public.read(public_data, name)["items"].to_pylist()
    estimates = {row["min_count"]: row["estimated_itemsets"] for row in compute_profile(baskets)["ladder"]}
    with (public_data / "known_answers.csv").open() as file:
        published = next(row for row in csv.DictReader(file) if row["file"] == f"{name}.dat")
    assert abs(np.log(estimates[int(published["min_count"])] / int(published["count"]))) < np.log(1.5)


def test_mining_option_is_rejected():
    with pytest.raises(armining.OptionError, match="omit min_support"):
        armining.profile(SHOP, min_support=0.1)


def test_profile_with_labels(engine_name):
    lines = {"receipt": [1, 1, 2, None], "code": [10, 11, 10, 12], "name": ["Milk", "Tea", "Milk", "Jam"]}
    profile = armining.profile(
        lines, engine=engine_name, basket_col="receipt", item_col="code", label_col="name"
    )
    assert profile["commonest_items"][0] == {"item": 10, "label": "Milk", "count": 2, "support": 1.0}
    assert (profile["baskets"], sum(profile["dropped"].values())) == (2, 1)
    assert get_estimates(profile)[0.5] == 3
    assert profile["engine"] == engine_name
