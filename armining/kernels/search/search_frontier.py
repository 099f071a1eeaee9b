"""The explicit stack of unvisited children, for miners that search a whole subtree in one kernel.

Such a kernel has one growable array, its *store*, and this structure:

    while (row := find_next_child(frontier)) >= 0:
        if should_pause(state) or not has_capacity(frontier, store, row_count):
            return False
        if enter_next_child(frontier, state, cost):
            ... insert_child(frontier, ...) ...
            emit_node(state, get_depth(frontier))
    return True
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import inline
from armining.kernels.search.depth_first import SearchCoroutine, SearchState, compute_work_budget, enter_child
from armining.kernels.search.sharding import SKIP
from armining.kernels.structures.sets import Int64Array
from armining.kernels.structures.simd import allocate_aligned

# The columns of `Frontier.children`. OFFSET and LENGTH locate a child's baskets, as the miner defines.
ITEM, COUNT, OFFSET, LENGTH = range(4)
# The columns of `Frontier.levels`: the first, next and end row of a node's children, the end of its part of
# the store, and the first of three values that the miner defines.
FIRST, NEXT, END, STORE_END, MINER_DATA = range(5)
_LEVEL_COLUMN_COUNT = MINER_DATA + 3
_DEPTH, _START_DEPTH, _REQUIRED_CHILDREN, _REQUIRED_STORE = range(4)


class Frontier(NamedTuple):
    """The children of the nodes on the current search path."""

    children: Int64Array  # one row per child, grouped by depth
    levels: Int64Array  # one row per depth
    # The current depth, the start depth, and the required rows of `children` and of the store.
    counters: Int64Array


def create_empty_frontier(depth: int, extension_count: int) -> Frontier:
    """Return an empty frontier for searches below a node at `depth` with `extension_count` items."""
    children = np.empty((2 * extension_count + 1024, 4), np.int64)
    levels = np.zeros((depth + extension_count + 2, _LEVEL_COLUMN_COUNT), np.int64)
    return Frontier(children, levels, np.array([-1, 0, 0, 0]))


def create_frontier(
    depth: int, columns: tuple[NDArray[Any], ...], store_end: int, miner_data: int = 0
) -> Frontier:
    """Return a frontier whose level `depth` has the children in `columns`, `store_end` and `miner_data`."""
    extension_count = len(columns[ITEM])
    frontier = create_empty_frontier(depth, extension_count)
    for column, values in enumerate(columns):
        frontier.children[:extension_count, column] = values
    frontier.levels[depth, : MINER_DATA + 1] = 0, 0, extension_count, store_end, miner_data
    frontier.counters[_DEPTH] = frontier.counters[_START_DEPTH] = depth
    return frontier


def run_to_completion[Workspace](
    search: Callable[[Frontier, NDArray[Any], Workspace, SearchState], bool],
    frontier: Frontier,
    store: NDArray[Any],
    workspace: Workspace,
    state: SearchState,
) -> SearchCoroutine:
    """Call the kernel `search` until it returns True, yielding at each pause.

    `frontier` and `store` grow as `has_capacity` requires. `workspace` and `state` are passed through.
    """
    while not search(frontier, store, workspace, state):
        yield
        frontier = frontier._replace(
            children=_ensure_capacity(frontier.children, frontier.counters[_REQUIRED_CHILDREN])
        )
        store = _ensure_capacity(store, frontier.counters[_REQUIRED_STORE])


def _ensure_capacity(array: NDArray[Any], row_count: int) -> NDArray[Any]:
    """Return `array`, or a larger aligned copy if it has fewer than `row_count` rows."""
    if row_count <= len(array):
        return array
    resized = allocate_aligned((row_count + row_count // 2, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    return resized


@inline
def reset_frontier(frontier: Frontier, depth: int) -> None:
    """Start a search below the node at `depth`. Add its children with `insert_child`."""
    frontier.counters[_DEPTH] = frontier.counters[_START_DEPTH] = depth
    for column in range(_LEVEL_COLUMN_COUNT):
        frontier.levels[depth, column] = 0


@inline
def get_depth(frontier: Frontier) -> int:
    """Return the depth of the current node of `frontier`."""
    return int(frontier.counters[_DEPTH])


@inline
def find_next_child(frontier: Frontier) -> int:
    """Backtrack `frontier` to the deepest node with an unvisited child. Return the child's row, or -1."""
    for depth in range(frontier.counters[_DEPTH], frontier.counters[_START_DEPTH] - 1, -1):
        if frontier.levels[depth, NEXT] < frontier.levels[depth, END]:
            frontier.counters[_DEPTH] = depth
            return int(frontier.levels[depth, NEXT])
    return -1


@inline
def has_capacity(frontier: Frontier, store: NDArray[Any], row_count: int) -> bool:
    """Return whether the next child's children fit in `frontier`, and `row_count` more rows in `store`.

    The required sizes are saved for `run_to_completion`.
    """
    levels, counters, depth = frontier.levels, frontier.counters, get_depth(frontier)
    counters[_REQUIRED_CHILDREN] = 2 * levels[depth, END] - levels[depth, NEXT]
    counters[_REQUIRED_STORE] = levels[depth, STORE_END] + row_count
    return bool(
        counters[_REQUIRED_CHILDREN] <= len(frontier.children) and counters[_REQUIRED_STORE] <= len(store)
    )


@inline
def enter_next_child(frontier: Frontier, state: SearchState, cost: int) -> bool:
    """Enter the next child, at `cost` steps. Skip it and return False if another shard owns it."""
    levels, depth = frontier.levels, get_depth(frontier)
    row, end = levels[depth, NEXT], levels[depth, END]
    levels[depth, NEXT] += 1
    item = frontier.children[row, ITEM]
    work_budget = compute_work_budget(state, depth, item, end - 1 - row, end - levels[depth, FIRST], cost)
    if work_budget == SKIP:
        return False
    enter_child(state, depth, item, frontier.children[row, COUNT], work_budget)
    levels[depth + 1, FIRST] = levels[depth + 1, NEXT] = levels[depth + 1, END] = end
    levels[depth + 1, STORE_END] = levels[depth, STORE_END]
    frontier.counters[_DEPTH] += 1
    return True


@inline
def insert_child(frontier: Frontier, child: tuple[int, int, int, int], sort_column: int) -> None:
    """Insert the row `child` among the current node's children, which stay ascending by `sort_column`."""
    children, depth = frontier.children, get_depth(frontier)
    first, row = frontier.levels[depth, FIRST], frontier.levels[depth, END]
    frontier.levels[depth, END] += 1
    key = child[sort_column]
    while row > first and children[np.uint64(row - 1), sort_column] > key:
        for column in range(4):
            children[np.uint64(row), column] = children[np.uint64(row - 1), column]
        row -= 1
    for column in range(4):
        children[np.uint64(row), column] = child[column]
