from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from armining.transactions.exact_numbers import ExactNumbers, format_decimal, parse_doubles

DOUBLES = st.floats(allow_nan=False) | st.integers(-(2**54), 2**54).map(float)
TEXTS = st.from_regex(
    r"[+-]?(0|1|10{18}[01]|[1-9][0-9]{0,42})(\.0{0,21}[015]{0,3})?(e-?[0-9]{1,3})?", fullmatch=True
)


def create_numbers(doubles, texts):
    """Return `doubles` and `texts` as `ExactNumbers`, and as decimals."""
    text_array = pa.array(texts, pa.string())
    numbers = ExactNumbers.concatenate_arrays(
        [
            ExactNumbers.from_doubles(np.array(doubles, float)),
            ExactNumbers(parse_doubles(text_array), text_array),
        ]
    )
    return numbers, [*map(Decimal, map(repr, doubles)), *map(Decimal, texts)]


@given(st.lists(DOUBLES), st.lists(TEXTS))
def test_vectorized_formatting_equals_format_decimal(doubles, texts):
    numbers, decimals = create_numbers(doubles, texts)
    strings, codes = numbers.format_numbers()
    assert strings.take(codes).to_pylist() == [*map(format_decimal, decimals)]


@given(st.lists(DOUBLES), st.lists(TEXTS))
def test_sorting_and_slots_use_all_digits(doubles, texts):
    numbers, decimals = create_numbers(doubles, texts)
    ascending = sorted(set(decimals))
    distinct, codes = numbers.factorize_sorted()
    assert distinct.to_decimals() == ascending
    assert [ascending[code] for code in codes] == decimals
    points = ascending[::2]
    slots = [sum((number > point) + (number >= point) for point in points) for number in decimals]
    assert numbers.find_slots(points).tolist() == slots
