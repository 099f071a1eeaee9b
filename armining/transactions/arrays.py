"""Factorization, lookup, sorting and hashing of Arrow arrays of any type, including structs."""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.kernels.encoding.basket_encoding import hash_bytes, hash_integers
from armining.kernels.structures.sets import CodeArray
from armining.transactions.numpy_conversion import convert_to_arrow, convert_to_numpy

_STRUCT_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def combine_chunks(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `values` as one contiguous array."""
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def is_numeric_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is an integer, floating-point or decimal type."""
    return bool(
        pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)
    )


def normalize_zeros(values: pa.Array) -> pa.Array:
    """Replace -0.0 in `values` by 0.0, so that both have one hash."""
    return pc.add(values, pa.scalar(0, values.type)) if pa.types.is_floating(values.type) else values


def factorize_values(values: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, CodeArray]:
    """Return the distinct `values`, including null, and the index of each value among them."""
    values = combine_chunks(values)
    if pa.types.is_null(values.type):
        return values[:1], np.zeros(len(values), np.int32)
    if not pa.types.is_struct(values.type):
        encoded = pc.dictionary_encode(values, null_encoding="encode")
        return encoded.dictionary, convert_to_numpy(encoded.indices)
    columns = values.flatten()
    if len(columns) == 1 and not values.null_count:
        distinct, codes = factorize_values(columns[0])
        return pa.StructArray.from_arrays([distinct], fields=list(values.type)), codes
    if values.null_count:
        codes = values.is_valid().to_numpy(zero_copy_only=False).astype(np.int32)
    else:
        codes = factorize_values(columns.pop(0))[1]
    for column in columns:
        codes = factorize_values(pa.array(pack_code_pairs(codes, factorize_values(column)[1])))[1]
    return values.take(find_representative_rows(codes)), codes


def factorize_groups(groups: pa.Array | None) -> tuple[pa.Array, CodeArray | None]:
    """Return a block's `groups` and `group_indices`, given each basket's group or None if ungrouped."""
    return (pa.nulls(1), None) if groups is None else factorize_values(groups)


def pack_code_pairs(first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.int64]:
    """Pack pairs of 32-bit codes into 64-bit integers that sort by `first`, then by `second`."""
    return (first.astype(np.int64) << 32) | second


def find_representative_rows(codes: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return, for each code from 0 to the maximum of `codes`, the index of a row that has it."""
    rows = np.zeros(codes.max(initial=-1) + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def find_indices(values: pa.Array | pa.ChunkedArray, dictionary: pa.Array) -> CodeArray:
    """Return the index of each of `values` in `dictionary`, or -1. Null equals null."""
    values = combine_chunks(values).cast(dictionary.type)
    if pa.types.is_struct(dictionary.type) or pa.types.is_null(dictionary.type):
        distinct, codes = factorize_values(pa.concat_arrays([dictionary, values]))
        index_by_code = np.full(len(distinct), -1, np.int32)
        index_by_code[codes[: len(dictionary)]] = np.arange(len(dictionary))
        return index_by_code[codes[len(dictionary) :]]
    return convert_to_numpy(pc.index_in(values, dictionary), null_value=-1)


def sort_ascending(values: pa.Array) -> pa.Array:
    """Sort `values` in Spark's order: nulls first, and structs field by field."""
    if len(values) < 2:
        return values
    return values.take(convert_to_arrow(np.lexsort(_compute_sort_keys(values)[::-1])))


def _compute_sort_keys(values: pa.Array) -> list[NDArray[Any]]:
    """Return integer sort keys for `values`, the most significant first."""
    is_valid = convert_to_numpy(values.is_valid())
    if pa.types.is_struct(values.type):
        return [is_valid, *(key for column in values.flatten() for key in _compute_sort_keys(column))]
    return [is_valid, convert_to_numpy(pc.rank(values, tiebreaker="dense"))] if is_valid.any() else [is_valid]


def hash_values(values: pa.Array | pa.ChunkedArray) -> NDArray[np.uint64]:
    """Return a hash of each of `values` that is equal in every process. Null hashes to 0."""
    values = combine_chunks(values)
    hashes = np.zeros(len(values), np.uint64)
    if values.null_count == len(values):
        return hashes
    if pa.types.is_struct(values.type):
        for column in values.flatten():
            hashes = hashes * _STRUCT_HASH_MULTIPLIER + hash_values(column)
        return hashes
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    if pa.types.is_integer(values.type):
        hashes = hash_integers(convert_to_numpy(values, null_value=0).astype(np.int64, copy=False))
    else:
        hashes = _hash_value_bytes(values)
    if values.null_count:
        hashes[values.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def _hash_value_bytes(values: pa.Array) -> NDArray[np.uint64]:
    if len(values.buffers()) == 2:  # a fixed-width type
        values = values.view(pa.binary(values.type.bit_width // 8))
    values = values.cast(pa.large_binary())
    _, offsets, data = values.buffers()
    offsets = np.frombuffer(offsets, np.int64)[values.offset : values.offset + len(values) + 1]
    return hash_bytes(offsets.copy(), np.frombuffer(data or b"", np.uint8).copy())


def compute_checksum(buffers: Iterable[NDArray[Any] | None]) -> int:
    """Return a checksum of the bytes of `buffers`, from 1 to 2**32. None is skipped."""
    checksum = 0
    for buffer in buffers:
        if buffer is not None:
            checksum = zlib.crc32(buffer.data, checksum)
    return checksum + 1


def convert_literals(literals: Sequence[Any], item_type: pa.DataType) -> pa.Array:
    """Convert a few Python values or strings, `literals`, to `item_type`. An invalid one becomes null."""
    converted = (_convert_literal(literal, item_type) for literal in literals)
    return pa.concat_arrays([pa.nulls(0, item_type), *converted])


def _convert_literal(literal: Any, item_type: pa.DataType) -> pa.Array:
    try:
        if pa.types.is_struct(item_type):
            values = json.loads(literal) if isinstance(literal, str) else literal
            if isinstance(values, dict):
                values = [values.get(field.name) for field in item_type]
            columns = [
                _convert_literal(value, field.type) for value, field in zip(values, item_type, strict=True)
            ]
            return pa.StructArray.from_arrays(columns, fields=list(item_type))
        return pa.array([literal]).cast(item_type)
    except ValueError, TypeError, OverflowError, pa.ArrowException:
        return pa.nulls(1, item_type)
