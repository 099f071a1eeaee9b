"""The size of an HTML report of 100,000 rules, and its response times in Chromium."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy from playwright.sync_api import sync_playwright

from scripts.benchmarks import runs
from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.cases import Case
from scripts.benchmarks.datasets import PublicFile
from scripts.benchmarks.runners.python_api import get_cached_model
from scripts.benchmarks.workers import RunContext
from scripts.benchmarks.workloads import RETAIL

_RULE_COUNT = 100_000
_WORKLOADS: dict[str, dict[str, Any]] = {
    "retail": {"data": RETAIL, "min_count": 12, "min_confidence": 0.05},  # thousands of distinct items
    "online_retail with labels, values and customers": {
        "data": PublicFile("online_retail.parquet"),
        "format": "parquet",
        "basket_col": "InvoiceNo",
        "item_col": "StockCode",
        "label_col": "Description",
        "value_expr": "Quantity * UnitPrice",
        "customer_col": "CustomerID",
        "min_count": 80,
        "min_confidence": 0.3,
    },
}
# The control and the value of each step. Most keep nearly all rules, which is the slowest case to draw.
_STEPS = {
    "filter": [
        ("search", "2"),
        ("search", ""),
        ("min_lift", "1"),
        ("min_confidence", "10"),
        ("consequent-picker", "2"),
        ("antecedent-picker", "3"),
        ("clear", ""),
    ],
    "sort": [("sort", "confidence"), ("sort", "antecedent")],
}
# Returns the milliseconds from the input event to the end of the next frame.
_STEP_SCRIPT = """async ([id, value]) => {
  const [control, previousUrl, start] = [document.getElementById(id), location.href, performance.now()];
  control.value = value;
  for (const type of id === "clear" ? ["click"] : ["input", "change"]) control.dispatchEvent(new Event(type));
  if (control.role === "combobox") control.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  if (location.href === previousUrl) throw new Error(`Setting ${id} did not change the state`);
  return performance.now() - start;
}"""


def generate_cases(scale: float) -> Iterator[Case]:
    for name, options in _WORKLOADS.items():
        create_run = functools.partial(runs.create_local_run, **options)
        yield Case(f"{name}: write 100,000 rules", create_run(write_report), goals={"megabytes": 10})
        yield Case(f"{name}: open", create_run(operate_page, action="open"))
        yield Case(
            f"{name}: slowest filter", create_run(operate_page, action="filter"), goals={"seconds": 0.1}
        )
        yield Case(f"{name}: slowest sort", create_run(operate_page, action="sort"))


def write_report(context: RunContext, data: Path, **options: Any) -> DeferredAnswer:
    model, path = get_cached_model(data, **options), context.output_path.with_suffix(".html")
    if model.summary["rules"] < _RULE_COUNT:
        raise RuntimeError(f"The model has {model.summary['rules']:,} rules, fewer than {_RULE_COUNT:,}")
    with context.measure_time():
        model.report(path, top=_RULE_COUNT)
    byte_count = path.stat().st_size
    return lambda: {"rules": _RULE_COUNT, "bytes": byte_count}


def operate_page(context: RunContext, data: Path, action: str, **options: Any) -> None:
    """Measure the loading of a report in a new browser, or the slowest step of `action` after that."""
    path = context.output_path.with_suffix(".html")
    get_cached_model(data, **options).report(path, top=_RULE_COUNT)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 1000})

        def open_report() -> None:
            page.goto(path.as_uri())
            page.wait_for_selector("main[aria-busy=false]")

        if action == "open":
            with context.measure_time():
                open_report()
        else:
            open_report()
            context.measure_reported_time(
                lambda: max(page.evaluate(_STEP_SCRIPT, step) for step in _STEPS[action]) / 1000
            )
