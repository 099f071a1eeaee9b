"""The constrained types that option declarations share, and their input coercions."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field


def coerce_to_list(value: Any) -> Any:
    """Return a collection as a list, and wrap a scalar, a mapping or a model in a list of one element."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy and pandas
    is_single_element = isinstance(value, str | bytes | bytearray | Mapping | BaseModel)
    return list(value) if isinstance(value, Iterable) and not is_single_element else [value]


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _convert_path_to_string(value: Any) -> Any:
    return fspath(value) if isinstance(value, PathLike) else value


def _materialize_stream(table: Any) -> Any:
    """Read an Arrow stream into a table, because a run may read `table` more than once."""
    return table.read_all() if hasattr(type(table), "read_all") else _convert_path_to_string(table)


NameList = Annotated[list[str], BeforeValidator(coerce_to_list)]
ItemList = Annotated[list[Any], BeforeValidator(coerce_to_list)]
PositiveCount = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=1, le=2**62)]
FiniteFloat = Annotated[float, BeforeValidator(_reject_boolean), Field(allow_inf_nan=False)]
NonNegativeFloat = Annotated[FiniteFloat, Field(ge=0)]
Fraction = Annotated[FiniteFloat, Field(ge=0, le=1)]
PositiveFraction = Annotated[FiniteFloat, Field(gt=0, le=1)]
Location = Annotated[str, BeforeValidator(_convert_path_to_string), Field(min_length=1)]
TableArgument = Annotated[Any, BeforeValidator(_materialize_stream)]  # a path, "table:db.name", or a table
