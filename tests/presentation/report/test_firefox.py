"""The report in Firefox. Playwright cannot open a page in its extended support release, so Selenium does."""

import shutil

import pytest
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.presentation.report.page_actions import parse_rules, read_csv
from tests.presentation.report.sample_models import RULES, select_rules

YOGURT_RULES = select_rules(lambda rule: "yogurt" in rule["consequent"])


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def driver(download_directory):
    browser_path = shutil.which("firefox-esr") or shutil.which("firefox")
    driver_path = shutil.which("geckodriver")
    if not (browser_path and driver_path):
        pytest.skip("Firefox or geckodriver is not installed")
    options = FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)  # use browser.download.dir
    options.set_preference("browser.download.dir", str(download_directory))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with Firefox(options, FirefoxService(driver_path)) as driver:
        yield driver


def find_element(driver, selector):
    return driver.find_element(By.CSS_SELECTOR, selector)


def wait_until(driver, condition):
    WebDriverWait(driver, timeout=20, poll_frequency=0.02).until(lambda _: condition())


def wait_for_rule_count(driver, rule_count):
    wait_until(driver, lambda: find_element(driver, "#count").text.startswith(f"{rule_count} of "))


def test_filters_survive_reload_and_back(driver, shop_report, receipts_report):
    driver.get(shop_report.as_uri())
    wait_for_rule_count(driver, len(RULES))
    find_element(driver, "#consequent-picker").send_keys("yog", Keys.ENTER)
    wait_for_rule_count(driver, len(YOGURT_RULES))
    driver.refresh()
    wait_for_rule_count(driver, len(YOGURT_RULES))
    driver.back()
    wait_for_rule_count(driver, len(RULES))

    driver.get(receipts_report.as_uri())
    wait_for_rule_count(driver, 14)
    find_element(driver, "#group [value=France]").click()
    driver.get("about:blank")
    driver.back()
    wait_for_rule_count(driver, 2)
    assert find_element(driver, "#group").get_property("value") == "France"


def test_box_keyboard_and_views(driver, shop_report):
    driver.get(shop_report.as_uri())
    wait_for_rule_count(driver, len(RULES))
    plot = find_element(driver, "#scatter")
    driver.execute_script("arguments[0].scrollIntoView()", plot)
    ActionChains(driver, duration=0).drag_and_drop_by_offset(plot, 150, -100).perform()
    assert find_element(driver, "#chips").text.startswith("box: support")
    find_element(driver, "#clear").click()

    find_element(driver, "#rules th:last-child button").send_keys(Keys.ENTER)
    ActionChains(driver).send_keys(Keys.TAB, Keys.ARROW_DOWN, Keys.ENTER).perform()
    assert driver.switch_to.active_element == find_element(
        driver, "#rules tr:nth-child(2)[aria-current=true]"
    )
    assert find_element(driver, "#caption").text.endswith("lowest lift first")

    find_element(driver, "[data-view=matrix]").click()
    assert len(driver.find_elements(By.CSS_SELECTOR, "#matrix button")) == 6 * 5
    find_element(driver, "[data-view=item]").click()
    find_element(driver, "#subject-picker").send_keys("yog", Keys.ENTER)
    assert f"yogurt: {len(YOGURT_RULES)} rules" in find_element(driver, "#consequent-heading").text


def test_download_has_the_filtered_rules(driver, shop_report, download_directory):
    driver.get(f"{shop_report.as_uri()}#consequent=yogurt")
    wait_for_rule_count(driver, len(YOGURT_RULES))
    find_element(driver, "#download").click()
    path = download_directory / "shop.csv"
    wait_until(driver, lambda: path.exists() and path.stat().st_size)
    assert parse_rules(read_csv(path)) == YOGURT_RULES
