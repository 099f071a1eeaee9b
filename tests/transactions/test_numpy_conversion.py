import numpy as np
import pyarrow as pa
import pytest

from armining.transactions.numpy_conversion import convert_to_arrow, convert_to_numpy


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64, np.float64])
@pytest.mark.parametrize("values", [[], [3], [3, 0, 7, 1, 9]])
def test_strided_array_converts_to_arrow(values, dtype):
    array = np.array(values, dtype)[::-2]
    assert convert_to_arrow(array).equals(pa.array(array))


@pytest.mark.parametrize("data_type", [pa.bool_(), pa.int32(), pa.uint64(), pa.float64()])
@pytest.mark.parametrize("chunks", [[], [[]], [[1]], [[0, 1, 0, 1], [], [1, 1]]])
def test_sliced_chunks_convert_to_a_writable_array(chunks, data_type):
    column = pa.chunked_array([pa.array([0, *chunk]).cast(data_type)[1:] for chunk in chunks], data_type)
    for values in (column, *column.chunks):
        actual = convert_to_numpy(values)
        np.testing.assert_array_equal(actual, values.to_numpy(zero_copy_only=False), strict=True)
        assert actual.flags.writeable


def test_nulls_become_null_value():
    actual = convert_to_numpy(pa.array([None, 2], pa.int32()), -1)
    np.testing.assert_array_equal(actual, np.array([-1, 2], np.int32), strict=True)
    np.testing.assert_array_equal(convert_to_numpy(pa.chunked_array([[0.5], [None]]), np.nan), [0.5, np.nan])
