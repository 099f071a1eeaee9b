"""The result of a backtest as a terminal table, with its conclusions."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from rich.console import RenderableType

from armining.presentation.formatting import format_count
from armining.presentation.summaries import DisplayColumn
from armining.presentation.terminal import build_rules_table


def render_backtest(table: pa.Table, k: int, model_min_confidence: float) -> list[RenderableType]:
    """Return the lines that describe `table`, a backtest with `k` recommendations for each trial."""
    rows = table.to_pylist()
    baseline, *rule_rows = rows
    if not baseline["trial_count"]:
        return ["No basket has two or more items, so there is nothing to hide. Check the input's layout."]
    texts_by_name = {
        "method": [row["method"] for row in rows],
        "min_confidence": ["", *(f"{row['min_confidence']:g}" for row in rule_rows)],
        "hit_rate": [f"{row['hit_rate']:.2%}" for row in rows],
        "mean_reciprocal_rank": [f"{row['mean_reciprocal_rank']:.4f}" for row in rows],
        "coverage": [f"{row['coverage']:.1%}" for row in rows],
    }
    columns = [
        DisplayColumn(name=name, heading=name, texts=texts, is_number=name != "method")
        for name, texts in texts_by_name.items()
    ]
    return [
        f"{format_count(baseline['trial_count'], 'trial')}: each hides one item of a basket, and recommends "
        f"up to {k:,} from the rest.",
        build_rules_table(columns, "hit_rate"),
        "",
        *_iter_conclusions(baseline, rule_rows, model_min_confidence),
    ]


def _iter_conclusions(
    baseline: dict[str, Any], rule_rows: list[dict[str, Any]], model_min_confidence: float
) -> Iterator[str]:
    """Among equal results, the highest threshold is the best, since it needs the fewest rules."""
    best = max(
        rule_rows, key=lambda row: (row["hit_rate"], row["mean_reciprocal_rank"], row["min_confidence"])
    )
    threshold = f"min_confidence {best['min_confidence']:g}"
    rates = f"{best['hit_rate']:.2%} of hidden items found, against {baseline['hit_rate']:.2%}"
    if len(rule_rows) > 1:
        yield f"The best threshold is {threshold}."
    if best["hit_rate"] > baseline["hit_rate"]:
        yield f"At {threshold} the rules beat the popular items: {rates}."
        if losing := [
            f"{row['min_confidence']:g}" for row in rule_rows if row["hit_rate"] < baseline["hit_rate"]
        ]:
            yield f"At min_confidence {', '.join(losing)} the rules lose to the popular items."
        if best["min_confidence"] != model_min_confidence:
            command = f"armining rules MODEL --min-confidence {best['min_confidence']:g} --output DIR"
            yield f"To use the best threshold: {command}"
    else:
        verb = "lose to" if best["hit_rate"] < baseline["hit_rate"] else "only tie with"
        yield f"The rules {verb} the popular items{', even' * (len(rule_rows) > 1)} at {threshold}: {rates}."
        yield "Try lower --min-confidences, or mine again with a lower --min-support."
