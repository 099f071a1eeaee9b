"""The report's state in the URL fragment."""

from urllib.parse import quote

from playwright.sync_api import expect

from tests.presentation.report.page_actions import assert_rule_count, assert_rules, pick_item, read_table
from tests.presentation.report.sample_models import RULES, select_rules


def test_reload_and_copied_link_restore_the_view(open_page, shop_report):
    page = open_page(shop_report)
    pick_item(page, "consequent", "yogurt")
    page.fill("#min_support", "1")
    page.select_option("#sort", "confidence")
    page.click("#next")
    page.locator("#rules td.number").first.click()
    expected_text = page.inner_text("#rules-view")
    assert "Selected rule" in expected_text
    page.click("#copy-link")
    expect(page.locator("#action-status")).to_have_text("Copied the link.")
    link = page.evaluate("navigator.clipboard.readText()")
    assert link == page.url

    for restore_view in (page.reload, lambda: open_page(shop_report, link.partition("#")[2])):
        restore_view()
        assert_rules(page, select_rules(lambda rule: "yogurt" in rule["consequent"]))
        expect(page.locator("#chips button")).to_have_text(["consequent: yogurt", "support ≥ 1%"])
        expect(page.locator("#min_support")).to_have_value("1")
        assert page.inner_text("#rules-view") == expected_text


def test_back_undoes_one_filter_at_a_time(open_page, shop_report):
    page = open_page(shop_report)
    pick_item(page, "consequent", "yogurt")
    page.locator("#search").press_sequentially("beef")
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    expect(page.locator("#chips button")).to_have_text(["consequent: yogurt"])
    page.go_back()
    assert_rule_count(page, len(RULES))


def test_controls_and_table_agree_after_returning_to_the_page(open_page, receipts_report):
    page = open_page(receipts_report)
    page.select_option("#group", "Germany")
    page.goto("about:blank")
    page.go_back()
    assert_rule_count(page, 12)  # of three items: 6 rules of two items, and 6 of all three
    expect(page.locator("#group")).to_have_value("Germany")
    assert {row["Country"] for row in read_table(page)} == {"Germany"}


def test_invalid_fragment_values_get_their_defaults(open_page, shop_report):
    page = open_page(shop_report)
    expected_text = page.inner_text("main")
    for fragment in (
        "view=constructor&sort=__proto__&order=toString&level=x&cells=1&status=new&group=a",
        "page=-1&rule=99999&min_lift=NaN&max_lift=Infinity&min_unknown=1&min_support=",
        "page=1.5&rule=-0.5&box=1_0_1_0&__proto__=1&%=%%&%ED%A0%80",
        "box=-1e300_1e300_0_1&page=1e400",
    ):
        page.goto(f"{shop_report.as_uri()}#min_lift=99")
        assert_rule_count(page, 0)
        page.goto(f"{shop_report.as_uri()}#{fragment}")
        assert_rule_count(page, len(RULES))
        assert page.inner_text("main") == expected_text


def test_extreme_fragment_values_are_bounded(open_page, shop_report):
    many_items = "&".join(f"item={index}" for index in range(2000))
    page = open_page(shop_report, f"{many_items}&search={'x' * 50_000}&min_lift=1e308&box=0_0_0_0")
    expect(page.locator("#chips button")).to_have_count(50 + 3)
    expect(page.locator("#search")).to_have_value("x" * 500)
    page.goto(f"{shop_report.as_uri()}#page={len(RULES)}")
    expect(page.locator("#range")).to_contain_text(f"to {len(RULES)} of {len(RULES)}")


def test_markup_in_the_fragment_stays_text(open_page, receipts_report):
    markup = '"><img src=x onerror=alert(1)>'
    keys = ("search", "antecedent", "consequent", "item", "group", "subject")
    page = open_page(receipts_report, "view=item&" + "&".join(f"{key}={quote(markup)}" for key in keys))
    expect(page.locator("#chips button")).to_contain_text([markup] * 5)
    expect(page.locator("#item-name")).to_have_text(markup)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#print-view h2")).to_contain_text(markup)
    expect(page.locator("img")).to_have_count(0)
    assert_rule_count(page, 0)
