"""Downloading, copying and printing the filtered rules."""

import contextlib

import pytest
from playwright.sync_api import expect

import armining
from tests.presentation.report.page_actions import download_csv, parse_rules, read_csv, read_table
from tests.presentation.report.sample_models import (
    BASKETS,
    HIERARCHY,
    MINING_OPTIONS,
    RECEIPT_OPTIONS,
    RECEIPTS,
    build_receipt_table,
    mine_receipts,
    select_rules,
)
from tests.presentation.sample_rules import SPECIAL_CHARACTER_ITEMS

FORMULAS = ["=1+2", "+A1", "-A1", "@SUM(A1)", " =A1"]
FRAGMENT = "consequent=yogurt&min_support=1"
EXPECTED_RULES = select_rules(lambda rule: "yogurt" in rule["consequent"])
EXPECTED_CAPTION = f"{len(EXPECTED_RULES)} rules, highest lift first (consequent: yogurt; support ≥ 1%)"
RESULT_FACTORIES = {
    "groups, labels and values": mine_receipts,
    "hierarchy": lambda: armining.mine(BASKETS, hierarchy=HIERARCHY, **MINING_OPTIONS),
    "special characters": lambda: armining.mine(
        [[item, "-5"] for item in {*SPECIAL_CHARACTER_ITEMS, *FORMULAS}], **MINING_OPTIONS
    ),
    "comparison": lambda: armining.compare(
        build_receipt_table(), build_receipt_table(RECEIPTS[:6]), **RECEIPT_OPTIONS
    ),
    "sequences": lambda: armining.mine_sequences(
        {"events": [[["a", "b"], ["c -> d"], ["a"]], [["a"], ["b"]]]}, min_count=1, min_confidence=0
    ),
}


def parse_fields(rows):
    """Return the `(column, value)` pairs of `rows`. Two writers may format one number differently."""

    def parse_field(text):
        with contextlib.suppress(ValueError):
            return text if text.startswith("00") else float(text)
        return text

    return [[(name, parse_field(text)) for name, text in row.items()] for row in rows]


@pytest.mark.parametrize("create_result", RESULT_FACTORIES.values(), ids=RESULT_FACTORIES)
def test_download_equals_the_export(open_page, write_report, tmp_path, create_result):
    result = create_result()
    result.export(tmp_path / "rules.csv")
    expected_rows = parse_fields(read_csv(tmp_path / "rules.csv"))
    assert expected_rows
    assert parse_fields(download_csv(open_page(write_report(result)))) == expected_rows


def test_download_has_all_filtered_rules_in_the_displayed_order(open_page, shop_report):
    rows = download_csv(open_page(shop_report, f"{FRAGMENT}&sort=confidence&order=ascending"))
    assert parse_rules(rows) == EXPECTED_RULES
    confidences = [float(row["confidence"]) for row in rows]
    assert confidences == sorted(confidences)


def copy_table(page):
    page.click("#copy-table")
    expect(page.locator("#action-status")).to_contain_text("Copied")
    return page.evaluate("navigator.clipboard.readText()").splitlines()


def test_formulas_are_escaped_in_the_download_and_the_clipboard(open_page, write_report):
    model = armining.mine([[formula, "-5"] for formula in FORMULAS], **MINING_OPTIONS)
    page = open_page(write_report(model))
    expected_fields = {"-5", *(f"'{formula}" for formula in FORMULAS)}
    assert {row["antecedent"] for row in download_csv(page)} == expected_fields
    assert {line.split("\t")[0] for line in copy_table(page)[2:]} == expected_fields


def test_copied_table_has_all_filtered_rules_and_names_the_filters(open_page, shop_report):
    page = open_page(shop_report, FRAGMENT)
    caption, headings, *lines = copy_table(page)
    assert caption == EXPECTED_CAPTION
    rows = [dict(zip(headings.split("\t"), line.split("\t"), strict=True)) for line in lines]
    assert parse_rules(rows) == EXPECTED_RULES

    page.locator("#rules tbody").select_text()
    page.keyboard.press("ControlOrMeta+C")
    selected_lines = page.evaluate("navigator.clipboard.readText()").strip().splitlines()
    assert selected_lines == lines[:25]


def test_print_view_has_all_filtered_rules_and_names_the_filters(open_page, shop_report):
    page = open_page(shop_report, FRAGMENT)
    # The page empties the print view after printing.
    page.evaluate("addEventListener('afterprint', event => event.stopImmediatePropagation(), true)")
    page.click("#print")
    page.emulate_media(media="print")
    expect(page.locator("#print-view h2")).to_have_text(EXPECTED_CAPTION)
    assert parse_rules(read_table(page, "#print-view")) == EXPECTED_RULES
    assert len(EXPECTED_RULES) > len(read_table(page))
    expect(page.locator("#print-view tr").last).to_be_visible()
    expect(page.locator("#filters")).to_be_hidden()


def test_printing_thousands_of_rules_needs_confirmation(open_page, write_report):
    model = armining.mine([list("abcdefgh")], min_count=1, engine="local")
    page, messages = open_page(write_report(model)), []
    page.once("dialog", lambda dialog: (messages.append(dialog.message), dialog.dismiss()))
    page.click("#print")
    assert [message.partition("?")[0] for message in messages] == [f"Print all {3**8 - 2**9 + 1:,} rules"]
