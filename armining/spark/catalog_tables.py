"""The tables and views behind `table:db.x`, and the SQL that maintains them.

x_NAME_store    a Parquet table with a partition for each version
x_runs_store    a row for each committed version
x_NAME          a view: the rows of the latest committed version of each output partition
x_runs          a view: the manifest of each run
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyspark.sql import Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from armining.errors import OptionError, OutputError

RUNS_TABLE = "runs"

_VERSION_COLUMN = "armining_attempt"
_OWNERSHIP_COMMENT = "Kept by armining"


class CatalogTables(NamedTuple):
    """All tables and views of one target. A `table_name` is that of a result table, such as `rules`."""

    spark: SparkSession
    name_parts: Sequence[str]  # [catalog], [database], and the prefix of the table names

    @classmethod
    def from_name(cls, spark: SparkSession, name: str) -> CatalogTables:
        match = re.fullmatch(r"(?:(`[^`$]+`|\w+)\.)?(?:(`[^`$]+`|\w+)\.)?(`\w+`|\w+)", name, re.ASCII)
        if not match:
            raise OptionError(f"'table:{name}': give table:db.name, in letters, digits and underscores.")
        return cls(spark, [part.strip("`") for part in match.groups() if part])

    def format_view_name(self, table_name: str) -> str:
        return ".".join(map(_quote_name, [*self.name_parts[:-1], f"{self.name_parts[-1]}_{table_name}"]))

    def format_store_name(self, table_name: str) -> str:
        return self.format_view_name(f"{table_name}_store")

    def validate_names(self, table_names: Iterable[str]) -> None:
        """Raise OutputError if the database is missing, or a table or view exists that is not armining's."""
        catalog, database = self.spark.catalog, ".".join(map(_quote_name, self.name_parts[:-1]))
        if database and not catalog.databaseExists(database):
            raise OutputError(f"The database {database} does not exist. Create it, or name another.")
        for name in (*(self.format_view_name(name), self.format_store_name(name)) for name in table_names):
            if catalog.tableExists(name) and catalog.getTable(name).description != _OWNERSHIP_COMMENT:
                raise OutputError(
                    f"{name} exists, and armining did not create it. Rename it, or choose another output."
                )

    def has_runs_table(self) -> bool:
        return self.spark.catalog.tableExists(self.format_store_name(RUNS_TABLE))

    def get_location(self) -> str:
        """Return the directory of the runs table, under which all data files are stored."""
        properties = self.spark.sql(f"DESCRIBE TABLE EXTENDED {self.format_store_name(RUNS_TABLE)}").collect()
        return next(str(row[1]) for row in properties if row[0] == "Location")

    def list_committed_versions(self, partition: str | None) -> list[Row]:
        """Return `version_id` and `manifest` for each committed version of `partition`, the latest first."""
        runs = self.spark.table(self.format_store_name(RUNS_TABLE))
        runs = runs.where(F.col("output_partition").eqNullSafe(F.lit(partition)))
        return sorted(
            runs.select(F.col(_VERSION_COLUMN).alias("version_id"), "manifest").collect(), reverse=True
        )

    def list_output_partitions(self) -> list[str | None]:
        """Return the output partitions in descending order. None is a result that was saved without one."""
        return sorted(self.get_result_types(), key=lambda name: name or "", reverse=True)

    def find_latest_partition(self) -> str | None:
        """Return the output partition of the latest commit that has one."""
        runs = self.spark.table(self.format_store_name(RUNS_TABLE)).where("output_partition IS NOT NULL")
        latest = runs.orderBy(F.desc("published_at"), F.desc("output_partition")).select("output_partition")
        return next((str(row[0]) for row in latest.head(1)), None)

    def get_result_types(self) -> dict[str | None, str | None]:
        """Return the type of the current result of each output partition."""
        expressions = _VERSION_COLUMN, "output_partition", "get_json_object(manifest, '$.kind')"
        runs = self.spark.table(self.format_store_name(RUNS_TABLE)).selectExpr(*expressions).collect()
        return {partition: result_type for _, partition, result_type in sorted(runs)}

    def validate_columns(self, table_name: str, column_names: Iterable[str], keys: Iterable[str]) -> None:
        """Raise OutputError unless each view column comes from the data in all runs, or from `keys`."""
        view, new_columns = self.format_view_name(table_name), set(map(str.lower, column_names))
        view_columns, store_columns = (
            set(map(str.lower, self._list_columns(name)))
            for name in (view, self.format_store_name(table_name))
        )
        reserved_columns = {_VERSION_COLUMN, *(view_columns - store_columns)}
        if table_name != RUNS_TABLE:
            reserved_columns.add("run_id")
        if conflicts := new_columns & reserved_columns:
            raise OutputError(f"{view} needs the column {min(conflicts)} for itself. Rename the input's.")
        if conflicts := set(map(str.lower, keys)) & (store_columns - new_columns):
            raise OutputError(
                f"{view} has a column {min(conflicts)} from an earlier input, which this run lacks. Give "
                "output_partition another key."
            )

    def ensure_store_table(self, table_name: str, schema: StructType) -> None:
        """Create the store table of `table_name`, or add the columns of `schema` that it lacks."""
        store = self.format_store_name(table_name)
        self.spark.sql(
            f"CREATE TABLE IF NOT EXISTS {store} ({_format_ddl(schema)}, {_VERSION_COLUMN} STRING) "
            f"USING parquet PARTITIONED BY ({_VERSION_COLUMN}) COMMENT '{_OWNERSHIP_COMMENT}'"
        )
        types = {
            field.name.lower(): field.dataType.simpleString() for field in self.spark.table(store).schema
        }
        for field in schema:
            if (stored_type := types.get(field.name.lower())) not in (None, field.dataType.simpleString()):
                raise OutputError(
                    f"{self.format_view_name(table_name)} holds {field.name!r} as {stored_type}, and this "
                    f"run has {field.dataType.simpleString()}. Cast the input, or choose another output."
                )
        if missing_fields := [field for field in schema if field.name.lower() not in types]:
            self.spark.sql(f"ALTER TABLE {store} ADD COLUMNS ({_format_ddl(missing_fields)})")

    def ensure_view(self, table_name: str, keys: Sequence[str]) -> None:
        """Define the view of current rows, with `run_id` and a column for each of the partition `keys`."""
        view, store = self.format_view_name(table_name), self.format_store_name(table_name)
        view_columns = self._list_columns(view)
        store_columns = self.spark.table(store).drop(_VERSION_COLUMN).columns
        columns = {name: f"data.{_quote_name(name)}" for name in store_columns} | {"run_id": "run.run_id"}
        for key in (*view_columns, *keys):
            if key.lower() not in map(str.lower, columns):
                columns[key] = f"str_to_map(run.output_partition, '/', '=')[{_quote_literal(key)}]"
        if view_columns == list(columns):
            return
        query = f"""
            SELECT {", ".join(f"{value} AS {_quote_name(name)}" for name, value in columns.items())}
            FROM {store} data JOIN (
                SELECT output_partition, max({_VERSION_COLUMN}) AS version_id,
                    max_by(run_id, {_VERSION_COLUMN}) AS run_id
                FROM {self.format_store_name(RUNS_TABLE)} committed
                GROUP BY output_partition{", committed.run_id" if table_name == RUNS_TABLE else ""}
            ) run ON data.{_VERSION_COLUMN} = run.version_id"""
        if view_columns:
            self.spark.sql(f"ALTER VIEW {view} AS {query}")
        else:
            self.spark.sql(f"CREATE VIEW IF NOT EXISTS {view} COMMENT '{_OWNERSHIP_COMMENT}' AS {query}")

    def add_version_partition(self, table_name: str, version_id: str, directory: str) -> None:
        self.spark.sql(
            f"ALTER TABLE {self.format_store_name(table_name)} "
            f"ADD PARTITION ({_VERSION_COLUMN} = {_quote_literal(version_id)}) "
            f"LOCATION {_quote_literal(directory)}"
        )

    def drop_version_partition(self, table_name: str, version_id: str) -> None:
        self.spark.sql(
            f"ALTER TABLE {self.format_store_name(table_name)} "
            f"DROP IF EXISTS PARTITION ({_VERSION_COLUMN} = {_quote_literal(version_id)})"
        )

    def _list_columns(self, name: str) -> list[str]:
        return self.spark.table(name).columns if self.spark.catalog.tableExists(name) else []


def _quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _quote_literal(text: str) -> str:
    return "'" + re.sub(r"['\\$]", lambda match: f"\\u{ord(match[0]):04x}", text) + "'"


def _format_ddl(fields: Iterable[StructField]) -> str:
    text = StructType([StructField(field.name, field.dataType) for field in fields]).toDDL()
    if "${" in text:  # Spark substitutes variables before it parses, also inside backticks
        raise OutputError(f"A table's columns cannot have '${{' in their names: {text}. Rename them.")
    return text
