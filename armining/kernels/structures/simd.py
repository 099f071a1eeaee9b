"""SIMD intrinsics in portable LLVM IR, for the inner loops that Numba does not vectorize well.

An intrinsic can be called only inside a kernel, and checks no bounds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

VECTOR_WORDS = 8  # 64-bit bitset words per vector
VECTOR_ITEMS = 16  # 32-bit item codes per vector

_CACHE_LINE_BYTES = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty(shape, dtype)`, but aligned to a cache line, so that no vector spans two lines."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE_BYTES
    return memory[start : start + byte_count].view(dtype).reshape(shape)


def _emit_element_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any
) -> Any:
    """Emit the address of `array[index]`, as a pointer to the type `pointee`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _emit_call(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM function `name` with `arguments`."""
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _emit_broadcast(builder: Any, value: Any, length: int) -> Any:
    """Emit a vector of `length` copies of `value`."""
    vector = builder.insert_element(ir.VectorType(value.type, length)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, length)(None))


def _emit_lane_mask(builder: Any, lane_count: Any) -> Any:
    """Emit `VECTOR_ITEMS` Booleans, of which the first `lane_count` are true."""
    lanes = ir.VectorType(_INT32, VECTOR_ITEMS)(list(range(VECTOR_ITEMS)))
    return builder.icmp_signed(
        "<", lanes, _emit_broadcast(builder, builder.trunc(lane_count, _INT32), VECTOR_ITEMS)
    )


@intrinsic  # type: ignore[untyped-decorator]
def intersect_and_count(
    typing_context: Any, words: Any, left: Any, right: Any, target: Any, log2_weights: Any, width: Any
) -> Any:
    """Intersect the bitsets at offsets `left` and `right` of `words`, and store the result at `target`.

    Return its weighted count, the sum of `popcount(word) << log2_weight`. `width`, in words, must be a
    multiple of `VECTOR_WORDS`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(_INT64, VECTOR_WORDS)
        total = cgutils.alloca_once_value(builder, vector_type(None))
        with cgutils.for_range_slice(builder, _INT64(0), arguments[5], _INT64(VECTOR_WORDS)) as (word, _):
            left_pointer, right_pointer, target_pointer = (
                _emit_element_pointer(
                    context, builder, words, arguments[0], builder.add(start, word), vector_type
                )
                for start in arguments[1:4]
            )
            intersection = builder.and_(
                builder.load(left_pointer, align=8), builder.load(right_pointer, align=8)
            )
            builder.store(intersection, target_pointer, align=8)
            shifts = builder.load(
                _emit_element_pointer(context, builder, log2_weights, arguments[4], word, vector_type),
                align=8,
            )
            weights = builder.shl(
                _emit_call(builder, f"llvm.ctpop.v{VECTOR_WORDS}i64", vector_type, intersection), shifts
            )
            builder.store(builder.add(builder.load(total), weights), total)
        return _emit_call(builder, f"llvm.vector.reduce.add.v{VECTOR_WORDS}i64", _INT64, builder.load(total))

    return types.int64(words, types.int64, types.int64, types.int64, log2_weights, types.int64), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def compute_overlap_masks(
    typing_context: Any, words: Any, start: Any, stop: Any, width: Any, target: Any
) -> Any:
    """Combine the bitsets of `width` words in `words[start:stop]` to two bitsets at `words[target:]`.

    The first has the bits that are set in at least two of them but not in all, the second those set in all.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, start, stop, width, target = arguments
        vector_type = ir.VectorType(_INT64, VECTOR_WORDS)
        in_one, in_two, in_all = (cgutils.alloca_once(builder, vector_type) for _ in range(3))
        with cgutils.for_range_slice(builder, _INT64(0), width, _INT64(VECTOR_WORDS)) as (word, _):

            def emit_pointer(offset: Any) -> Any:
                index = builder.add(offset, word)
                return _emit_element_pointer(context, builder, words, array, index, vector_type)

            for mask, initial_word in ((in_one, 0), (in_two, 0), (in_all, -1)):
                builder.store(vector_type([initial_word] * VECTOR_WORDS), mask)
            with cgutils.for_range_slice(builder, start, stop, width) as (offset, _):
                vector, previous = builder.load(emit_pointer(offset), align=8), builder.load(in_one)
                builder.store(builder.or_(builder.load(in_two), builder.and_(previous, vector)), in_two)
                builder.store(builder.or_(previous, vector), in_one)
                builder.store(builder.and_(builder.load(in_all), vector), in_all)
            partial = builder.and_(builder.load(in_two), builder.not_(builder.load(in_all)))
            builder.store(partial, emit_pointer(target), align=8)
            builder.store(builder.load(in_all), emit_pointer(builder.add(target, width)), align=8)

    return types.void(words, *[types.int64] * 4), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def extract_masked_bits(typing_context: Any, words: Any, start: Any, stop: Any, width: Any, mask: Any) -> Any:
    """In each word of the bitsets in `words[start:stop]`, move the bits of a mask to the lowest positions.

    The mask is the bitset of `width` words at `words[mask:]`, and all other bits are cleared. This is x86's
    PEXT for any CPU: step `i` shifts the bits whose distance to their target has bit `i` set.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, start, stop, width, mask_offset = arguments
        vector_type = ir.VectorType(_INT64, VECTOR_WORDS)
        distances = [vector_type([1 << step] * VECTOR_WORDS) for step in range(6)]

        def emit_shift(vector: Any, moving: Any, distance: Any) -> Any:
            return builder.or_(builder.xor(vector, moving), builder.lshr(moving, distance))

        with cgutils.for_range_slice(builder, _INT64(0), width, _INT64(VECTOR_WORDS)) as (word, _):

            def emit_pointer(offset: Any) -> Any:
                index = builder.add(offset, word)
                return _emit_element_pointer(context, builder, words, array, index, vector_type)

            selected = shifted = builder.load(emit_pointer(mask_offset), align=8)
            gaps, moving_masks = builder.shl(builder.not_(selected), distances[0]), []
            for distance in distances:
                parities = gaps
                for prefix_length in distances:
                    parities = builder.xor(parities, builder.shl(parities, prefix_length))
                moving_masks.append(builder.and_(parities, shifted))
                shifted = emit_shift(shifted, moving_masks[-1], distance)
                gaps = builder.and_(gaps, builder.not_(parities))
            with cgutils.for_range_slice(builder, start, stop, width) as (offset, _):
                vector = builder.and_(builder.load(emit_pointer(offset), align=8), selected)
                for moving_mask, distance in zip(moving_masks, distances, strict=True):
                    vector = emit_shift(vector, builder.and_(vector, moving_mask), distance)
                builder.store(vector, emit_pointer(offset), align=8)

    return types.void(words, *[types.int64] * 4), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def insert_sorted(
    typing_context: Any, source: Any, start: Any, length: Any, item: Any, target: Any, target_start: Any
) -> Any:
    """Write the ascending `source[start : start + length]`, with `item` inserted, to `target[target_start:]`.

    Both arrays need `VECTOR_ITEMS` elements after those `length`. The two ranges may be the same.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_array, start, length, item, target_array, target_start = arguments
        vector_type = ir.VectorType(_INT32, VECTOR_ITEMS)
        items = _emit_broadcast(builder, item, VECTOR_ITEMS)
        previous = cgutils.alloca_once_value(builder, vector_type(None))
        new_length = builder.add(length, _INT64(1))
        with cgutils.for_range_slice(builder, _INT64(0), new_length, _INT64(VECTOR_ITEMS)) as (index, _):
            source_pointer, target_pointer = (
                _emit_element_pointer(context, builder, source, array, builder.add(first, index), vector_type)
                for array, first in ((source_array, start), (target_array, target_start))
            )
            is_valid = _emit_lane_mask(builder, builder.sub(length, index))
            vector = builder.load(source_pointer, align=4)
            predecessors = builder.shuffle_vector(
                builder.load(previous),
                vector,
                vector_type(list(range(VECTOR_ITEMS - 1, 2 * VECTOR_ITEMS - 1))),
            )
            builder.store(vector, previous)
            shifted = builder.select(builder.icmp_signed(">", predecessors, items), predecessors, items)
            is_unchanged = builder.and_(is_valid, builder.icmp_signed("<", vector, items))
            builder.store(builder.select(is_unchanged, vector, shifted), target_pointer, align=4)

    return types.void(source, types.int64, types.int64, types.int32, target, types.int64), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def sum_supersets(typing_context: Any, table: Any, size: Any) -> Any:
    """Replace each element of the 32-bit `table[:size]` by the sum over the bitwise supersets of its index.

    `size` must be a power of two, and at least `VECTOR_ITEMS`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, size = arguments
        vector_type, lane_bit_count = ir.VectorType(_INT32, VECTOR_ITEMS), VECTOR_ITEMS.bit_length() - 1

        def emit_pointer(index: Any) -> Any:
            return _emit_element_pointer(context, builder, table, array, index, vector_type)

        with cgutils.for_range_slice(builder, _INT64(0), size, _INT64(VECTOR_ITEMS)) as (index, _):
            vector = builder.load(emit_pointer(index), align=4)
            for bit in (1 << bit_index for bit_index in range(lane_bit_count)):
                lanes = [VECTOR_ITEMS if lane & bit else lane | bit for lane in range(VECTOR_ITEMS)]
                vector = builder.add(
                    vector, builder.shuffle_vector(vector, vector_type(None), vector_type(lanes))
                )
            builder.store(vector, emit_pointer(index), align=4)
        bit_count, half_size = builder.cttz(size, cgutils.true_bit), builder.lshr(size, _INT64(1))
        with cgutils.for_range_slice(builder, _INT64(lane_bit_count), bit_count, _INT64(1)) as (bit_index, _):
            bit = builder.shl(_INT64(1), bit_index)
            with cgutils.for_range_slice(builder, _INT64(0), half_size, _INT64(VECTOR_ITEMS)) as (pair, _):
                index = builder.add(pair, builder.and_(pair, builder.neg(bit)))  # `pair` with a 0 at `bit`
                subsets, supersets = emit_pointer(index), emit_pointer(builder.add(index, bit))
                sums = builder.add(builder.load(subsets, align=4), builder.load(supersets, align=4))
                builder.store(sums, subsets, align=4)

    return types.void(table, types.int64), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def copy_packed_entries(
    typing_context: Any, items: Any, start: Any, entries: Any, target: Any, tag: Any, first_flag: Any
) -> Any:
    """Write `item << 1 | tag` for `VECTOR_ITEMS` items from `items[start:]` to `entries[target:]`.

    `first_flag` is also ORed into the first entry.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(_INT32, VECTOR_ITEMS)
        entry_type = ir.VectorType(ir.IntType(entries.dtype.bitwidth), VECTOR_ITEMS)
        vector = builder.load(
            _emit_element_pointer(context, builder, items, arguments[0], arguments[1], vector_type), align=4
        )
        tags, first_flags = (
            builder.insert_element(vector_type(None), builder.trunc(value, _INT32), _INT32(0))
            for value in arguments[4:]
        )
        flags = builder.or_(builder.shuffle_vector(tags, tags, vector_type(None)), first_flags)
        vector = builder.trunc(builder.or_(builder.add(vector, vector), flags), entry_type)
        builder.store(
            vector,
            _emit_element_pointer(context, builder, entries, arguments[2], arguments[3], entry_type),
            align=2,
        )

    return types.void(items, types.int64, entries, types.int64, types.int64, types.int64), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def count_below(typing_context: Any, items: Any, length: Any, bound: Any) -> Any:
    """Count the values less than `bound` in `items[:length]`. Up to `VECTOR_ITEMS` more are read."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(_INT32, VECTOR_ITEMS)
        bounds = _emit_broadcast(builder, arguments[2], VECTOR_ITEMS)
        total = cgutils.alloca_once_value(builder, _INT64(0))
        with cgutils.for_range_slice(builder, _INT64(0), arguments[1], _INT64(VECTOR_ITEMS)) as (start, _):
            vector = builder.load(
                _emit_element_pointer(context, builder, items, arguments[0], start, vector_type), align=4
            )
            is_valid = _emit_lane_mask(builder, builder.sub(arguments[1], start))
            is_less = builder.and_(is_valid, builder.icmp_signed("<", vector, bounds))
            less_mask = builder.bitcast(is_less, ir.IntType(VECTOR_ITEMS))
            builder.store(
                builder.add(builder.load(total), builder.ctpop(builder.zext(less_mask, _INT64))), total
            )
        return builder.load(total)

    return types.int64(items, types.int64, types.int32), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU cache. `index` may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_element_pointer(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        read_access, max_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read_access, max_locality, data_cache)

    return types.void(array, types.int64), generate_code
