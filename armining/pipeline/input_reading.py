"""The first stage of mining and profiling: read and encode an input, and check it for signs of misreading."""

from dataclasses import replace
from typing import Any

from armining.options.declarations import Options
from armining.pipeline.backend import Backend
from armining.readers.item_checks import check_items
from armining.readers.side_tables import load_side_tables
from armining.readers.sources import open_source
from armining.transactions.blocks import TransactionSource
from armining.transactions.dataset import TransactionDataset
from armining.transactions.encoded_reading import read_encoded_dataset
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.item_labels import has_labels
from armining.transactions.side_tables import SideTables
lazy from armining.transactions.label_entries import add_template_labels, expand_support_labels


def read_input(
    backend: Backend, data: Any, options: Options
) -> tuple[TransactionDataset, ItemEncoding, SideTables]:
    """Read `data` and the side tables in `options` once. The active scope owns the cached baskets."""
    with backend.engine.track_stage("read baskets"):
        source = open_source(backend.engine, backend.open_reader(data, options), options)
        return encode_input(source, options, load_side_tables(backend.open_reader, options))


def encode_input(
    source: TransactionSource,
    options: Options,
    side_tables: SideTables,
    reference: ItemEncoding | None = None,
) -> tuple[TransactionDataset, ItemEncoding, SideTables]:
    """Cache and check the baskets of `source`. Numeric columns get the intervals of `reference`, if given."""
    dataset, encoding = read_encoded_dataset(source, options, side_tables, reference)
    remarks = (*encoding.remarks, *check_items(dataset, options))
    if has_labels(options, side_tables):
        encoding = add_template_labels(encoding, dataset, options, side_tables)
        side_tables = expand_support_labels(dataset, options, side_tables)
    return dataset, replace(encoding, remarks=remarks), side_tables
