from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armining.kernels.rules.rule_dominance import find_dominated_rules
from tests.set_conversion import to_set_array

ALL_RULES = [
    (antecedent, item)
    for size in (1, 2, 3, 4)
    for antecedent in combinations(range(5), size)
    for item in (5, 6)
]


@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_marked_rules_have_a_better_generalization(seed, has_all_rules, is_score_confidence):
    rng = np.random.default_rng(seed)
    rules = [ALL_RULES[index] for index in rng.permutation(len(ALL_RULES))[: None if has_all_rules else 30]]
    confidences = rng.integers(6, size=len(rules)) / 5
    scores = confidences if is_score_confidence else rng.choice([0, 1, 2, np.inf, np.nan], len(rules))
    expected = np.array(
        [
            any(
                other_item == item
                and set(other) < set(antecedent)
                and scores[j] >= scores[i]
                and confidences[j] >= confidences[i]
                for j, (other, other_item) in enumerate(rules)
            )
            for i, (antecedent, item) in enumerate(rules)
        ]
    )
    antecedents, consequents = zip(*rules, strict=True)
    actual = find_dominated_rules(
        to_set_array(antecedents), np.array(consequents, np.int32), scores, confidences
    )
    assert not (actual & ~expected).any()
    if has_all_rules and is_score_confidence:
        assert actual.tolist() == expected.tolist()
