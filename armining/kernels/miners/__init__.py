"""Algorithms for frequent, closed and maximal itemsets. The entry point is `dispatch.mine_itemsets`."""
