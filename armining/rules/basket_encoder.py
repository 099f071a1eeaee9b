"""Encoding of one basket of Python values. Only a value of an unexpected type goes through Arrow."""

import datetime
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from armining.errors import OptionError
from armining.kernels.rules.single_basket import ITEM_DTYPE
from armining.kernels.structures import sets
from armining.transactions import arrays
from armining.transactions.blocks import build_block
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.table_layout import build_column_block

_MAX_CACHED_CASTS = 1 << 16
_SCALAR_TYPES = (
    str,
    bytes,
    int,
    float,
    Decimal,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.generic,
)


class ArgumentTypeError(OptionError, TypeError):
    """An argument of `Recommender.recommend` has the wrong type."""


class ValueLookup[T](dict[Any, T]):
    """Maps each of the distinct `keys` to its entry in `values`, and any other scalar to `default`.

    A value of another type is first cast to that of `keys`. `argument` names the values in error messages.
    """

    def __init__(self, keys: pa.Array, values: Sequence[T], default: T, argument: str) -> None:
        python_keys, self._data_type = keys.to_pylist(), keys.type
        self._exact_type = (
            str if pa.types.is_string(keys.type) else int if pa.types.is_integer(keys.type) else None
        )
        super().__init__(
            zip(python_keys if self._exact_type else map(_to_key, python_keys), values, strict=True)
        )
        self._default, self._argument = default, argument
        self._find_cached = functools.lru_cache(_MAX_CACHED_CASTS, typed=True)(self._find_after_cast)

    def __missing__(self, value: Any) -> T:
        return self._default if type(value) is self._exact_type or value is None else self._find_cached(value)

    def find_value(self, value: Any) -> T:
        """Return `self[value]`, also for a struct that is a dict or a list."""
        return self._find_after_cast(value) if type(value).__hash__ is None else self[value]

    def _find_after_cast(self, value: Any) -> T:
        is_struct = pa.types.is_struct(self._data_type) and isinstance(value, dict | tuple | list)
        if not (is_struct or isinstance(value, _SCALAR_TYPES)):
            raise ArgumentTypeError(
                f"{self._argument} is {_describe_value(value)}: give a value of type {self._data_type}."
            )
        [converted] = arrays.convert_literals([value], self._data_type).to_pylist()
        return self._default if converted is None else self.get(_to_key(converted), self._default)


class BasketEncoder:
    """Converts a basket's items and their ancestors to indices into `items`, as bytes of `ITEM_DTYPE`."""

    def __init__(self, encoding: ItemEncoding, items: pa.Array) -> None:
        self._columns, keys = encoding.columns, items
        if encoding.hierarchy is not None:  # an infrequent item may have a frequent ancestor
            keys = arrays.factorize_values(pa.concat_arrays([items, encoding.hierarchy.nodes]))[0]
        block = encoding.encode_block(build_block(np.ones(len(keys), np.int64), keys))
        offsets, indices = sets.recode_items(block.baskets, arrays.find_indices(block.items, items))
        data, bounds = indices.astype(ITEM_DTYPE).tobytes(), (offsets * ITEM_DTYPE.itemsize).tolist()
        expansions = [data[start:stop] for start, stop in pairwise(bounds)]
        self._expansions = ValueLookup(keys, expansions, b"", "An item of basket")
        self._get_expansion = self._expansions.__getitem__
        self._format_cached = functools.lru_cache(_MAX_CACHED_CASTS, typed=True)(self._format_with_arrow)

    def encode_basket(self, basket: Any) -> bytes:
        """Encode `basket`: a collection of items, or a row of the model's columns."""
        if type(basket) is not list:
            if self._columns is not None and isinstance(basket, Mapping):
                return self.encode_row(basket, "basket")
            is_table = hasattr(basket, "columns")  # iterating over it yields no items
            if (
                is_table
                or not isinstance(basket, Iterable)
                or isinstance(basket, str | bytes | bytearray | Mapping)
            ):
                raise ArgumentTypeError(
                    f"basket is {_describe_value(basket)}: give a list of items, such as ['tea', 'milk']."
                )
            basket = list(basket)
        try:
            return b"".join(map(self._get_expansion, basket))
        except TypeError:  # an item is not hashable
            pass
        return b"".join(map(self._expansions.find_value, basket))

    def encode_row(self, row: Any, argument: str) -> bytes:
        """Encode the mapping `row` as items `column=value`. Nulls and unknown columns are ignored."""
        if self._columns is None:
            raise OptionError(f"{argument} is given, but the model has no attribute_cols: omit it.")
        if not isinstance(row, Mapping):
            raise ArgumentTypeError(
                f"{argument} is {_describe_value(row)}: give a mapping from column to value."
            )
        items = []
        for name, value in row.items():
            if value is None or (column := self._columns.resolve_column_name(str(name))) is None:
                continue
            intervals = self._columns.intervals[column]
            if intervals is None and type(value) is str:
                items.append(f"{column}={value}")
            elif intervals is not None and (
                type(value) is int or (type(value) is float and math.isfinite(value))
            ):
                items.append(f"{column}={intervals.format_bin_name(Decimal(repr(value)))}")
            elif isinstance(value, _SCALAR_TYPES):
                items += self._format_cached(column, value)
            else:
                raise ArgumentTypeError(
                    f"{argument}[{name!r}] is {_describe_value(value)}: give a scalar value."
                )
        return b"".join(map(self._get_expansion, items))

    def _format_with_arrow(self, column: str, value: Any) -> list[str]:
        """Return the item of `value` in `column`, or no item for NaN."""
        assert self._columns is not None
        block = self._columns.to_transaction_block(build_column_block(pa.record_batch({column: [value]})))
        items: list[str] = block.items.take(block.baskets.items).to_pylist()
        return items


def _to_key(value: Any) -> Any:
    """Return a hashable key for the result `value` of `to_pylist`. Every NaN becomes one object."""
    if isinstance(value, dict):
        return tuple(map(_to_key, value.values()))
    return math.nan if isinstance(value, float) and math.isnan(value) else value


def _describe_value(value: Any) -> str:
    return f"{value!r:.60}, of type {type(value).__name__}"
