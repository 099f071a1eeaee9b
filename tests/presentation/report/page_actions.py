"""Reading and operating a report in a Playwright page."""

import csv
import re

from playwright.sync_api import expect

_READ_CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


def read_table(page, selector="#rules"):
    """Return the rows of the table `selector` as dictionaries from heading to text."""
    headings, *rows = page.locator(f"{selector} tr:not(.explanation-row)").evaluate_all(_READ_CELLS)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def read_print_view(page):
    """Return the rows of the print view, which has the filtered rules of all pages."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return read_table(page, "#print-view")


def parse_rules(rows):
    return {tuple(frozenset(row[side].split(", ")) for side in ("antecedent", "consequent")) for row in rows}


def assert_rule_count(page, rule_count):
    expect(page.locator("#count")).to_have_text(re.compile(f"^{rule_count:,} of "))


def assert_rules(page, expected_rules):
    assert expected_rules
    assert_rule_count(page, len(expected_rules))
    assert parse_rules(read_print_view(page)) == expected_rules


def pick_item(page, picker_name, text):
    page.fill(f"#{picker_name}-picker", text)
    page.keyboard.press("Enter")


def get_plot_point(page, x_fraction, y_fraction):
    """Return the viewport coordinates of a point of the scatter plot, measured from its top left corner."""
    page.locator("#scatter").scroll_into_view_if_needed()
    box = page.locator("#scatter").bounding_box()
    return box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]


def drag_box(page, start_fractions, end_fractions):
    page.mouse.move(*get_plot_point(page, *start_fractions))
    page.mouse.down()
    page.mouse.move(*get_plot_point(page, *end_fractions), steps=2)
    page.mouse.up()


def download_csv(page):
    with page.expect_download() as download:
        page.click("#download")
    return read_csv(download.value.path())


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
