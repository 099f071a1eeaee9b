from collections import Counter
from itertools import permutations

from hypothesis import given

from armining.kernels.search.occurrence_delivery import build_root_tidlists, iter_frequent_pairs
from tests.kernels.oracle import collect_itemsets, draw_search_inputs
from tests.set_conversion import to_lists, to_set_array


@given(draw_search_inputs())
def test_frequent_pairs_include_items_before_and_after_each_root(search_input):
    baskets, constraints = search_input
    conflicting_items = to_lists(constraints.conflicts)
    counts = Counter(pair for basket in baskets for pair in permutations(basket, 2))
    reader, root_tidlists = build_root_tidlists(to_set_array(baskets), constraints)
    assert list(collect_itemsets(iter_frequent_pairs(reader, root_tidlists, constraints)).items()) == [
        ((root, other_item), count)
        for (root, other_item), count in sorted(counts.items())
        if root in root_tidlists.roots and count >= constraints.min_counts[min(root, other_item)]
        if other_item not in conflicting_items[root]
    ]
