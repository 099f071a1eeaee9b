"""`PrefixSpan`, the drop-in replacement for that of `pyspark.ml.fpm`. `armining.ml` exports it."""

# ruff: noqa: N802, N803  The names are MLlib's.

import pyarrow as pa
from pyspark import keyword_only
from pyspark.ml import fpm
from pyspark.ml.wrapper import JavaParams
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType

from armining.errors import BudgetError, InputError, OptionError
from armining.execution.tables import ComputedTable
from armining.options.declarations import parse_options
from armining.options.sequence_options import SequenceOptions
from armining.readers.column_names import find_column, quote_identifier
from armining.spark.backend import SparkBackend
from armining.spark.engine import to_arrow_data_type
from armining.spark.tables import to_dataframe
lazy from armining.pipeline.sequence_mining import mine_sequence_input


class PrefixSpan(fpm.PrefixSpan):
    """Mine the frequent sequential patterns of a column of arrays of arrays.

    Args:
        minSupport: The minimum fraction of sequences that contain a pattern.
        maxPatternLength: The maximum number of items in a pattern.
        maxLocalProjDBSize: Accepted for compatibility. The planner chooses the partitions.
        sequenceCol: The column of sequences. Null sequences are skipped.
    """

    @keyword_only
    def __init__(
        self,
        *,
        minSupport: float = 0.1,
        maxPatternLength: int = 10,
        maxLocalProjDBSize: int = 32000000,
        sequenceCol: str = "sequence",
    ) -> None:
        JavaParams.__init__(self)  # unlike MLlib's constructor, this creates no JVM object
        self._setDefault(
            minSupport=0.1, maxPatternLength=10, maxLocalProjDBSize=32000000, sequenceCol="sequence"
        )
        self._set(**self._input_kwargs)

    def findFrequentSequentialPatterns(self, dataset: DataFrame) -> DataFrame:
        """Return `sequence` and `freq`. Mining is complete when this method returns."""
        field = dataset.schema[find_column(self.getSequenceCol(), dataset.columns, "sequenceCol")]
        if not (isinstance(field.dataType, ArrayType) and isinstance(field.dataType.elementType, ArrayType)):
            raise InputError(
                f"sequenceCol={field.name!r} is {field.dataType.simpleString()}: give arrays of arrays."
            )
        options, spark = self._build_options(field.name), dataset.sparkSession
        try:
            run = mine_sequence_input(
                SparkBackend(spark), dataset.select(quote_identifier(field.name)), options
            )
        except BudgetError as error:
            raise BudgetError(
                f"{error} With PrefixSpan, raise minSupport or lower maxPatternLength; other options need "
                "armining.mine_sequences."
            ) from None
        schema = pa.schema(
            [
                pa.field("sequence", to_arrow_data_type(field.dataType), False),
                pa.field("freq", pa.int64(), False),
            ]
        )
        batches = run.result.get_table("sequences").read_batches().map_records(_select_mllib_columns)
        return to_dataframe(ComputedTable(batches, schema), spark)

    def _build_options(self, sequence_col: str) -> SequenceOptions:
        if not self.getMinSupport() >= 0:
            raise OptionError(f"minSupport={self.getMinSupport()!r}: give a fraction from 0 to 1.")
        for name in ("maxPatternLength", "maxLocalProjDBSize"):
            if self.getOrDefault(name) < 1:
                raise OptionError(f"{name}={self.getOrDefault(name)!r}: give a positive integer.")
        is_reachable = self.getMinSupport() <= 1  # MLlib accepts a higher value, and finds nothing
        values = {
            "items_col": sequence_col,
            "min_support": (self.getMinSupport() or None) if is_reachable else None,
            "min_count": 1 if is_reachable else 2**62,
            "max_length": self.getMaxPatternLength(),
            "rules": False,
        }
        return parse_options(SequenceOptions, values)


def _select_mllib_columns(patterns: pa.RecordBatch) -> pa.RecordBatch:
    return patterns.select(["sequence", "support_count"]).rename_columns(["sequence", "freq"])
