"""Weka's ARFF files, which SciPy parses on the driver."""

import csv
import io
import re

import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.io.arff import loadarff

from armining.errors import InputError, OptionError
from armining.options.declarations import InputOptions
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing
from armining.readers.memory_reader import MemoryReader
from armining.readers.text.decoding import decode_chunks
from armining.readers.text.file_splits import CHUNK_BYTES, open_file

_UNSUPPORTED_FORMS = {
    "sparse rows": r"(?m)^\s*\{",
    "instance weights": r"(?m),\s*\{[\d.]+\}\s*$",
    "a string attribute": r"(?im)^\s*@attribute\s.*\sstring\s*$",
    "a relational attribute": r"(?im)^\s*@attribute\s.*\srelational\s*$",
    "a nominal value that is not ASCII": r"(?im)^\s*@attribute\s[^{\n]*\{.*[^\x00-\x7f]",
}


def open_arff_reader(listing: FileListing, options: InputOptions) -> MemoryReader:
    """Return the rows of `listing`. Nominal attributes are strings, and `?` is null."""
    if not listing.is_local:
        raise InputError(f"{listing.name} is ARFF, which is read only from local files. Copy it first.")
    tables = [_read_table(file, options.encoding or "utf-8") for file in listing.files]
    for file, table in zip(listing.files, tables, strict=True):
        if table.schema != tables[0].schema:
            raise InputError(
                f"{file.path} has other attributes than {listing.files[0].path}. Exclude it with a glob."
            )
    return MemoryReader(pa.concat_tables(tables))


def _read_table(file: InputFile, encoding: str) -> pa.Table:
    text = "".join(decode_chunks(open_file(file, CHUNK_BYTES), encoding))
    for form, pattern in _UNSUPPORTED_FORMS.items():
        if re.search(pattern, text):
            raise InputError(
                f"{file.path} has {form}, which SciPy's ARFF reader cannot read. Save it as CSV."
            )
    try:
        records, metadata = loadarff(io.StringIO(text))
    except ImportError:
        raise OptionError(f"{file.path} is ARFF: install armining[arff] to read it.") from None
    except (OSError, ValueError, IndexError, NotImplementedError, StopIteration, csv.Error) as error:
        reason = str(error) or "it has no @data line"
        raise InputError(
            f"Cannot read {file.path} as ARFF: {reason}. Correct it, or save it as CSV."
        ) from None
    columns = [pa.array(records[name], from_pandas=True) for name in metadata.names()]
    return pa.table(
        list(map(_convert_column, columns)), names=[name.strip("'\"") for name in metadata.names()]
    )


def _convert_column(column: pa.Array) -> pa.Array:
    if not pa.types.is_binary(column.type):
        return column
    values = column.cast(pa.string())
    return pc.if_else(pc.equal(values, "?"), None, values)
