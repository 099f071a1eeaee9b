"""Statistics of an input, and estimates of the number of itemsets at each support."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from armining.execution.resources import open_temporary_scope
from armining.kernels.structures.sets import get_set_count
from armining.options.declarations import Options
from armining.pipeline import support_estimation
from armining.pipeline.backend import Backend
from armining.pipeline.input_reading import read_input
from armining.presentation.dataset_profile import DatasetProfile
from armining.presentation.formatting import format_count
from armining.presentation.item_formatting import format_values
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset, find_most_frequent_items, validate_basket_count
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.item_labels import resolve_labels
from armining.transactions.side_tables import SideTables

_MAX_LISTED_ITEMS = 20
_LENGTH_QUANTILES = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


def profile_input(backend: Backend, data: Any, options: Options) -> DatasetProfile:
    """Read `data` once, and return its profile."""
    with open_temporary_scope():
        return _build_profile(*read_input(backend, data, options), options)


def _build_profile(
    dataset: TransactionDataset, encoding: ItemEncoding, side_tables: SideTables, options: Options
) -> DatasetProfile:
    engine, source = dataset.cached.engine, dataset.source
    validate_basket_count(dataset.basket_count, options.min_baskets)
    with engine.track_stage("estimate itemsets"):
        capacity = support_estimation.compute_item_capacity(dataset)
        distinct_item_count, top_items = find_most_frequent_items(
            dataset, max(capacity + 1, _MAX_LISTED_ITEMS)
        )
        items = arrays.combine_chunks(top_items["item"])
        sample = support_estimation.draw_sample(dataset, items[:capacity])
        max_omitted_count = top_items["count"][capacity].as_py() if distinct_item_count > capacity else 0
        estimates = support_estimation.estimate_itemset_counts(
            sample.baskets, dataset.basket_count, min(len(items), capacity), max_omitted_count
        )
    labels = resolve_labels(dataset, items[:_MAX_LISTED_ITEMS], options, side_tables)
    group_count = len(dataset.group_basket_counts[1]) if options.group_col else None
    remarks = [*source.remarks, *encoding.remarks]
    if group_count:
        remarks.append(f"The estimates are for all {format_count(group_count, 'group')} together.")
    return DatasetProfile(
        engine=engine.name,
        baskets=dataset.basket_count,
        distinct_items=distinct_item_count,
        layout=source.layout,
        group_count=group_count,
        basket_lengths=_summarize_lengths(sample.length_histogram),
        commonest_items=_to_item_rows(top_items[:_MAX_LISTED_ITEMS], labels, dataset.basket_count),
        dropped=dict(dataset.dropped_counts),
        sample_size=get_set_count(sample.baskets),
        ladder=[estimate._asdict() for estimate in estimates.estimates],
        explodes_at=estimates.over_limit_support,
        suggested_min_support=estimates.suggested_min_support,
        remarks=remarks,
    )


def _summarize_lengths(histogram: Counter[int]) -> dict[str, float] | None:
    if not histogram:
        return None
    lengths, counts = np.array(sorted(histogram.items())).T
    ranks = np.ceil(np.array(list(_LENGTH_QUANTILES.values())) * counts.sum())
    quantiles = lengths[np.searchsorted(np.cumsum(counts), ranks)].tolist()
    mean = float(np.average(lengths, weights=counts))
    return {"mean": mean, **dict(zip(_LENGTH_QUANTILES, quantiles, strict=True))}


def _to_item_rows(item_counts: pa.Table, labels: pa.Array | None, basket_count: int) -> list[dict[str, Any]]:
    """Return a JSON-serializable row for each item. An item that is not an integer becomes text."""
    items, counts = arrays.combine_chunks(item_counts["item"]), item_counts["count"].to_numpy()
    columns = {
        "item": items if pa.types.is_integer(items.type) else format_values(items),
        "label": pa.nulls(len(items)) if labels is None else labels,
        "count": counts,
        "support": counts / max(1, basket_count),
    }
    rows: list[dict[str, Any]] = pa.table(columns).to_pylist()
    return rows
