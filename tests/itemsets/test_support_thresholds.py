import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from armining.itemsets.support_thresholds import compute_min_count


@given(st.floats(0, 1, exclude_min=True) | st.fractions(0, 1).map(float), st.integers(1, 10**10))
@example(0.07, 100)
@example(21 / 303, 303)
def test_min_count_is_the_smallest_that_meets_the_support(support, basket_count):
    count = int(compute_min_count(support, np.array([basket_count]))[0])
    assert count / basket_count >= support
    assert count == 1 or (count - 1) / basket_count < support
