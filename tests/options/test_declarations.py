import math

import numpy as np
import pandas as pd
import pytest

import armining
from armining import OptionError
from armining.options.declarations import Options, parse_options


def test_count_passed_as_min_support_suggests_min_count():
    with pytest.raises(OptionError, match=r"min_support=10.*min_count"):
        armining.mine("never read", min_support=10)


@pytest.mark.parametrize("support", [0, -0.1, math.nan, math.inf, True, "often"])
def test_invalid_min_support_is_rejected(support):
    with pytest.raises(OptionError, match=f"min_support={support!r}"):
        parse_options(Options, {"min_support": support})


def test_all_problems_are_reported_together():
    values = {"min_confidence": 2, "max_lenght": 3, "algorithm": "pincer", "measures": ["jacard"]}
    with pytest.raises(OptionError) as raised:
        armining.mine("never read", **values)
    for expected in ["min_confidence=2", "Did you mean 'max_length'", "itemsets='maximal'", "'jaccard'"]:
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    "values",
    [
        {"top_k": 5, "itemsets": "maximal"},
        {"top_k": 5, "support_ratio": 0.5},
        {"top_k": 5, "significance": 0.05},
        {"top_k": 5, "rules": False},
        {"min_interest": 1.1},
        {"min_lift": 2.0, "max_lift": 1.0},
        {"items_col": "a", "item_col": "b"},
        {"item_col": "b", "layout": "table"},
        {"bins": {"age": [30, 20]}},
        {"encoding": "klingon"},
        {"memory_limit": "2 parsecs"},
        {"threads": 0},
        {"keep": [{"lhs": ["a"]}]},
    ],
    ids=str,
)
def test_conflicting_options_are_rejected_by_name(values):
    with pytest.raises(OptionError, match=next(iter(values))):
        parse_options(Options, values)


@pytest.mark.parametrize("items", [np.array(["bag"]), {"bag": 1}.keys(), pd.Series(["bag"]), "bag"])
def test_any_collection_is_a_list_of_items(items):
    assert parse_options(Options, {"exclude_items": items}).exclude_items == ["bag"]


@pytest.mark.parametrize(
    ("name", "hint"), [("output", "model.save"), ("min_threshold", "min_confidence or min_lift")]
)
def test_foreign_parameter_gets_a_hint(name, hint):
    with pytest.raises(OptionError, match=f"{name} is not an option here.*{hint}"):
        parse_options(Options, {name: "x"})
