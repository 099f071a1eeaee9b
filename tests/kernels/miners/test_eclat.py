from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.miners.eclat import mine_with_tidlists
from armining.kernels.search.contract import SearchShard
from armining.kernels.search.depth_first import run_depth_first_search
from armining.kernels.search.projection_search import mine_by_projection
from tests.kernels.oracle import collect_itemsets, draw_search_inputs, mine_by_brute_force
from tests.set_conversion import to_set_array


def mine_roots_with_tidlists(top_node, state):
    return mine_by_projection(top_node, state, mine_with_tidlists, use_bitsets=False)


@settings(max_examples=150)
@given(
    draw_search_inputs(),
    st.sampled_from([mine_with_tidlists, mine_roots_with_tidlists]),
    st.sampled_from([1, 3]),
)
def test_tidlists_and_diffsets_equal_brute_force(search_input, mine_node, shard_count):
    baskets, constraints = search_input
    shard_results = [
        run_depth_first_search(
            mine_node, to_set_array(baskets), constraints, SearchShard(shard_index, shard_count), 2000
        )
        for shard_index in range(shard_count)
    ]
    assert collect_itemsets(batch for batches in shard_results for batch in batches) == mine_by_brute_force(
        baskets, constraints
    )
