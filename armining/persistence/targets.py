"""Output targets: a directory or a set of catalog tables, and optionally one output partition of it."""

from armining.errors import OptionError, OutputError
from armining.options.declarations import OutputOptions, parse_options
from armining.persistence.manifests import MODEL_TYPES
from armining.storage.paths import is_local_path, is_s3_path, parse_scheme


def validate_target_syntax(target: str, partition: str | None) -> None:
    """Raise OptionError if `target` is empty or `partition` is malformed."""
    if target in ("", "table:"):
        raise OptionError("The result's path is empty: give a directory, or table:db.name.")
    if target.casefold().startswith(("jdbc:", "iceberg://")):
        raise OptionError(
            f"A result cannot be saved at a URL of the scheme {target.partition(':')[0]!r}. "
            "Give a directory, or table:db.name."
        )
    if partition is not None:
        parse_options(OutputOptions, {"output_partition": partition})


def parse_table_name(target: str) -> str | None:
    """Return the name in a `target` of the form `table:NAME`, or None for a directory."""
    return target.removeprefix("table:") if target.startswith("table:") else None


def requires_spark(target: str) -> bool:
    """Return whether only Spark can read and write `target`."""
    is_arrow_path = is_local_path(target) or is_s3_path(target) or parse_scheme(target) == "iceberg"
    return parse_table_name(target) is not None or not is_arrow_path


def resolve_partition_directory(target: str, partition: str | None) -> str:
    """Return the directory of the output partition `partition`, which contains a complete result.

    >>> resolve_partition_directory("s3a://shop/rules/", "at=2027-01-02 03:00")
    's3a://shop/rules/at=2027-01-02 03%3A00'
    """
    if partition is None:
        return target
    return target.rstrip("/") + "/" + partition.replace("%", "%25").replace(":", "%3A")


def validate_overwrite(target: str, existing_type: str | None, result_type: str, overwrite: bool) -> None:
    """Raise OutputError unless a result of `result_type` may replace the one of `existing_type`.

    Only a model of its type replaces a model: any other result at `target` is probably a mistyped path.
    """
    if existing_type in MODEL_TYPES and result_type != existing_type:
        raise OutputError(f"{target} contains a model, which would be lost: choose another output.")
    if not overwrite:
        raise create_output_exists_error(target)


def create_output_exists_error(target: str) -> OutputError:
    return OutputError(
        f"{target} already contains a result. Choose another output, or replace it with --overwrite "
        "(overwrite=True)."
    )


def create_superseded_error(target: str) -> OutputError:
    return OutputError(
        f"A later run published to {target} while this one was writing, and its result was kept. "
        "Give each run its own output or output_partition."
    )
