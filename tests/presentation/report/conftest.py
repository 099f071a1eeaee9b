import shutil
from itertools import product

import pytest
from playwright.sync_api import expect, sync_playwright

import armining
from armining.cli import main
from tests.presentation.report.sample_models import BASKETS, HIERARCHY, MINING_OPTIONS, mine_receipts

DESKTOP_OPTIONS = {"viewport": {"width": 1400, "height": 900}}
PHONE_OPTIONS = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="package")
def browser_pages():
    """Yield an offline desktop page and a phone page. Tests share them, since a new page is slow to open."""
    executable_path = shutil.which("chromium")
    if executable_path is None:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable_path, args=["--disable-gpu"])
        permissions = ["clipboard-read", "clipboard-write"]
        yield [
            browser.new_page(offline=True, permissions=permissions, **options)
            for options in (DESKTOP_OPTIONS, PHONE_OPTIONS)
        ]


@pytest.fixture
def open_page(browser_pages):
    """Yield a function that loads a report. Fail on a script error or a network request."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "request": lambda request: request.url.startswith("file:") or errors.append(request.url),
    }

    def load_report(path, fragment="", *, is_phone=False):
        page = browser_pages[is_phone]
        page.goto("about:blank")  # a change of only the fragment would keep the document
        page.goto(f"{path.as_uri()}#{fragment}")
        page.wait_for_selector("main[aria-busy=false]")
        return page

    for page, (event, listener) in product(browser_pages, listeners.items()):
        page.on(event, listener)
    yield load_report
    for page, (event, listener) in product(browser_pages, listeners.items()):
        page.remove_listener(event, listener)
    browser_pages[0].emulate_media(media="null")
    browser_pages[0].set_viewport_size(DESKTOP_OPTIONS["viewport"])
    assert errors == []


@pytest.fixture
def write_report(tmp_path):
    """Return a function that writes the report of a result, or of a saved one, and returns its path."""

    def write_result_report(result, **options):
        path = tmp_path / "shop.html"
        if isinstance(result, str):
            flags = [f"--{name}={value}" for name, value in options.items()]
            assert main(["report", result, "--output", str(path), *flags]) == 0
        else:
            result.report(path, **options)
        return path

    return write_result_report


@pytest.fixture(scope="package")
def shop_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "shop.html"
    armining.mine(BASKETS, **MINING_OPTIONS).report(path)
    return path


@pytest.fixture(scope="package")
def hierarchy_model():
    return armining.mine(BASKETS, hierarchy=HIERARCHY, **MINING_OPTIONS | {"max_length": 2})


@pytest.fixture(scope="package")
def receipts_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "receipts.html"
    mine_receipts().report(path)
    return path
