"""One row per basket as a DataFrame: for streams, and for columns that a round trip through Arrow alters."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from armining.options.declarations import InputOptions
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import quote_identifier
from armining.readers.sources import BlockConverter, resolve_row_layout
from armining.spark.dataframe_reader import DataFrameReader, SparkReader
from armining.spark.errors import translate_spark_errors
from armining.spark.readers import SparkParquetReader
from armining.transactions.layouts import Layout, convert_spark_batch

_MAX_LIMIT = 2**31 - 1


class DataFrameRows(NamedTuple):
    """The lazy DataFrame form of `BasketRows`."""

    dataframe: DataFrame
    layout: Layout
    is_aggregated: bool  # from `long` rows: the columns are the key, the group, and last the basket's items
    is_direct: bool  # whether `open_basket_rows` may read the same rows without the JVM

    def count_baskets(self, max_count: int) -> int:
        """Return the number of baskets, up to `max_count`. As in mining, a null array is no basket."""
        rows = self.dataframe
        with translate_spark_errors():
            if self.layout.name == "arrays":
                rows = rows.where(f"{quote_identifier(self.layout.item_cols[0])} IS NOT NULL")
            return rows.limit(min(max_count, _MAX_LIMIT)).count()

    def create_block_converter(self) -> BlockConverter:
        """Return the converter for batches of `dataframe`, in the types in which Spark sends them."""
        schema = DataFrameReader(self.dataframe).schema
        return partial(convert_spark_batch, self.layout, pa.schema(map(schema.field, self.layout.columns)))


def open_dataframe_rows(reader: BatchReader, options: InputOptions) -> DataFrameRows:
    """Return the rows of `reader`, from `open_spark_reader`, grouped by key in the `long` layout."""
    reader, layout = resolve_row_layout(reader, options)
    rows = cast(SparkReader, reader).to_dataframe(options.where)
    if layout.name != "long":
        is_direct = options.where is None and (reader.is_text or isinstance(reader, SparkParquetReader))
        return DataFrameRows(rows, layout, False, is_direct)
    item_col = layout.item_cols[0]
    key_cols = [name for name in dict.fromkeys([*layout.key_cols, layout.group_col]) if name is not None]
    attributes = [_aggregate_attribute(name) for name in layout.attribute_cols if name not in key_cols]
    rows = (
        rows.where(" AND ".join(f"{quote_identifier(name)} IS NOT NULL" for name in layout.key_cols))
        .groupBy(*map(quote_identifier, key_cols))
        .agg(*attributes, F.sort_array(F.collect_list(quote_identifier(item_col))).alias(item_col))
    )
    return DataFrameRows(rows, replace(layout, name="arrays", key_cols=()), True, False)


def _aggregate_attribute(name: str) -> Column:
    """Return the one value of the column `name` in a basket. The query fails if it has several."""
    column = F.col(quote_identifier(name))
    low, high = F.min(F.struct(column)), F.max(F.struct(column))
    message = F.format_string(
        "armining.errors.InputError: The column '%s' of attribute_cols must be constant within a basket, "
        "but one has %s and %s.",
        *(F.lit(name), low.cast("string"), high.cast("string")),
    )
    return F.when(low.eqNullSafe(high), F.first(column)).otherwise(F.raise_error(message)).alias(name)
