"""Labels in options that name items. An entry is a label only if it names no item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from armining.options.declarations import Options
from armining.transactions import arrays
from armining.transactions.casting import cast_or_null
from armining.transactions.dataset import TransactionDataset
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.item_labels import find_label_items, match_labels
from armining.transactions.key_matching import match_keys
from armining.transactions.side_tables import SideTables
from armining.transactions.vocabulary import Vocabulary


def add_template_labels(
    encoding: ItemEncoding, dataset: TransactionDataset, options: Options, side_tables: SideTables
) -> ItemEncoding:
    """Return `encoding` with the items of each template entry of `options` that is a label in `dataset`."""
    entries = [entry for _, entry in options.template_entries]
    if not entries:
        return encoding
    unmatched = encoding.find_unmatched_entries(entries, dataset)
    return encoding.with_label_items(find_label_items(dataset, options, side_tables, unmatched))


def add_model_labels(encoding: ItemEncoding, vocabulary: Vocabulary, entries: Sequence[Any]) -> ItemEncoding:
    """Return `encoding` with the items of each of `entries` that is a label in `vocabulary`."""
    if vocabulary.labels is None or not entries:
        return encoding
    is_item = arrays.find_indices(encoding.parse_items(list(entries)), vocabulary.items) >= 0
    names = [entry for entry, is_known in zip(entries, is_item, strict=True) if not is_known]
    return encoding.with_label_items(match_labels(vocabulary.items, vocabulary.labels, names))


def expand_support_labels(
    dataset: TransactionDataset, options: Options, side_tables: SideTables
) -> SideTables:
    """Replace each label among the keys of `side_tables.item_supports` by its items that have no own row."""
    table = side_tables.item_supports
    if table is None or table.num_columns != 2:
        return side_tables
    keys, item_type = arrays.combine_chunks(table[0]), dataset.source.item_type
    items, codes = arrays.factorize_values(cast_or_null(keys, item_type))
    is_absent = match_keys(dataset, items, items[:0], is_numeric=False).is_unused[codes]
    rows = np.flatnonzero(is_absent & keys.is_valid().to_numpy(zero_copy_only=False))
    label_items = find_label_items(dataset, options, side_tables, keys.take(rows).to_pylist())
    is_label, parts = np.zeros(len(table), bool), []
    for row, key in zip(rows.tolist(), keys.take(rows).to_pylist(), strict=True) if label_items else ():
        if (labeled := label_items.get(str(key))) is not None:
            is_label[row] = True
            labeled = arrays.convert_literals(labeled, item_type)
            labeled = labeled.filter(arrays.find_indices(labeled, items) < 0)
            parts.append(
                table.take(np.full(len(labeled), row)).set_column(0, "item", labeled.cast(pa.string()))
            )
    if not parts:
        return side_tables
    others = table.set_column(0, "item", keys.cast(pa.string())).filter(~is_label)
    return side_tables._replace(item_supports=pa.concat_tables([others, *parts]))
