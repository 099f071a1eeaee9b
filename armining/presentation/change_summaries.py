"""The text that is specific to a comparison: its summary, its glossary, and values before and after."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from armining.options.rule_options import CHANGE_STATUSES
from armining.persistence.manifests import ComparisonSummary
from armining.presentation.formatting import format_count, format_counts, format_measure
from armining.rules.rule_columns import INPUT_ROLES

CHANGE_DEFINITIONS = {
    "New": "rules meet the thresholds only in the current input, and changed significantly.",
    "Gone": "rules meet the thresholds only in the baseline, and changed significantly.",
    "Stronger": "rules meet the thresholds in both inputs, and their confidence rose significantly.",
    "Weaker": "rules meet the thresholds in both inputs, and their confidence fell significantly.",
    "Stable": "rules show no such change. They may have crossed a threshold by chance.",
    "Change size": "is the number of baskets by which the current count differs from what the baseline "
    "predicts. It is 0 for a stable rule.",
}
SIGNIFICANT_STATUSES: list[str] = [status for status in CHANGE_STATUSES if status != "stable"]
_DISPLAYED_MEASURES = ("support", "confidence", "lift")


def iter_comparison_lines(
    comparison: ComparisonSummary, options: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield the `(topic, line)` pairs for both inputs, the count of each status, and the test level."""
    for role, summary in zip(INPUT_ROLES, (comparison["baseline"], comparison["current"]), strict=True):
        condition = f" where {predicate}" if (predicate := options.get(f"{role}_where")) else ""
        counts = f"{format_count(summary['baskets'], 'basket')}{condition}"
        yield role.capitalize(), f"{counts}, {format_count(summary['rules'], 'rule')}"
        if dropped := {reason: count for reason, count in summary["dropped"].items() if count}:
            yield "Dropped", format_counts(dropped)
    yield "Changes", ", ".join(f"{count:,} {status}" for status, count in comparison["statuses"].items())
    level = f"significance {comparison['significance']:g}, correction {comparison['correction']}"
    yield "Tests", f"significant up to p = {comparison['max_p_value']:.2g} ({level})"


def describe_statuses(statuses: list[str]) -> str:
    """Return the phrase that follows "rules with" in the caption of a selection by `statuses`."""
    return (
        "a significant change" if statuses == SIGNIFICANT_STATUSES else f"the status {' or '.join(statuses)}"
    )


def format_change_columns(rules: pa.Table, sort_column: str) -> dict[str, list[str]]:
    """Return the status of `rules`, each main measure as `baseline → current`, and `sort_column`."""
    columns = {"status": rules["status"].to_pylist()}
    sort_measure = sort_column.removeprefix("baseline_").removeprefix("current_")
    for name in dict.fromkeys([*_DISPLAYED_MEASURES, sort_measure]):
        if name in rules.column_names:
            columns[name] = [format_measure(name, value) for value in rules[name].to_pylist()]
            continue
        before, after = (
            [format_measure(name, value) or "-" for value in rules[f"{role}_{name}"].to_pylist()]
            for role in INPUT_ROLES
        )
        columns[name] = list(map("{} → {}".format, before, after, strict=True))
    return columns
