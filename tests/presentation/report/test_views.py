"""The report's item view, matrix, explanations and item names."""

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from armining.cli import main
from tests.presentation.report.page_actions import (
    assert_rule_count,
    assert_rules,
    get_plot_point,
    parse_rules,
    pick_item,
    read_table,
)
from tests.presentation.report.sample_models import (
    LONG_LABEL,
    RULES,
    list_rule_items,
    mine_receipts,
    select_rules,
)
from tests.presentation.sample_rules import (
    SHOP_BASKETS,
    SPECIAL_CHARACTER_ITEMS,
    add_labels,
    enumerate_rules,
    save_rules,
)


def read_matrix(page):
    return {
        (row[""], consequent): float(text)
        for row in read_table(page, "#matrix")
        for consequent, text in row.items()
        if consequent and text
    }


def test_item_view_lists_both_directions(open_page, shop_report):
    page = open_page(shop_report)
    page.get_by_role("button", name="Item", exact=True).click()
    pick_item(page, "subject", "yog")
    for side, heading in (("consequent", "What leads to yogurt"), ("antecedent", "What yogurt leads to")):
        rules = [rule for rule in RULES if "yogurt" in rule[side]]
        expect(page.locator(f"#{side}-heading")).to_contain_text(f"{heading}: {len(rules)} rules")
        rows = read_table(page, f"#{side}-rules")
        assert parse_rules(rows) <= select_rules(bool, rules)
        expected_lifts = sorted((rule["lift"] for rule in rules), reverse=True)[:10]
        assert [float(row["lift"]) for row in rows] == pytest.approx(expected_lifts, abs=0.0051)
    page.click("#consequent-all")
    assert_rules(page, select_rules(lambda rule: "yogurt" in rule["consequent"]))


def test_matrix_has_the_lift_of_each_pair(open_page, shop_report):
    page = open_page(shop_report, "view=matrix")
    pair_lifts, max_lifts = {}, {}
    for rule in sorted(RULES, key=lambda rule: rule["lift"]):
        cells = {(row, column): rule["lift"] for row in rule["antecedent"] for column in rule["consequent"]}
        max_lifts |= cells
        pair_lifts |= cells if len(cells) == 1 else {}
    assert read_matrix(page) == pytest.approx(pair_lifts, abs=0.0051)
    page.select_option("#cells", "all")
    assert read_matrix(page) == pytest.approx(max_lifts, abs=0.0051)
    page.get_by_role("button", name="beef ⇒ yogurt").click()
    assert_rules(
        page, select_rules(lambda rule: "beef" in rule["antecedent"] and "yogurt" in rule["consequent"])
    )


def test_categories_have_readable_names_and_a_matrix(open_page, write_report, hierarchy_model):
    page = open_page(write_report(hierarchy_model), "antecedent=department%3Dmeat&consequent=rye+bread")
    page.locator("#rules .rule-row", has_text="meat (department)").locator("td").last.click()
    expect(page.locator("#sentence")).to_contain_text("baskets with an item from meat (department),")
    for selector in ("#filters", "#explanation", "#graph", "#rules", "#frequent-items"):
        assert "department=" not in page.inner_text(selector)
    page.click("#clear")
    page.get_by_role("button", name="Matrix").click()
    page.select_option("#level", "department")
    # Each of these departments has one product.
    [lift] = [rule["lift"] for rule in RULES if list_rule_items(rule) == ["beef", "rye bread"]]
    assert read_matrix(page)["meat department", "bakery department"] == pytest.approx(lift, abs=0.0051)


def test_shared_and_truncated_labels_have_their_codes(open_page, receipts_report):
    page = open_page(receipts_report)
    expect(page.locator("#graph .antecedent small")).to_have_count(4)
    assert sorted(page.locator("#graph .antecedent small").all_inner_texts()) == ["A1", "A2", "B1", "B2"]
    for code in page.locator("#graph small").all():
        assert code.evaluate("element => element.scrollWidth <= element.clientWidth")
    assert ("MUG (A1)", "MUG (A2)") in [(row["antecedent"], row["consequent"]) for row in read_table(page)]


def test_long_names_without_codes_keep_their_endings(open_page, write_report, tmp_path):
    names = [f"{LONG_LABEL} LARGE", f"{LONG_LABEL} SMALL", f"pages/{'a' * 60}/page-1"]
    page = open_page(write_report(save_rules(tmp_path / "model", enumerate_rules([names]))))
    assert sorted(page.locator("#graph .antecedent").all_text_contents()) == names
    suffixes = page.locator("#graph .antecedent .name-suffix")
    assert sorted(suffixes.all_text_contents()) == [" LARGE", " SMALL", "aaa/page-1"]
    suffixes.first.scroll_into_view_if_needed()
    expect(suffixes.first).to_be_in_viewport(ratio=0.99)


def test_show_distinguishes_shared_labels(tmp_path, capsys):
    mine_receipts().save(tmp_path / "model")
    assert main(["show", str(tmp_path / "model"), "--group", "France"]) == 0
    assert "MUG (A1) => MUG (A2)" in " ".join(capsys.readouterr().out.split())


def test_row_and_point_select_the_explained_rule(open_page, write_report, tmp_path):
    page = open_page(write_report(save_rules(tmp_path / "model", enumerate_rules(SHOP_BASKETS))))
    expect(page.locator("#sentence")).to_have_text(
        "Of the 2 baskets with milk, 2 also contain tea. That is 100.0%, against 30.0% of all baskets: "
        "3.33 times as often."
    )
    page.mouse.click(*get_plot_point(page, 0.945, 0.095))  # the highest support and confidence
    expect(page.locator("#rule")).to_have_text("butter ⇒ bread")
    page.locator("#rules .rule-row").first.locator("td").last.click()
    expect(page.locator("#rules .explanation-row")).to_contain_text("Of the 2 baskets with milk")


def test_special_characters_stay_text(open_page, write_report, tmp_path):
    labels = dict(enumerate([*SPECIAL_CHARACTER_ITEMS, "<!--<script>", "<img src=x onerror=alert(1)>"]))
    rules = add_labels(enumerate_rules([[item, 99] for item in labels]), labels)
    most_frequent_items = [{"item": 0, "count": 1, "label": labels[0]}]
    directory = save_rules(
        tmp_path / "model", rules, commonest_items=most_frequent_items, remarks=["<i>note</i>"]
    )
    page = open_page(write_report(directory, consequent=99, by="conviction"))
    texts = {label.replace("\x1b", r"\x1b") for label in labels.values()}
    assert {row["antecedent"] for row in read_table(page)} == texts
    assert set(page.locator("#graph .antecedent .short-name > span").all_text_contents()) == texts
    assert read_table(page)[0]["conviction"] == "∞"
    page.get_by_role("button", name="Matrix").click()
    page.click("#antecedent-picker")
    expect(page.locator("main img, main i, main script")).to_have_count(0)
    page.go_back()
    page.click("#frequent-items button")
    assert_rule_count(page, 1)


def test_most_frequent_items_are_formatted_like_rule_items(open_page, write_report, tmp_path):
    rules = enumerate_rules([[{"sku": 1, "tag": b"\xffa"}, {"sku": 2, "tag": None}]], key=repr)
    most_frequent_items = [{"item": {"sku": 1, "tag": r"\xffa"}, "count": 1, "label": None}]
    page = open_page(write_report(save_rules(tmp_path / "model", rules, commonest_items=most_frequent_items)))
    page.locator("#frequent-items button", has_text="(sku=1; tag=0xff61)").click()
    expect(page.locator("#chips button")).to_have_count(1)
    assert_rule_count(page, 2)


def test_report_of_no_rules_renders_each_view(open_page, write_report, tmp_path):
    page = open_page(write_report(save_rules(tmp_path / "model", pa.Table.from_pylist(RULES)[:0])))
    for view in ("Item", "Matrix", "Rules"):
        page.get_by_role("button", name=view, exact=True).click()
        expect(page.locator("#empty-message")).to_have_text("There are no rules to show.")


def test_plot_is_drawn_when_a_collapsed_page_expands(open_page, shop_report):
    page = open_page(shop_report)
    page.set_viewport_size({"width": 1, "height": 1})
    page.reload()
    page.wait_for_selector("main[aria-busy=false]", state="attached")
    page.set_viewport_size({"width": 1400, "height": 900})
    expect(page.locator("canvas")).to_have_attribute("width", str(page.evaluate("scatter.clientWidth")))
