import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.rules.rule_matching import build_rule_trie, match_best_rules
from armining.kernels.structures import tries
from armining.kernels.structures.sets import from_lengths
from tests.set_conversion import to_lists, to_set_array


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(2, 60), st.integers(0, 400), st.sampled_from([1, 2, 5, 60]))
def test_best_rules_are_the_first_match_for_each_absent_item(seed, item_count, rule_count, k):
    rng = np.random.default_rng(seed)

    def draw_itemset(min_length, length_limit):
        return sorted(set(rng.integers(item_count, size=rng.integers(min_length, length_limit)).tolist()))

    antecedents = [draw_itemset(1, 4) for _ in range(rule_count)]
    consequents = rng.integers(item_count, size=rule_count)
    baskets = [draw_itemset(0, 25) for _ in range(20)]
    popular_items = [rng.permutation(item_count)[:length] for length in (item_count, 2)]
    groups = rng.integers(-1, 2, size=len(baskets), dtype=np.int32)
    expected = []
    for basket, group in zip(baskets, groups, strict=True):
        first_rules = {}
        for rule, (antecedent, item) in enumerate(zip(antecedents, consequents, strict=True)):
            if set(antecedent) <= set(basket) and item not in basket:
                first_rules.setdefault(item, rule)
        for index, item in enumerate(popular_items[group] if group >= 0 else []):
            if item not in basket:
                first_rules.setdefault(item, rule_count + group * item_count + index)
        expected.append(list(first_rules.values())[:k])
    rule_trie = build_rule_trie(
        *tries.build_trie(to_set_array(antecedents)),
        consequents.astype(np.int32),
        from_lengths(np.array([item_count, 2]), np.concatenate(popular_items)),
        item_count,
    )
    assert to_lists(match_best_rules(rule_trie, to_set_array(baskets), groups, k)) == expected
