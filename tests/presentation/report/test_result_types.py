"""The report of values, comparisons, sequences and evaluations."""

import pyarrow as pa
import pytest
from playwright.sync_api import expect

import armining
from tests.presentation.report.page_actions import drag_box, read_table
from tests.presentation.report.sample_models import BASKETS, HIERARCHY, MINING_OPTIONS
from tests.presentation.sample_rules import SHOP_BASKETS, enumerate_rules, save_rules


def list_sides(page):
    return sorted((row["antecedent"], row["consequent"]) for row in read_table(page))


def test_value_and_customer_columns_are_displayed_and_filtered(open_page, receipts_report):
    page = open_page(receipts_report, "group=France&antecedent=A1")
    [row] = read_table(page)
    # Three baskets of two customers have A1 at 2.5 and A2 at 4. The lift is (3 / 4) / (3 / 5).
    assert (row["value"], row["excess value"], row["customer count"]) == ("19.50", "2.40", "2")
    expect(page.locator("#sentence")).to_contain_text("a value of 19.50")
    expect(page.locator("#sentence")).to_contain_text("2 customers")
    page.click("#clear")
    page.click("#more-filters summary")
    page.fill("#min_customer_count", "2")
    assert list_sides(page) == [("MUG (A1)", "MUG (A2)"), ("MUG (A2)", "MUG (A1)")]


def test_comparison_plots_both_confidences_and_filters_by_status(open_page, write_report):
    baseline = [["tea", "milk"]] * 60 + [["jam", "bread"]] * 10
    current = [["tea", "lemon"]] * 60 + [["jam", "bread"]] * 9
    page = open_page(write_report(armining.compare(baseline, current, min_count=10)))
    expect(page.locator("#scatter-heading")).to_have_text("Baseline against current confidence")
    expect(page.locator("#legend > span")).to_have_text(["stable", "weaker", "stronger", "gone", "new"])
    new_rules, gone_rules = [("lemon", "tea"), ("tea", "lemon")], [("milk", "tea"), ("tea", "milk")]
    for status, expected_rules in {
        "stable": [("bread", "jam"), ("jam", "bread")],
        "changed": sorted(new_rules + gone_rules),
        "gone": gone_rules,
    }.items():
        page.select_option("#status", status)
        assert list_sides(page) == expected_rules
    assert sorted(row["confidence"] for row in read_table(page)) == ["100.0% → -", "100.0% → 0.00%"]
    expect(page.locator("#sentence")).to_contain_text("60 of 60 (100.0%) in the baseline")

    page.click("#clear")
    drag_box(page, (0.02, 0.02), (0.4, 0.4))  # a low baseline confidence, and a high current one
    assert list_sides(page) == new_rules
    expect(page.locator("#chips button")).to_contain_text("baseline confidence 0.00% to")


def test_comparison_names_categories(open_page, write_report):
    comparison = armining.compare(BASKETS[:50], BASKETS[50:], hierarchy=HIERARCHY, **MINING_OPTIONS)
    page = open_page(write_report(comparison), "search=meat&view=matrix&level=department")
    expect(page.locator("#matrix th[scope=row]", has_text="meat")).to_have_text("meat department")


def test_sequential_rule_keeps_the_order_of_its_events(open_page, write_report):
    sequences = [[["phone", "sim"], ["case"], ["cable"]], [["phone", "sim"], ["case"]], [["cable"]]]
    model = armining.mine_sequences({"events": sequences}, min_count=1, min_confidence=0)
    page = open_page(write_report(model), "antecedent=phone&antecedent=sim&antecedent=case")
    assert list_sides(page) == [("phone, sim → case", "cable")]
    expect(page.locator("#sentence")).to_contain_text(
        "Of the 2 sequences with phone and sim, then case, 1 later contains cable. That is 50.0%"
    )


@pytest.mark.parametrize(
    ("confidence", "expected_text"), [(0.75, "In the holdout it is 75.0%."), (None, "no such basket.")]
)
def test_evaluation_explains_both_confidences(open_page, write_report, tmp_path, confidence, expected_text):
    holdout_columns = {
        "holdout_confidence": pa.scalar(confidence, pa.float64()),
        "holdout_lift": 1.0,
        "meets_thresholds": True,
    }
    rules = [row | holdout_columns for row in enumerate_rules(SHOP_BASKETS)]
    page = open_page(write_report(save_rules(tmp_path / "evaluation", rules)))
    expect(page.locator("#sentence")).to_contain_text("Of the 2 mined baskets with milk")
    expect(page.locator("#sentence")).to_contain_text(expected_text)
