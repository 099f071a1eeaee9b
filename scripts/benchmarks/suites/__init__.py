"""The benchmark suites. Each module of this package is one suite, with the module's name.

A suite module has a docstring, whose first line describes it, and these functions:

- `generate_cases(scale)` yields its `Case` objects. `scale` multiplies the size of generated inputs.
- `summarize_results(cases)`, which is optional, yields paragraphs to print below its table. `cases` maps
  case names to the records of `measurement.evaluate_case`.

It may also define its own runners (see `runners`) and inputs (see `dataset_store.Dataset`).
"""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any


def list_suite_names() -> list[str]:
    """Return the suite names in alphabetical order, without importing the suites."""
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def load_suite(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def summarize_suite(name: str, cases: Mapping[str, Any]) -> Iterable[str]:
    """Return the summary paragraphs of the suite `name` for the case records in `cases`."""
    summarize_results = getattr(load_suite(name), "summarize_results", None)
    return summarize_results(cases) if summarize_results else ()
