"""Use of the report with only a keyboard, and on a phone."""

from playwright.sync_api import expect

from tests.presentation.report.page_actions import assert_rule_count, assert_rules, get_plot_point
from tests.presentation.report.sample_models import RULES, select_rules


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_keyboard_operates_a_picker_and_removes_its_filter(open_page, shop_report):
    page = open_page(shop_report)
    page.keyboard.press("Tab")
    page.keyboard.type("butter")
    press_keys(page, "ArrowDown", "Enter")
    assert_rules(page, select_rules(lambda rule: "butter milk" in rule["antecedent"]))
    press_keys(page, "ArrowDown", "Escape")
    expect(page.locator("#antecedent-options")).to_be_hidden()
    page.locator("#chips button").press("Enter")
    assert_rule_count(page, len(RULES))
    expect(page.locator("#clear")).to_be_focused()


def test_table_keeps_the_focus_and_is_one_tab_stop(open_page, shop_report):
    page = open_page(shop_report)
    heading, rows = (
        page.locator("#rules").get_by_role("button", name="lift"),
        page.locator("#rules .rule-row"),
    )
    heading.press("Enter")
    expect(page.locator("#caption")).to_contain_text("lowest lift first")
    expect(heading).to_be_focused()
    press_keys(page, "Tab", "ArrowDown", "Enter")
    expect(rows.nth(1)).to_be_focused()
    expect(rows.nth(1)).to_have_attribute("aria-current", "true")
    press_keys(page, "Tab", "Tab")
    expect(page.locator("#next")).to_be_focused()
    press_keys(page, "Enter", "PageDown")
    expect(page.locator("#range")).to_contain_text("51 to 75")
    expect(rows.first).to_be_focused()
    item = rows.first.locator(".item").first.text_content()
    press_keys(page, "ArrowRight", "Enter")
    expect(page.locator("#chips button")).to_have_text([f"either side: {item}"])
    expect(page.locator("#rules :focus")).to_have_count(1)


def test_keyboard_operates_the_graph_and_the_matrix(open_page, shop_report):
    page = open_page(shop_report)
    page.focus("#print")
    press_keys(page, "Tab", "ArrowDown")
    item = page.text_content("#graph :focus")
    page.keyboard.press("Space")
    expect(page.locator("#chips button")).to_have_text([f"either side: {item}"])
    page.keyboard.press("Space")
    page.get_by_role("button", name="Matrix").press("Enter")
    page.focus("#cells")
    press_keys(page, "Tab", "ArrowRight", "ArrowDown")
    antecedent, consequent = page.get_attribute("#matrix :focus", "title").partition(":")[0].split(" ⇒ ")
    page.keyboard.press("Enter")
    expect(page.locator("#chips button")).to_have_text(
        [f"antecedent: {antecedent}", f"consequent: {consequent}"]
    )


def test_phone_displays_every_measure_without_horizontal_scrolling(open_page, receipts_report):
    page = open_page(receipts_report, is_phone=True)
    for view in ("Item", "Matrix", "Rules"):
        page.get_by_role("button", name=view, exact=True).tap()
        assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    page.locator("#rules .rule-row").first.scroll_into_view_if_needed()
    for measure in ("confidence", "lift", "customer count"):
        expect(page.locator(f"#rules td[data-heading='{measure}']").first).to_be_in_viewport(ratio=1)
    page.tap("#consequent-picker")
    expect(page.get_by_role("option", name="MUG (A2)")).to_be_in_viewport(ratio=1)
    page.get_by_role("option", name="MUG (A2)").tap()
    assert_rule_count(page, 1)


def test_swipe_over_the_plot_scrolls_and_does_not_filter(open_page, shop_report):
    page = open_page(shop_report, is_phone=True)
    x, y = get_plot_point(page, 0.5, 0.9)
    plot_top, session = page.locator("#scatter").bounding_box()["y"], page.context.new_cdp_session(page)
    for event_type, distance in (("touchStart", 0), ("touchMove", 100), ("touchMove", 200)):
        touch_points = [{"x": x - distance / 4, "y": y - distance}]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("top => scatter.getBoundingClientRect().y < top - 100", arg=plot_top)
    assert page.url.endswith("#")
    assert_rule_count(page, len(RULES))
