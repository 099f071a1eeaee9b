"""JSON files through Spark's reader, with guards against the cases in which it silently loses data."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, StringType, StructField, StructType

from armining.errors import InputError
from armining.readers.column_names import quote_identifier
from armining.readers.json_chunks import JsonStructure
from armining.spark.dataframe_reader import build_raise_error_sql, translate_open_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from armining.spark.file_listing import SessionListing

_LONG_INTEGER = r"^-?[0-9]{16,}(\.0*)?$"
_ADJACENT_DOCUMENTS = r"[}\]][ \t]*[\r\n]\s*[{\[]"  # cannot occur inside one JSON document
# The strings and punctuation since the previous match, and then a number.
_NEXT_NUMBER = (
    r'\G((?:"(?:[^"\\]++|\\.)*+"|[^"0-9-]++)*+)'
    r"(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)"
)

type _FieldPath = tuple[str, ...]


def read_json_dataframe(listing: SessionListing, structure: JsonStructure, encoding: str | None) -> DataFrame:
    """Return the rows of the JSON files of `listing`, whose first file has `structure`."""
    if structure.is_document:
        _validate_single_documents(listing)
    if structure.has_arrays:
        return _read_item_arrays(listing, structure.is_document, encoding or "utf-8")
    settings = {"mode": "FAILFAST", "multiLine": structure.is_document}
    read_json = partial(
        listing.read_dataframe, "json", **settings, **({"encoding": encoding} if encoding else {})
    )
    return _read_exact_integers(read_json, listing.name)


def _read_item_arrays(listing: SessionListing, is_document: bool, encoding: str) -> DataFrame:
    """Return the column `items`, from an array in each line or from one array of arrays in each file."""
    problem = "is no JSON array of arrays" if is_document else "has a line that is no JSON array"
    failure = build_raise_error_sql("_metadata.file_path", f"' {problem}: '", "left(value, 80)")
    rows = listing.read_dataframe("text", wholetext=is_document).where(r"value RLIKE '\\S'")
    text = "value" if encoding == "utf-8" else f"decode(binary(value), {encoding!r})"
    text = rf"trim(LEADING '\uFEFF' FROM {text})"  # a byte-order mark
    text = f"""regexp_replace({text}, r'{_NEXT_NUMBER}', '$1"$2"')"""  # from_json would round a fraction
    if is_document:
        items = f"explode(coalesce(from_json({text}, 'array<array<string>>'), {failure}))"
    else:
        items = f"IF(trim(value) = 'null', NULL, coalesce(from_json({text}, 'array<string>'), {failure}))"
    return rows.selectExpr(f"{items} AS items", "*").drop("value")


def _validate_single_documents(listing: SessionListing) -> None:
    """Raise InputError if a file has several documents: in multiline mode Spark reads only the first."""
    with translate_open_errors(listing.name):
        contents = listing.read_dataframe("text", wholetext=True, recursiveFileLookup=True)
        row = contents.where(F.col("value").rlike(_ADJACENT_DOCUMENTS)).select("_metadata.file_path").first()
    if row is not None:
        raise InputError(
            f"{row[0]} has several JSON documents, but {listing.files[0].path} starts with one that spans "
            "lines. Write one object per line in every file, or one array of objects per file."
        )


def _read_exact_integers(read_json: Callable[..., DataFrame], name: str) -> DataFrame:
    """Call `read_json`, and retype the fields in which a long integer would be rounded to a double.

    Such a field becomes a decimal, or a string if its values need more than 38 digits.
    """
    frame = read_json()
    paths = [path for path, data_type in _get_leaves(frame.schema) if data_type == DoubleType()]
    if not paths:
        return frame
    text_schema = _replace_leaves(frame.schema, dict.fromkeys(paths, StringType()))
    tests = [
        F.bool_or(
            _has_long_integer(F.col(quote_identifier(path[0])), frame.schema[path[0]].dataType, path[1:])
        )
        for path in paths
    ]
    with translate_open_errors(name):
        (flags,) = read_json(schema=text_schema).agg(*tests).collect()
    if not any(flags):
        return frame
    decimal_types = dict(_get_leaves(read_json(prefersDecimal=True).schema))
    exact_types = {
        path: StringType() if decimal_types[path] == DoubleType() else decimal_types[path]
        for path, flag in zip(paths, flags, strict=True)
        if flag
    }
    return read_json(schema=_replace_leaves(frame.schema, exact_types))


def _get_leaves(data_type: DataType, path: _FieldPath = ()) -> Iterator[tuple[_FieldPath, DataType]]:
    if isinstance(data_type, StructType):
        for field in data_type:
            yield from _get_leaves(field.dataType, (*path, field.name))
    elif isinstance(data_type, ArrayType):
        yield from _get_leaves(data_type.elementType, path)
    else:
        yield path, data_type


def _replace_leaves(
    data_type: DataType, types: dict[_FieldPath, DataType], path: _FieldPath = ()
) -> DataType:
    if isinstance(data_type, StructType):
        return StructType(
            [
                StructField(field.name, _replace_leaves(field.dataType, types, (*path, field.name)))
                for field in data_type
            ]
        )
    if isinstance(data_type, ArrayType):
        return ArrayType(_replace_leaves(data_type.elementType, types, path))
    return types.get(path, data_type)


def _has_long_integer(column: Column, data_type: DataType, path: _FieldPath) -> Column:
    if isinstance(data_type, StructType):
        return _has_long_integer(column.getField(path[0]), data_type[path[0]].dataType, path[1:])
    if isinstance(data_type, ArrayType):
        return F.exists(column, lambda element: _has_long_integer(element, data_type.elementType, path))
    return column.rlike(_LONG_INTEGER)
