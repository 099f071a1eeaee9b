"""`Snapshot`: one version of a table, in terms that are independent of its table format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining.errors import ArminingError, InputError, OptionError
from armining.readers.files.directories import IMMUTABLE_MTIME, InputFile
from armining.storage.outages import raise_if_outage, summarize_storage_error
from armining.storage.paths import is_local_path, parse_scheme, strip_scheme_and_authority

# Metadata of a table's field, which identifies its column in a data file. Without either key, its name does.
FIELD_ID_KEY = b"PARQUET:field_id"
STORED_NAMES_KEY = b"armining:stored_names"  # a JSON list; used if the field or the file has no field IDs

type SnapshotDescription = dict[str, str | int | None]  # the manifest's key `snapshot`


class DataFile(NamedTuple):
    """A Parquet file of a snapshot. It is picklable."""

    file: InputFile
    partition_values: Mapping[str, pa.Scalar]  # by column name
    value_ranges: Mapping[str, tuple[pa.Scalar, pa.Scalar]] = {}  # inclusive bounds of temporal columns
    deletion_readers: Sequence[Callable[[], np.ndarray]] = ()  # each returns indices of deleted rows


class Snapshot(NamedTuple):
    schema: pa.Schema  # with the metadata above
    files: list[DataFile]
    description: SnapshotDescription
    remarks: Sequence[str] = ()


def create_input_file(uri: str, size: int) -> InputFile:
    """Return the file that a table's metadata names as `uri`, with no percent-encoding."""
    return InputFile(resolve_file_uri(uri), size, IMMUTABLE_MTIME)


def resolve_file_uri(uri: str) -> str:
    """Return `uri` as a path that tasks can open.

    >>> resolve_file_uri("s3a://shop/a.parquet"), resolve_file_uri("file:/shop/a.parquet")
    ('s3://shop/a.parquet', '/shop/a.parquet')
    """
    if is_local_path(uri):
        return strip_scheme_and_authority(uri)
    if parse_scheme(uri) in ("s3", "s3a", "s3n"):
        return f"s3:{uri.partition(':')[2]}"
    raise InputError(
        f"The table has the file {uri}, which is neither local nor on S3. Read the table in a Spark "
        "session that has the jar of its format."
    )


def create_feature_error(name: str, table_format: str, feature: str) -> InputError:
    return InputError(
        f"{name} is a table with {feature}, which armining cannot read by itself. Use engine='spark' in a "
        f"session that has the {table_format.title()} jar."
    )


@contextmanager
def translate_metadata_errors(name: str, table_format: str) -> Iterator[None]:
    """Raise any failure of the library of `table_format` to read the table `name` as an ArminingError."""
    try:
        yield
    except ArminingError:
        raise
    except ImportError as error:
        raise OptionError(
            f"Cannot read the {table_format.title()} table {name}: {error}. Install "
            f"armining[{table_format}], or use engine='spark' in a session that has the format's jar."
        ) from None
    except Exception as error:  # the libraries raise many unrelated types for damaged metadata
        raise_if_outage(error)
        raise InputError(
            f"Cannot read the {table_format.title()} table {name}: {summarize_storage_error(error)}."
        ) from None
