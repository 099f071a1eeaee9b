"""A run with no rules suggests thresholds, and mining with them gives rules."""

import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import armining
from armining.pipeline import threshold_suggestions
from tests.presentation.sample_rules import enumerate_rules

# The pair (a, b) has support 3/14, confidences 3/7 and 3/5, and lift 1.2. The pair (c, d) has support 1/14,
# confidences 1/2 and 1/3, and lift 7/3.
BASKETS = [["a", "b"]] * 3 + [["a"]] * 4 + [["b"]] * 2 + [["c", "d"], ["c"], ["d"], ["d"], []]


def mine_and_apply_suggestions(baskets, **options):
    """Return the suggestions of a run with no rules, after asserting that they give rules."""
    with armining.mine(baskets, **options) as model:
        assert model.summary["rules"] == 0
        suggestions = model.summary["suggested_options"]
    with armining.mine(baskets, **(options | suggestions)) as model:
        assert model.summary["rules"] > 0
    return suggestions


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"min_count": 1, "min_confidence": 0.9}, {"min_confidence": 0.6}),
        ({"min_count": 1, "min_lift": 5}, {"min_lift": 2.33}),
        ({"min_count": 1, "max_lift": 0.5}, {"max_lift": 1.2}),
        ({"min_count": 1, "min_confidence": 0.9, "min_lift": 5}, {"min_confidence": 0.6, "min_lift": 1.2}),
        ({"min_count": 1, "significance": 0.001}, {"significance": None}),
        ({"min_count": 4}, {"min_count": 3}),
        ({"min_support": 0.9}, {"min_support": 0.214}),
        ({"min_support": 0.9, "min_count": 2}, {"min_support": 0.214}),
        ({"min_support": 0.3, "itemsets": "closed"}, {"min_support": 0.214}),
        ({"min_count": 2, "consequent": "c"}, {"min_count": 1, "min_confidence": 0.333}),
        ({"top_k": 3, "min_confidence": 0.9}, {"min_confidence": 0.6}),
    ],
)
def test_suggestions_name_only_the_options_that_removed_the_rules(options, expected):
    assert mine_and_apply_suggestions(BASKETS, engine="local", **options) == expected


def test_support_and_confidence_are_suggested_together(engine_name):
    suggestions = mine_and_apply_suggestions(BASKETS, engine=engine_name, min_count=4, min_confidence=0.9)
    assert suggestions == {"min_count": 3, "min_confidence": 0.6}


def test_suggested_support_is_relative_to_a_group():
    table = pa.table({"shop": [1] * 14 + [2] * 3, "items": [*BASKETS, ["x", "y"], ["x"], ["y"]]})
    suggestions = mine_and_apply_suggestions(table, engine="local", group_col="shop", min_support=0.9)
    assert suggestions == {"min_support": 0.333}


@settings(max_examples=30, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from("abcde"), max_size=3, unique=True), min_size=2, max_size=12),
    st.integers(1, 5),
    st.sampled_from([0.5, 1.0]),
    st.sampled_from([None, 4.0]),
)
def test_suggestions_give_rules_whenever_a_basket_has_two_items(baskets, min_count, min_confidence, min_lift):
    rules = enumerate_rules(baskets)
    thresholds = {"support_count": min_count, "confidence": min_confidence, "lift": min_lift or 0}
    assume(rules and not any(all(rule[name] >= thresholds[name] for name in thresholds) for rule in rules))
    suggestions = mine_and_apply_suggestions(
        baskets, engine="local", min_count=min_count, min_confidence=min_confidence, min_lift=min_lift
    )
    max_count = max(rule["support_count"] for rule in rules)
    assert suggestions.get("min_count") == (max_count if max_count < min_count else None)


def test_views_state_the_suggestions_of_a_saved_model(tmp_path, capsys):
    armining.mine(BASKETS, engine="local", min_count=4, min_confidence=0.9).save(tmp_path / "model")
    model = armining.load(tmp_path / "model")
    model.show()
    model.report(tmp_path / "rules.html")
    expected = (
        "No rule satisfies min_count 4 and min_confidence 0.9. "
        "There are rules with min_count 3 and with min_confidence 0.6."
    )
    assert expected in capsys.readouterr().out
    assert expected in model._repr_html_()
    assert expected in (tmp_path / "rules.html").read_text(encoding="utf-8")


def test_rescoring_replaces_the_suggestions():
    model = armining.mine(BASKETS, engine="local", min_count=1, min_confidence=0.9)
    assert model.with_rules(min_confidence=0.5).summary.get("suggested_options") is None
    assert model.with_rules(min_confidence=0.5, min_lift=9).summary["suggested_options"] == {"min_lift": 2.33}


@pytest.mark.parametrize(
    ("baskets", "options", "expected"),
    [([["a"], ["b"]], {}, "baskets contain several items"), (BASKETS, {"max_length": 1}, "Relax max_length")],
)
def test_no_value_is_suggested_if_none_gives_rules(capsys, baskets, options, expected):
    model = armining.mine(baskets, engine="local", min_count=1, **options)
    assert model.summary["suggested_options"] == {}
    model.show()
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("options", [{}, {"rules": False}])
def test_no_search_runs_if_there_are_rules_or_none_were_requested(monkeypatch, options):
    monkeypatch.delattr(threshold_suggestions, "_FilterSearch")
    model = armining.mine(BASKETS, engine="local", min_count=1, **options)
    assert model.summary.get("suggested_options") is None
