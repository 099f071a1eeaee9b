"""The summary of a run, which is saved as its manifest."""

import json
import platform
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from os import PathLike, fsdecode
from typing import Any

import numba
import numpy as np
import pyarrow as pa

import armining
from armining.options.declarations import Options
from armining.persistence.manifests import FORMAT_VERSION
from armining.pipeline.backend import Backend
from armining.pipeline.itemset_search import SearchResult
from armining.pipeline.mining_result import GROUP_STATUSES, STATUS_MINED, CachedResult
from armining.presentation.formatting import format_count
from armining.redaction import redact_credentials, redact_json
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset, find_most_frequent_items

_MAX_LISTED_ITEMS = 20
_TEMPLATE_OPTIONS = {"antecedent", "consequent", "contains", "keep", "drop"}
_TABLE_OPTIONS = {"input", "hierarchy", "labels", "item_supports"}


def summarize_search(
    dataset: TransactionDataset, search_result: SearchResult, result: CachedResult, options: Options
) -> dict[str, Any]:
    """Return the summary fields that describe the input and the itemset search."""
    output, vocabulary = search_result.output, result.vocabulary
    distinct_item_count, top_items = find_most_frequent_items(dataset, _MAX_LISTED_ITEMS)
    if vocabulary.labels is not None:
        indices = arrays.find_indices(top_items["item"], vocabulary.items)
        labels = vocabulary.labels.take(pa.array(indices, mask=indices < 0))
        top_items = top_items.append_column("label", labels)
    top_item_rows = [{"label": None} | row for row in top_items.to_pylist()]
    min_counts = result.group_min_counts[result.group_statuses == STATUS_MINED]
    is_single_pass = output.candidate_count is None
    is_sample = options.strategy == "sampling" and is_single_pass
    itemset_count = int(search_result.mined.itemset_counts.sum())
    return {
        "baskets": dataset.basket_count,
        "distinct_items": distinct_item_count,
        "frequent_items": int((vocabulary.counts >= vocabulary.min_counts).sum()),
        "min_count": int(min(min_counts if len(min_counts) else result.group_min_counts, default=1)),
        "partitions": output.partition_count,
        "candidates": itemset_count if is_single_pass else output.candidate_count,
        "strategy": "sampling" if is_sample else "son",
        "sample_size": dataset.basket_count if is_sample else None,
        "passes": 1 if is_single_pass else 2,
        **output.manifest_fields,
        "layout": dataset.source.layout,
        "route": dataset.source.read_route,
        **describe_snapshot(dataset.source.snapshot),
        "dropped": dict(dataset.dropped_counts),
        "commonest_items": top_item_rows,
        "remarks": [
            *dataset.source.remarks,
            *result.encoding.remarks,
            *_describe_majority_items(top_item_rows, dataset.basket_count),
            *_describe_unit_count_groups(int((min_counts == 1).sum()), options),
        ],
        "encoding": result.encoding.to_saved()[0],
    }


def build_run_summary(
    search_fields: Mapping[str, Any], result: CachedResult, options: Options, backend: Backend
) -> dict[str, Any]:
    """Return a complete summary in JSON types.

    `search_fields` is the result of `summarize_search`, or the summary of an earlier run on the same search.
    """
    statuses = result.final_statuses
    status_counts = {status: int(np.sum(statuses == status)) for status in GROUP_STATUSES}
    test_count = result.scored.test_count
    fits_double = test_count is None or test_count < 10**308
    option_values = options.model_dump(exclude=_TABLE_OPTIONS)
    summary = {
        "kind": "model",
        "format_version": FORMAT_VERSION,
        "suggested_options": None,
        **search_fields,
        **describe_execution(backend, options.run_id),
        "itemsets": int(result.scored.itemset_counts.sum()),
        "rules": int(result.scored.rule_counts.sum()),
        "tests": test_count if fits_double else f"{Decimal(test_count or 0):.6e}",
        "groups": status_counts if options.group_col else None,
        "options": describe_options(dict(options) | option_values),
        "unsaved_options": [
            name
            for name, value in option_values.items()
            if name in _TEMPLATE_OPTIONS and not _is_round_trip_safe(value)
        ],
    }
    return to_json_types(summary)


def describe_snapshot(snapshot: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the summary field of the table version that was read, if the input is such a table."""
    return {} if snapshot is None else {"snapshot": dict(snapshot)}


def describe_execution(backend: Backend, run_id: str | None) -> dict[str, Any]:
    """Return the summary fields that identify a run on `backend`, with its timings and library versions."""
    return {
        "run_id": run_id or uuid.uuid4().hex,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "engine": backend.engine.name,
        "timings": {stage: round(seconds, 3) for stage, seconds in backend.engine.timings.items()},
        "versions": _collect_versions(backend),
    }


def _collect_versions(backend: Backend) -> dict[str, str | None]:
    """Return the versions of armining and its libraries. That of Spark is None on the local engine."""
    return {
        "armining": armining.__version__,
        "spark": backend.spark_version,
        "python": platform.python_version(),
        "numba": numba.__version__,
        "numpy": np.__version__,
        "pyarrow": pa.__version__,
    }


def to_json_types(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return `summary` in strict JSON types. NaN and infinities become strings."""
    converted: dict[str, Any] = json.loads(json.dumps(summary, default=_to_json_scalar), parse_constant=str)
    return converted


def describe_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with credentials redacted, and each in-memory table replaced by its type name."""

    def describe_value(name: str, value: Any) -> Any:
        if isinstance(value, str | PathLike):
            return redact_credentials(fsdecode(value))
        return f"<{type(value).__name__}>" if name in _TABLE_OPTIONS and value is not None else value

    return {name: describe_value(name, value) for name, value in options.items()}


def _is_round_trip_safe(value: Any) -> bool:
    """Return whether the template entries in `value` are unchanged when a manifest is written and read."""
    if isinstance(value, dict | list):
        return all(map(_is_round_trip_safe, value.values() if isinstance(value, dict) else value))
    if isinstance(value, bytes | bytearray):
        return str(_to_json_scalar(value)).encode() == value
    return not isinstance(value, str) or redact_json([value]) == [value]


def _to_json_scalar(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes | bytearray) else str(value)


def _describe_majority_items(item_rows: list[dict[str, Any]], basket_count: int) -> list[str]:
    """Return a remark on the items that occur in over half of the baskets, if there are any."""
    rows = [row for row in item_rows if 2 * row["count"] > basket_count]
    if not rows:
        return []
    names = ", ".join(
        f"{row['label'] or row['item']!r} ({row['count'] / basket_count:.0%})" for row in rows[:5]
    )
    return [
        f"In over half of the baskets: {names}{' and more' if len(rows) > 5 else ''}. "
        "Such items dominate the rules; exclude_items removes them, and min_lift drops their rules."
    ]


def _describe_unit_count_groups(group_count: int, options: Options) -> list[str]:
    """Return a remark if `min_support` alone gave `group_count` groups a minimum count of 1."""
    if (
        not (group_count and options.group_col)
        or options.min_count
        or options.top_k
        or not options.effective_min_support
    ):
        return []
    return [
        f"In {format_count(group_count, 'group')}, min_support equals one basket, so every subset of a "
        "basket is frequent. Set min_count too."
    ]
