"""Removing unused values from dictionary-encoded columns.

pyarrow writes a whole dictionary into each row group. That would enlarge a file, and disclose items that
are in none of its rows.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

lazy from armining.kernels.encoding.dictionary_indices import mark_used_values


def compact_dictionaries(column: pa.Array) -> pa.Array:
    """Return the values of `column` with minimal dictionaries, at any depth of lists and structs.

    >>> column = pa.array(["a", "b", "c"]).dictionary_encode().take([2, 0])
    >>> compact_dictionaries(column).dictionary.to_pylist()
    ['a', 'c']
    """
    data_type, null_mask = column.type, column.is_null() if column.null_count else None
    if pa.types.is_list(data_type):
        start, stop = column.offsets[0], column.offsets[-1]
        values = compact_dictionaries(column.values[start.as_py() : stop.as_py()])
        return pa.ListArray.from_arrays(pc.subtract(column.offsets, start), values, data_type, mask=null_mask)
    if pa.types.is_struct(data_type):
        fields = [compact_dictionaries(column.field(index)) for index in range(data_type.num_fields)]
        return pa.StructArray.from_arrays(fields, fields=list(data_type), mask=null_mask)
    if not pa.types.is_dictionary(data_type):
        return column
    is_used = np.zeros(len(column.dictionary), bool)
    mark_used_values(column.indices.drop_null().to_numpy(), is_used)
    if is_used.all():
        return column
    new_indices = pa.array(np.cumsum(is_used, dtype=np.int32) - 1)
    indices = pc.take(new_indices, column.indices, boundscheck=False)
    return pa.DictionaryArray.from_arrays(indices, column.dictionary.filter(is_used), safe=False)
