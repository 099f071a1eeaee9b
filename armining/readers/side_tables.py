"""Loading the small tables that the options `hierarchy`, `labels` and `item_supports` name."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from armining import limits
from armining.errors import InputError
from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError
from armining.readers.batch_reader import BatchReader, ReaderFactory
from armining.readers.column_names import find_column, format_names
from armining.transactions.record_batches import find_pandas_index_columns
from armining.transactions.side_tables import SideTables

_GENERATED_NAME = re.compile(r"_c\d+")


def load_side_tables(open_reader: ReaderFactory, options: InputOptions) -> SideTables:
    """Read each side table that `options` name, with the factory `open_reader`."""
    tables = {
        name: read_side_table(open_reader, data, name)
        for name in SideTables._fields
        if (data := getattr(options, name, None)) is not None
    }
    if "labels" in tables:
        tables["labels"] = _select_label_columns(tables["labels"], options)
    return SideTables(**tables)


def read_side_table(open_reader: ReaderFactory, data: Any, option_name: str) -> pa.Table:
    """Return `data`, the value of `option_name`, on the driver. A mapping has the columns `item` and `value`.

    The fields of a text file are strings. Its first line is a header, unless it is evidently data.
    """
    if isinstance(data, Mapping):
        data = {"item": list(data), "value": list(data.values())}
    try:
        reader = open_reader(data, InputOptions(layout="table"))
        table = _read_table(reader)
        if reader.is_text and _has_data_in_header(table):
            table = _read_table(open_reader(data, InputOptions(layout="table", header=False)))
    except InputError as error:
        problem = error.problem if isinstance(error, AmbiguousInputError) else error  # its commands mine
        raise InputError(f"{option_name}: {problem}") from None
    if len(table) > limits.MAX_SIDE_TABLE_ROWS:
        raise InputError(
            f"{option_name} has over {limits.MAX_SIDE_TABLE_ROWS:,} rows, the limit. "
            "Remove the items that do not occur in the data."
        )
    return table


def _read_table(reader: BatchReader) -> pa.Table:
    """Return up to one row more than the limit, without row indexes and unnamed empty columns."""
    table = reader.read_head(limits.MAX_SIDE_TABLE_ROWS + 1)
    unnamed = [name for name in table.column_names if reader.is_text and _GENERATED_NAME.fullmatch(name)]
    empty_names = [name for name in unnamed if table[name].null_count == len(table) > 0]
    index_names = [name for name in unnamed if name in reader.auxiliary_columns and table.num_columns > 2]
    return table.drop_columns(
        list({*empty_names, *index_names, *find_pandas_index_columns(table.column_names)})
    )


def _has_data_in_header(table: pa.Table) -> bool:
    """Return whether a column name recurs as a value of its column."""
    return any(
        pa.types.is_string(column.type) and pc.index(column, name).as_py() >= 0
        for name, column in zip(table.column_names, table.columns, strict=True)
    )


def _select_label_columns(table: pa.Table, options: InputOptions) -> pa.Table:
    """Return the items and their labels. The item column is the one named like `item_col`, or the first."""
    names = table.column_names
    if options.label_col is None and len(names) == 2:
        return table
    if options.label_col is None or len(names) < 2:
        raise InputError(
            f"labels has the columns {format_names(names)}. Give two, the item and then its name, or set "
            "label_col to the column of names."
        )
    label_name = find_column(options.label_col, names, "label_col")
    other_names = [name for name in names if name != label_name]
    item_col = (options.item_col or "").casefold()
    item_name = next((name for name in other_names if name.casefold() == item_col), other_names[0])
    return table.select([names.index(item_name), names.index(label_name)])
