"""The report's filters, order and pages."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import armining
from tests.presentation.report.page_actions import (
    assert_rule_count,
    assert_rules,
    drag_box,
    get_plot_point,
    pick_item,
    read_print_view,
    read_table,
)
from tests.presentation.report.sample_models import (
    BASKETS,
    MINING_OPTIONS,
    RECEIPT_OPTIONS,
    RECEIPTS,
    RULES,
    build_receipt_table,
    list_rule_items,
    select_rules,
)


def test_each_side_has_its_own_filter(open_page, shop_report):
    page = open_page(shop_report)
    assert_rules(page, select_rules(bool))
    pick_item(page, "consequent", "YOG")
    assert_rules(page, select_rules(lambda rule: "yogurt" in rule["consequent"]))
    page.fill("#antecedent-picker", "butter")
    expect(page.get_by_role("option", name="butter")).to_have_text(["butter", "butter milk"])
    page.get_by_role("option", name="butter milk").click()
    assert_rules(
        page,
        select_rules(lambda rule: "yogurt" in rule["consequent"] and "butter milk" in rule["antecedent"]),
    )
    page.click("#clear")
    assert_rule_count(page, len(RULES))


def test_groceries_rules_that_lead_to_yogurt(open_page, write_report, public_data):
    model = armining.mine(public_data / "groceries_baskets.csv", min_support=0.001, min_confidence=0.8)
    page = open_page(write_report(model))
    pick_item(page, "consequent", "yogurt")
    expect(page.locator("#count")).to_have_text("16 of 413 rules")
    assert_rules(
        page, select_rules(lambda rule: "yogurt" in rule["consequent"], model.to_arrow().to_pylist())
    )


def test_search_term_matches_within_one_item(open_page, shop_report):
    page = open_page(shop_report)
    for search, required_items in {
        "butter milk": {"butter milk"},
        '"whole milk"': {"whole milk"},
        '"butter"': {"butter"},
        "bread RYE, yog": {"rye bread", "yogurt"},
    }.items():
        page.fill("#search", search)
        assert_rules(page, select_rules(lambda rule, items=required_items: items <= {*list_rule_items(rule)}))
    page.fill("#search", "beef yogurt")
    expect(page.locator("#empty-message")).to_have_text("No rule passes the filters.")


def test_category_matches_its_descendants(open_page, write_report, hierarchy_model):
    page, rules = open_page(write_report(hierarchy_model)), hierarchy_model.to_arrow().to_pylist()
    dairy_items = {"department=dairy", "butter", "butter milk", "whole milk", "yogurt"}
    page.fill("#search", "dairy")
    assert_rule_count(page, len(select_rules(lambda rule: dairy_items & {*list_rule_items(rule)}, rules)))
    page.click("#clear")
    page.fill("#consequent-picker", "dai")
    expect(page.locator("#consequent-options > *")).to_have_text(["dairy (department) category"])
    page.keyboard.press("Enter")
    assert_rule_count(page, len(select_rules(lambda rule: dairy_items & {*rule["consequent"]}, rules)))


def test_picker_completes_labels_and_codes(open_page, receipts_report):
    page = open_page(receipts_report)
    page.fill("#antecedent-picker", "mug")
    assert sorted(page.locator("#antecedent-options > *").all_text_contents()) == ["MUG (A1)", "MUG (A2)"]
    pick_item(page, "antecedent", "a2")
    assert [(row["antecedent"], row["consequent"]) for row in read_table(page)] == [("MUG (A2)", "MUG (A1)")]


def test_box_and_item_filters_combine_and_are_removed_separately(open_page, shop_report):
    page = open_page(shop_report)
    drag_box(page, (0.4, 0.1), (0.99, 0.7))
    min_x, max_x, min_y, max_y = map(float, parse_qs(urlsplit(page.url).fragment)["box"][0].split("_"))
    boxed_rules = select_rules(
        lambda rule: min_x <= rule["support"] <= max_x and min_y <= rule["confidence"] <= max_y
    )
    assert len(boxed_rules) < len(RULES)
    assert_rules(page, boxed_rules)

    item = page.locator("#graph .antecedent").first.text_content()
    item_rules = select_rules(lambda rule: item in list_rule_items(rule))
    page.locator("#graph .antecedent").first.click()
    assert_rules(page, boxed_rules & item_rules)
    page.locator("#chips button", has_text=item).click()
    assert_rules(page, boxed_rules)
    page.mouse.dblclick(*get_plot_point(page, 0.5, 0.5))
    expect(page.locator("#scatter-box")).to_be_visible()
    assert_rules(page, boxed_rules)

    page.locator("#frequent-items button").get_by_text(item, exact=True).click()
    page.locator("#chips button", has_text="box").click()
    expect(page.locator("#scatter-box")).to_be_hidden()
    assert_rules(page, item_rules)


def test_box_applies_to_a_newly_selected_group(open_page, receipts_report):
    page = open_page(receipts_report, "group=Germany&box=0.1_1_0.9_1")
    page.select_option("#group", "France")
    expect(page.locator("#scatter-box")).to_be_visible()
    assert [(row["Country"], row["confidence"]) for row in read_table(page)] == [("France", "100.0%")]


def test_group_has_its_own_totals_and_item_frequencies(open_page, receipts_report):
    page = open_page(receipts_report)
    expect(page.locator("#totals dd").first).to_have_text("12")
    page.select_option("#group", "France")
    expect(page.locator("#totals div")).to_have_text(["baskets in France5", "rules in France2"])
    expect(page.locator("#frequent-items button")).to_contain_text(["A1 80.0%", "A2 60.0%", "B1 20.0%"])


def test_null_group_is_selectable(open_page, write_report):
    receipts = build_receipt_table([*RECEIPTS, (None, 6, ["B1", "B2"])])
    page = open_page(write_report(armining.mine(receipts, **RECEIPT_OPTIONS)))
    page.select_option("#group", "null")
    assert_rule_count(page, 2)


def test_headings_describe_the_order(open_page, shop_report):
    page = open_page(shop_report)
    page.locator("#rules").get_by_role("button", name="lift").click()
    expect(page.locator("#caption")).to_have_text(f"{len(RULES)} rules, lowest lift first")
    expect(page.locator("#graph-heading")).to_contain_text("lowest lift first")
    expect(page.locator("#rules [aria-sort=ascending]")).to_have_text("lift")
    assert "highest" not in page.inner_text("main")
    lifts = [float(row["lift"]) for row in read_print_view(page)]
    assert lifts == pytest.approx(sorted(rule["lift"] for rule in RULES), abs=0.0051)
    page.select_option("#sort", "antecedent")
    assert read_table(page)[0]["antecedent"] == "beef"


@pytest.mark.parametrize(("measure", "factor"), [("lift", 1), ("confidence", 100), ("support", 100)])
def test_displayed_value_passes_as_a_minimum_and_a_maximum(open_page, shop_report, measure, factor):
    page = open_page(shop_report)
    rows = read_print_view(page)
    page.click("#more-filters summary")
    exact_values = {factor * rule[measure] for rule in RULES}
    displayed_texts = [row[measure] for row in rows if float(row[measure].rstrip("%")) not in exact_values]
    for text in displayed_texts[:2]:  # an exact comparison would exclude the row by one of the two bounds
        page.fill(f"#min_{measure}", text.rstrip("%"))
        page.fill(f"#max_{measure}", text.rstrip("%"))
        assert read_print_view(page) == [row for row in rows if row[measure] == text]
    assert displayed_texts


def test_partial_page_states_its_extent(open_page, write_report):
    page = open_page(write_report(armining.mine([*BASKETS, *[["tea", "jam"]] * 2], **MINING_OPTIONS), top=2))
    rule_count = len(RULES) + 2
    expect(page.locator("#scope")).to_contain_text(f"The 2 of highest lift among {rule_count} rules.")
    for apply_filter in (
        lambda: page.fill("#search", "beef"),
        lambda: pick_item(page, "consequent", "caviar"),
    ):
        apply_filter()
        expect(page.locator("#empty-message")).to_contain_text(
            f"partial: it has only 2 of {rule_count} rules"
        )
        page.click("#clear")


def test_next_page_opens_at_the_top_of_the_table(open_page, shop_report):
    page = open_page(shop_report)
    page.click("#next")
    expect(page.locator("#range")).to_have_text(f"26 to 50 of {len(RULES)}")
    expect(page.locator("#caption")).to_be_in_viewport()
    expect(page.locator("#rules .rule-row").first).to_be_in_viewport()
    assert read_table(page) == read_print_view(page)[25:50]
    page.fill("#search", "e")
    expect(page.locator("#range")).to_contain_text("1 to 25 of")
