"""A prefix tree of sets, stored in flat arrays."""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import inline, kernel
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    find_lower_bound,
    get_set_count,
    heap_sort,
)


class Trie(NamedTuple):
    """Each node represents the items on its path from node 0, the empty set.

    A node's children are `range(child_starts[node], child_stops[node])`, by ascending item. Its descendants
    are the `descendant_counts[node]` consecutive nodes from `child_starts[node]`.
    """

    items: CodeArray  # the last item of each node; 0 for node 0
    child_starts: CodeArray
    child_stops: CodeArray
    descendant_counts: CodeArray


@inline
def find_child(trie: Trie, node: int, item: int) -> int:
    """Return the child of `node` in `trie` that adds `item`, or -1. Node -1 has no children."""
    if node < 0:
        return -1
    child = find_lower_bound(trie.items, trie.child_starts[node], trie.child_stops[node], item)
    return child if child < trie.child_stops[node] and trie.items[child] == item else -1


def build_trie(sets: SetArray) -> tuple[Trie, Int64Array]:
    """Return the trie of `sets` and the node of each row. Rows may be in any order and have duplicates."""
    capacity = len(sets.items) + 1  # the pages of unused nodes are never written
    trie = Trie(*(np.zeros(capacity, np.int32) for _ in Trie._fields))
    nodes = np.empty(get_set_count(sets), np.int64)
    node_count = _fill_trie(trie, sets, nodes, np.zeros(int(sets.items.max(initial=0)) + 1, np.int32))
    return Trie(*(field[:node_count].copy() for field in trie)), nodes


@kernel
def _fill_trie(trie: Trie, sets: SetArray, nodes: Int64Array, bucket_counts: CodeArray) -> int:
    """Fill the zeroed `trie` by an MSD radix sort of `sets`, one node per bucket, and return the node count.

    `nodes` receives each row's node. `bucket_counts` is a zeroed array indexed by item. Until a node is
    split, its child range is the range of `order` whose sets have its prefix.
    """
    items, child_starts, child_stops, descendant_counts = trie
    order = np.empty(get_set_count(sets), np.int32)
    for row in range(get_set_count(sets)):
        order[row] = row
    rows, keys = np.empty_like(order), np.empty_like(order)
    stack = np.zeros((get_set_count(sets) + 1, 2), np.int32)  # node, depth
    child_stops[0], node_count, stack_size = get_set_count(sets), 1, 1
    while stack_size > 0:
        stack_size -= 1
        node, depth = stack[stack_size, 0], stack[stack_size, 1]
        first_child, position, remaining_count, is_ascending = node_count, child_starts[node], 0, True
        for i in range(child_starts[node], child_stops[node]):
            row = order[i]
            offset = sets.offsets[row] + depth
            if offset == sets.offsets[row + 1]:
                nodes[row] = node
                continue
            item = sets.items[offset]
            rows[remaining_count], keys[remaining_count] = row, item
            remaining_count += 1
            if bucket_counts[item] == 0:
                is_ascending &= node_count == first_child or items[node_count - 1] < item
                items[node_count] = item
                node_count += 1
            bucket_counts[item] += 1
        if not is_ascending:
            heap_sort(items[first_child:node_count])
        child_starts[node], child_stops[node] = first_child, node_count
        for child in range(first_child, node_count):
            child_starts[child], child_stops[child] = position, position + bucket_counts[items[child]]
            bucket_counts[items[child]], position = position, child_stops[child]
        for i in range(remaining_count):
            order[bucket_counts[keys[i]]] = rows[i]
            bucket_counts[keys[i]] += 1
        for child in range(node_count - 1, first_child - 1, -1):
            bucket_counts[items[child]] = 0
            stack[stack_size, 0], stack[stack_size, 1] = child, depth + 1
            stack_size += 1
    for node in range(node_count - 1, -1, -1):
        for child in range(child_starts[node], child_stops[node]):
            descendant_counts[node] += descendant_counts[child] + 1
    return node_count
