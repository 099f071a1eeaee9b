"""Models that released versions saved must still open completely."""

from pathlib import Path

import pandas as pd
import pytest

import armining
from tests.api.model_comparison import assert_tables_equal

PEOPLE = pd.DataFrame(
    {
        "town": ["north"] * 8 + ["south"] * 4,
        "age": [21, 22, 23, 24, 61, 62, 63, 64, 30, 31, 70, 71],
        "drink": ["cola"] * 3 + ["tea"] * 4 + ["coffee", "cola", "cola", "tea", "coffee"],
    }
)
OPTIONS = {
    "layout": "table",
    "group_col": "town",
    "bins": {"age": [40]},
    "hierarchy": pd.DataFrame({"item": ["drink=tea", "drink=coffee"], "kind": ["hot", "hot"]}),
    "labels": {"drink=tea": "Tea"},
    "itemsets": "closed",
    "min_count": 2,
    "measures": ["jaccard"],
    "drop": [{"consequent": ["drink=cola"]}],
}


def assert_saved_columns_equal(saved_model, expected_model, name):
    actual = saved_model.to_arrow(name)
    assert len(actual) > 0
    assert_tables_equal(actual, expected_model.to_arrow(name).select(actual.column_names))


@pytest.mark.parametrize(
    "directory", sorted((Path(__file__).parent / "saved").iterdir()), ids=lambda path: path.name
)
def test_saved_model_still_opens(engine_name, directory):
    with armining.load(directory, engine=engine_name) as saved, armining.mine(PEOPLE, **OPTIONS) as expected:
        for name in ("itemsets", "rules", "groups"):
            assert_saved_columns_equal(saved, expected, name)
        with saved.with_rules(min_confidence=0.9) as rescored:
            assert_saved_columns_equal(rescored, expected.with_rules(min_confidence=0.9), "rules")
        assert saved.support(["kind=hot"], group="north") == 5
        row = pd.DataFrame({"town": ["north"], "age": [99], "drink": [pd.NA]}).astype({"drink": "string"})
        assert saved.recommend_to_arrow(row)["recommendations"][0][0]["item"].as_py() == "kind=hot"
