"""FP-growth (Han, Pei and Yin, 2000): baskets with a common prefix, by descending frequency, share a path.

The paths above an item's nodes are its conditional pattern base, from which its conditional tree is built. A
tree is built one item at a time, so an item's nodes are adjacent, and neither node links nor child lookups
are needed. Instead of a parent, a node stores the location of its ancestors in the first path that reached
it, so they are read sequentially. Input with more than `MAX_TREE_ITEMS` items is first projected by item, as
in the paper. A conditional tree of few items is replaced by a table of support counts, indexed by bitmask.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.depth_first import (
    SearchCoroutine,
    SearchState,
    accept_extension,
    can_extend,
    emit_node,
    run_depth_first_search,
    should_pause,
)
from armining.kernels.search.projection_search import mine_by_projection
from armining.kernels.search.search_frontier import (
    COUNT,
    END,
    FIRST,
    ITEM,
    LENGTH,
    MINER_DATA,
    OFFSET,
    STORE_END,
    Frontier,
    create_frontier,
    enter_next_child,
    find_next_child,
    get_depth,
    has_capacity,
    insert_child,
    run_to_completion,
)
from armining.kernels.search.search_node import SearchNode, build_tidlists
from armining.kernels.structures.deduplication import expand_weights
from armining.kernels.structures.sets import CodeArray, Int64Array, Itemsets
from armining.kernels.structures.simd import VECTOR_ITEMS, prefetch_element, sum_supersets
from armining.kernels.structures.weighted_baskets import Baskets

MAX_TREE_ITEMS = 2_000_000

# The fields of a tree node, and the columns of a path. The range from _START to _STOP in the tree has the
# *ranks* of a node's ancestors, or of a path's items so far: their indices among the level's children.
_WEIGHT, _START, _STOP, _LAST_CHILD = range(4)
_CURRENT_NODE = _LAST_CHILD
_NODE_SIZE = 4
_SINGLE_PATH, _TABLE = 0, -1  # a level's MINER_DATA; any other value is an upper bound on its tree's size
_TABLE_OFFSET = MINER_DATA + 1  # a level's column; a child's OFFSET is then its index in that table
_MAX_TABLE_ITEMS = 16
_MAX_TABLE_ROWS_PER_ITEM = 4  # of the pattern base; at most `_NODE_SIZE`, so that a table fits
_TREE_NODE_COST = 30
_PREFETCH_DISTANCE = 8 * _NODE_SIZE


class _PatternBase(NamedTuple):
    """The weighted paths from which a tree is built.

    Before the build, a child's OFFSET and LENGTH locate its paths in `path_indices`. Afterwards they locate
    its tree nodes.
    """

    path_indices: CodeArray
    paths: CodeArray  # one row per path
    rank_counts: Int64Array  # per rank of the parent tree, `support_count << 32 | path_count`
    write_offsets: CodeArray  # per rank of the parent tree, the next offset in `path_indices`; 0 to discard
    observed_ranks: CodeArray  # the ranks with a nonzero count


def mine_itemsets(
    baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Yield the frequent itemsets of `baskets` in `shard`, in batches, at most `budget` in total."""
    return run_depth_first_search(_mine_node, baskets, constraints, shard, budget)


def _mine_node(node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Build the FP-tree of `node`, or project it if it is too large, and emit its descendants."""
    if len(node.baskets.items) > MAX_TREE_ITEMS:
        return mine_by_projection(node, state, _mine_node, use_bitsets=False)
    tidlists = build_tidlists(node)
    extension_count, item_count, starts = len(node.items), len(tidlists.items), node.baskets.offsets[:-1]
    paths = np.empty((len(starts), 4), np.int32)
    paths[:, _WEIGHT] = expand_weights(node.baskets, node.log2_weights)
    paths[:, _START] = paths[:, _STOP] = starts
    pattern_base = _PatternBase(
        np.append(tidlists.items, np.int32(0)),  # later builds start at offset 1
        paths,
        np.zeros(extension_count, np.int64),
        np.zeros(extension_count, np.int32),
        np.empty(extension_count + 1, np.int32),
    )
    order = np.argsort(node.counts, kind="stable") if node.depth else np.arange(extension_count)
    columns = node.items[order], node.counts[order], tidlists.offsets[order], node.tidlist_lengths[order]
    # This tree never counts as a single path: it may lack one-item baskets, and items may have no node.
    frontier = create_frontier(node.depth, columns, item_count, _bound_tree_size(item_count))
    tree = np.empty(3 * _bound_tree_size(item_count), np.int32)
    _build_tree(frontier, tree, pattern_base, len(paths))
    return run_to_completion(_search_trees, frontier, tree, pattern_base, state)


@inline
def _bound_tree_size(item_count: int) -> int:
    """Return the greatest size of a table or a tree with its paths, which have `item_count` items."""
    return (_NODE_SIZE + 1) * item_count + VECTOR_ITEMS


@in_place
def _build_tree(frontier: Frontier, tree: CodeArray, pattern_base: _PatternBase, path_count: int) -> bool:
    """Append the current node's FP-tree of `path_count` paths to `tree`. Return whether it is a single path.

    The root is the level's STORE_END, before which each path of `pattern_base` has space for its items.
    """
    children, level, paths = frontier.children, frontier.levels[get_depth(frontier)], pattern_base.paths
    root = level[STORE_END]
    tree[root + _LAST_CHILD] = 0
    for path_index in range(path_count):
        paths[path_index, _CURRENT_NODE] = root
    next_node, is_single_path = root + _NODE_SIZE, True
    for row in range(level[END] - 1, level[FIRST] - 1, -1):
        first_node, rank = next_node, row - level[FIRST]
        for offset in range(children[row, OFFSET], children[row, OFFSET] + children[row, LENGTH]):
            path = np.uint32(pattern_base.path_indices[np.uint64(offset)])
            parent, stop = paths[path, _CURRENT_NODE], paths[path, _STOP]
            node = tree[np.uint64(parent + _LAST_CHILD)]
            if node < first_node:  # no child of `parent` has this item yet
                tree[np.uint64(parent + _LAST_CHILD)] = node = next_node
                tree[np.uint64(node + _START)], tree[np.uint64(node + _STOP)] = paths[path, _START], stop
                tree[np.uint64(node + _WEIGHT)] = tree[np.uint64(node + _LAST_CHILD)] = 0
                is_single_path &= parent == node - _NODE_SIZE
                next_node += _NODE_SIZE
            tree[np.uint64(node + _WEIGHT)] += paths[path, _WEIGHT]
            tree[np.uint32(stop)], paths[path, _STOP], paths[path, _CURRENT_NODE] = rank, stop + 1, node
        children[row, OFFSET], children[row, LENGTH] = first_node, (next_node - first_node) // _NODE_SIZE
    level[STORE_END] = next_node
    return is_single_path


@inline
def _get_ancestor_offsets(tree: CodeArray, node: int) -> range:
    """Return the offsets in `tree` of the ranks of the ancestors of `node`."""
    return range(np.uint64(tree[np.uint64(node + _START)]), np.uint64(tree[np.uint64(node + _STOP)]))


@in_place
def _search_trees(
    frontier: Frontier, tree: CodeArray, pattern_base: _PatternBase, state: SearchState
) -> bool:
    """Search `frontier` on conditional trees in `tree`. Return True when finished, or False to pause."""
    children, levels = frontier.children, frontier.levels
    while True:
        row = find_next_child(frontier)
        if row < 0:
            return True
        depth = get_depth(frontier)
        if should_pause(state) or not has_capacity(frontier, tree, levels[depth, MINER_DATA]):
            return False
        if not enter_next_child(frontier, state, children[row, LENGTH] * _TREE_NODE_COST):
            continue
        if can_extend(state, depth + 1):
            representation, table_offset = levels[depth, MINER_DATA], levels[depth, _TABLE_OFFSET]
            levels[depth + 1, MINER_DATA] = min(representation, _SINGLE_PATH)
            levels[depth + 1, _TABLE_OFFSET] = table_offset
            if representation > _SINGLE_PATH:
                _build_conditional_tree(frontier, row, tree, pattern_base, state)
            else:
                for sibling in range(np.uint64(row + 1), np.uint64(levels[depth, END])):
                    # On a single path, every later item occurs in all baskets of this item.
                    item, support_count = children[sibling, ITEM], children[row, COUNT]
                    mask = children[row, OFFSET] | children[sibling, OFFSET]
                    if representation == _TABLE:
                        support_count = tree[np.uint64(table_offset + mask)]
                    if accept_extension(state, depth + 1, item, support_count):
                        insert_child(frontier, (item, support_count, mask, 0), COUNT)
        emit_node(state, depth + 1)


@inline
def _build_conditional_tree(
    frontier: Frontier, row: int, tree: CodeArray, pattern_base: _PatternBase, state: SearchState
) -> None:
    """Insert the children of the current node (`row` of `frontier`), and build its conditional tree."""
    children, levels, depth = frontier.children, frontier.levels, get_depth(frontier)
    path_indices, paths, rank_counts, write_offsets, observed_ranks = pattern_base
    first_node, path_count = children[row, OFFSET], children[row, LENGTH]
    observed_count, last_node = 0, first_node + (path_count - 1) * _NODE_SIZE
    for node in range(first_node, last_node + 1, _NODE_SIZE):
        prefetch_element(tree, tree[np.uint64(min(node + _PREFETCH_DISTANCE, last_node) + _START)])
        increment = np.int64(tree[np.uint64(node + _WEIGHT)]) << 32 | 1
        for offset in _get_ancestor_offsets(tree, node):
            observed_ranks[np.uint64(observed_count)] = rank = np.uint32(tree[offset])
            observed_count += rank_counts[rank] == 0
            rank_counts[rank] += increment
    item_count = 0
    for i in range(observed_count - 1, -1, -1):
        parent_rank = int(np.int64(observed_ranks[i]))
        item, packed_count = children[levels[depth - 1, FIRST] + parent_rank, ITEM], rank_counts[parent_rank]
        rank_counts[parent_rank] = write_offsets[parent_rank] = 0
        if accept_extension(state, depth, item, packed_count >> 32):
            insert_child(frontier, (item, packed_count >> 32, parent_rank, packed_count & 0xFFFFFFFF), COUNT)
            item_count += packed_count & 0xFFFFFFFF
    child_count = levels[depth, END] - levels[depth, FIRST]
    if child_count < 2 or not can_extend(state, depth + 1):
        return
    if child_count <= _MAX_TABLE_ITEMS and 1 << child_count <= _MAX_TABLE_ROWS_PER_ITEM * item_count:
        _build_table(frontier, row, tree, write_offsets)
        return
    end = 1
    for child in range(levels[depth, FIRST], levels[depth, END]):
        write_offsets[children[child, OFFSET]], children[child, OFFSET] = end, end
        end += children[child, LENGTH]
    store_end = levels[depth, STORE_END]
    for path in range(path_count):
        node, path_row = first_node + path * _NODE_SIZE, np.uint64(path)
        paths[path_row, _WEIGHT] = tree[np.uint64(node + _WEIGHT)]
        paths[path_row, _START] = paths[path_row, _STOP] = store_end
        for offset in _get_ancestor_offsets(tree, node):
            rank = np.uint32(tree[offset])
            write_offset = np.uint32(write_offsets[rank])
            path_indices[write_offset], write_offsets[rank] = path, write_offset + (write_offset > 0)
            store_end += write_offset > 0
    levels[depth, STORE_END] = store_end
    if not _build_tree(frontier, tree, pattern_base, path_count):
        levels[depth, MINER_DATA] = _bound_tree_size(item_count)


@in_place
def _build_table(frontier: Frontier, row: int, tree: CodeArray, rank_masks: CodeArray) -> None:
    """Append to `tree` the support count of each subset of the children of the current node, `row`.

    A child's OFFSET changes from its rank in the parent tree to its bitmask. `rank_masks` must be 0 for the
    ranks in the pattern base.
    """
    children, level = frontier.children, frontier.levels[get_depth(frontier)]
    table_offset, table_size = level[STORE_END], 1
    for child in range(level[FIRST], level[END]):
        rank_masks[children[child, OFFSET]] = table_size
        children[child, OFFSET], children[child, LENGTH] = table_size, 0
        table_size *= 2
    table, table_size = tree[table_offset:], max(table_size, VECTOR_ITEMS)
    for mask in range(table_size):
        table[np.uint64(mask)] = 0
    for path in range(children[row, LENGTH]):
        node, mask = children[row, OFFSET] + path * _NODE_SIZE, 0
        for offset in _get_ancestor_offsets(tree, node):
            mask |= rank_masks[np.uint32(tree[offset])]
        table[np.uint64(mask)] += tree[np.uint64(node + _WEIGHT)]
    sum_supersets(table, table_size)
    level[MINER_DATA], level[_TABLE_OFFSET] = _TABLE, table_offset
