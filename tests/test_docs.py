"""The examples of the manual and of the docstrings run, and the manual's links resolve."""

import doctest
import importlib
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import armining
from armining import Model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read_text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(read_text(page))], ids=lambda page: page.name
)
def test_examples_run(spark, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"spark": spark}
    for example in PYTHON_BLOCK.findall(read_text(page)):
        exec(compile(example, page.name, "exec"), namespace)
    for value in namespace.values():
        if isinstance(value, Model):
            value.unpersist()


class OptionalOutputChecker(doctest.OutputChecker):
    """An example that shows no output may print anything."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


def test_docstring_examples_run(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    baskets = [["milk", "bread"], ["milk", "bread", "yogurt"], ["milk"], ["jam"]]
    for name in ("baskets", "carts", "february"):
        pq.write_table(pa.table({"items": baskets}), f"{name}.parquet")
    runner, dataframe = (
        doctest.DocTestRunner(OptionalOutputChecker()),
        spark.read.parquet(f"{tmp_path}/baskets.parquet"),
    )
    sources = [path for path in (ROOT / "armining").rglob("*.py") if ">>>" in read_text(path)]
    with armining.mine(baskets) as model:
        model.save("out")
        for path in sources:
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            namespace = {"armining": armining, "model": model, "baskets": dataframe}
            for test in doctest.DocTestFinder().find(importlib.import_module(name), extraglobs=namespace):
                runner.run(test)
    assert (runner.failures, runner.tries) == (0, sum(read_text(path).count(">>>") for path in sources))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_text(page)):
        linked_page = page.parent / target if target else page
        assert linked_page.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_text(linked_page), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read_text(PAGES[0])] == []
