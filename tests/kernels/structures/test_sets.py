import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armining.kernels.structures import hashing, sets
from tests.set_conversion import to_lists, to_set_array

code_rows = st.lists(
    st.lists(st.integers(0, 599), max_size=12) | st.sampled_from([17, 40, 512, 600]).map(range).map(list),
    max_size=8,
)


@given(code_rows, st.integers(0, 99))
def test_recode_items_sorts_and_drops_duplicates_and_negative_codes(rows, seed):
    new_codes = np.random.default_rng(seed).integers(-40, [200, 10**6][seed % 2], 600).astype(np.int32)
    expected = [sorted({new_codes[item] for item in row if new_codes[item] >= 0}) for row in rows]
    assert to_lists(sets.recode_items(to_set_array(rows), new_codes)) == expected


@given(code_rows, st.integers(1, 400))
def test_row_ranges_cover_every_set_once(rows, target_item_count):
    set_array = to_set_array(rows)
    slices = [
        sets.slice_sets(set_array, *row_range)
        for row_range in sets.iter_row_ranges(set_array, target_item_count)
    ]
    assert to_lists(sets.concatenate_sets(slices)) == rows


@given(st.lists(st.sets(st.integers(0, 3)).map(sorted)), st.lists(st.sets(st.integers(0, 4)).map(sorted)))
def test_set_index_finds_the_first_equal_set(indexed, queries):
    set_index, _ = hashing.build_set_index(to_set_array(indexed))
    expected = [indexed.index(row) if row in indexed else -1 for row in queries]
    assert hashing.find_rows(set_index, to_set_array(queries)).tolist() == expected
    first_rows, inverse_indices = hashing.find_distinct_sets(to_set_array(indexed))
    assert [indexed[row] for row in first_rows[inverse_indices]] == indexed
    assert len(first_rows) == len({tuple(row) for row in indexed})
