"""Item hierarchies: links from items to their parents, and their closure."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.errors import InputError, OptionError
from armining.kernels.encoding.item_expansion import expand_items
from armining.kernels.encoding.reachability import find_reachable
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray
from armining.transactions import arrays
from armining.transactions.column_items import format_column_items
from armining.transactions.table_layout import cast_to_string

LINK_SCHEMA = pa.schema({"item": pa.string(), "parent": pa.string()})
# is_direct: `parent` is the nearest ancestor of `item` in some row.
# is_implied: every basket that contains `item` contains `parent`.
_LINK_FLAGS = ("is_direct", "is_implied")


class _Links(NamedTuple):
    """Links from nodes to ancestors, as parallel arrays."""

    children: CodeArray
    parents: CodeArray
    is_direct: BoolMask
    is_implied: BoolMask


@dataclass(frozen=True)
class ItemHierarchy:
    """Relations between nodes. A category name under two departments implies neither of them."""

    nodes: pa.Array  # every item and ancestor that is in a link
    encoded_links: _Links
    # For each node, in any order:
    parents: SetArray  # the direct parents that it implies
    ancestor_closure: SetArray  # itself and the ancestors that it implies
    possible_lineages: SetArray  # itself and its ancestors in any row

    @classmethod
    def from_links(cls, links: pa.Table) -> Self:
        """Build the relations from the columns `LINK_SCHEMA` and `_LINK_FLAGS` of `links`.

        An absent or null flag is true.
        """
        chunks = [chunk for name in LINK_SCHEMA.names for chunk in links[name].cast(pa.string()).chunks]
        nodes, codes = arrays.factorize_values(pa.chunked_array(chunks, pa.string()))
        children, parents = np.split(codes, 2)
        is_direct, is_implied = (
            links[name].fill_null(True).to_numpy()
            if name in links.column_names
            else np.ones(len(links), bool)
            for name in _LINK_FLAGS
        )
        _reject_cycle(nodes, children, parents)
        node_count = len(nodes)
        lineages = possible_lineages = find_reachable(
            build_adjacency_sets(children[is_implied], parents[is_implied], node_count)
        )
        is_parent = is_direct
        if not is_implied.all():
            # A path has at most one link that is not implied, its first: two would combine different rows.
            identity = np.arange(node_count, dtype=np.int32)
            first_steps = build_adjacency_sets(
                np.append(identity, children[~is_implied]),
                np.append(identity, parents[~is_implied]),
                node_count,
            )
            possible_lineages = expand_items(first_steps, lineages, node_count)
            implied_pairs = arrays.pack_code_pairs(compute_set_indices(lineages), lineages.items)
            is_parent = is_direct & pc.is_in(
                arrays.pack_code_pairs(children, parents), pa.array(implied_pairs)
            ).to_numpy(False)
        return cls(
            nodes,
            _Links(children, parents, is_direct, is_implied),
            build_adjacency_sets(children[is_parent], parents[is_parent], node_count),
            lineages,
            possible_lineages,
        )

    @property
    def ancestors(self) -> pa.Array:
        """The nodes that have children."""
        return self.nodes.take(np.unique(self.encoded_links.parents))

    def to_link_table(self) -> pa.Table:
        """Return the links in the form that `from_links` reads."""
        return _decode_links(self.nodes, self.encoded_links)

    def expand_items(self, items: pa.Array) -> tuple[pa.Array, SetArray]:
        """Return a dictionary of `items` and their ancestors, and each item's lineage as indices into it."""
        nodes = arrays.find_indices(items, self.nodes)
        linked, unlinked = np.flatnonzero(nodes >= 0), np.flatnonzero(nodes < 0)
        lineages = sets.take_sets(self.ancestor_closure, nodes[linked])
        is_present = np.zeros(len(self.nodes), bool)
        is_present[lineages.items] = True
        present_nodes, codes = np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[lineages.items]
        rows = np.append(linked[compute_set_indices(lineages)], unlinked)
        expansions = build_adjacency_sets(
            rows, np.append(codes, len(present_nodes) + np.arange(len(unlinked))), len(items)
        )
        return pa.concat_arrays([self.nodes.take(present_nodes), items.take(unlinked)]), expansions

    def project_relation(self, relation: SetArray, items: pa.Array) -> tuple[CodeArray, CodeArray]:
        """Return the pairs of distinct nodes in `relation` that are both in `items`, as indices into it."""
        indices = arrays.find_indices(self.nodes, items)
        first, second = indices[compute_set_indices(relation)], indices[relation.items]
        is_kept = (first >= 0) & (second >= 0) & (first != second)
        return first[is_kept], second[is_kept]


def compute_set_indices(relation: SetArray) -> CodeArray:
    """Return the index of the set that contains each of `relation.items`."""
    return np.repeat(np.arange(sets.get_set_count(relation), dtype=np.int32), sets.get_lengths(relation))


def build_adjacency_sets(
    first: NDArray[np.integer], second: NDArray[np.integer], code_count: int
) -> SetArray:
    """Return, for each of `code_count` codes in `first`, the distinct codes in `second` paired with it."""
    # np.unique hashes, which is far slower than sorting on millions of pairs.
    pairs = np.sort(arrays.pack_code_pairs(first, second))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return sets.from_lengths(np.bincount(pairs >> 32, minlength=code_count), pairs.astype(np.int32))


def _reject_cycle(nodes: pa.Array, children: CodeArray, parents: CodeArray) -> None:
    """Raise InputError if the links have a cycle: some remain after repeatedly removing links to roots."""
    is_inner = np.isin(children, parents)  # a leaf is in no cycle
    children, parents = children[is_inner], parents[is_inner]
    while not (has_linked_parent := np.isin(parents, children)).all():
        children, parents = children[has_linked_parent], parents[has_linked_parent]
    if len(children):
        parent_by_child = dict(zip(children.tolist(), parents.tolist(), strict=True))
        path: dict[int, int] = {}
        node = int(children[0])
        while node not in path:
            path[node], node = len(path), parent_by_child[node]
        cycle = " -> ".join(map(repr, nodes.take([*list(path)[path[node] :], node][:20]).to_pylist()))
        raise InputError(f"hierarchy has a cycle: {cycle}. Remove one of these links.")


def extract_links(rows: pa.Table) -> pa.Table:
    """Return the links of a table whose rows each list an item and its ancestors.

    The implied links lead from a key to exactly the values in its own rows, and to what those inherit.
    """
    if rows.num_columns < 2:
        raise OptionError(
            f"hierarchy has the columns {rows.column_names}: give the item, and then a column for each level."
        )
    levels = map(
        format_column_items, rows.column_names[1:], map(convert_to_strings, rows.columns[1:]), strict=True
    )
    names = pc.dictionary_encode(pa.concat_arrays([convert_to_strings(rows.column(0)), *levels]))
    codes = names.indices.fill_null(-1).to_numpy().reshape(rows.num_columns, len(rows))
    keys, categories = codes[0], codes[1:]
    row_counts = np.bincount(categories[categories >= 0], minlength=len(names.dictionary))
    links, nearest, is_tree = [], np.full_like(keys, -1), True
    for level, parents in enumerate(categories):
        level_links = _link_categories(nearest, nearest, parents, row_counts)
        # In a tree the direct links suffice. Otherwise each earlier column needs its own link to this one.
        is_tree = is_tree and bool(level_links.is_implied.all())
        if not is_tree:
            level_links = _link_categories(categories[:level], nearest, parents, row_counts)
        is_direct = nearest < 0
        is_linked = (keys >= 0) & (parents >= 0) & (is_direct | (not is_tree))
        is_implied = np.ones(is_linked.sum(), bool)
        links += [_Links(keys[is_linked], parents[is_linked], is_direct[is_linked], is_implied), level_links]
        nearest = np.where(parents >= 0, parents, nearest)
    return _decode_links(names.dictionary, _Links(*map(np.concatenate, zip(*links, strict=True))))


def _link_categories(
    children: CodeArray, nearest: CodeArray, parents: CodeArray, row_counts: Int64Array
) -> _Links:
    """Return the distinct links from one or more columns, `children`, to the column `parents`.

    Null is -1. `nearest` is each row's last category before `parents`; `row_counts` is indexed by category.
    """
    pairs = arrays.pack_code_pairs(children, parents)
    pairs, pair_counts = np.unique(pairs[pairs >= 0], return_counts=True)
    linked_children = (pairs >> 32).astype(np.int32)
    is_direct = np.isin(pairs, arrays.pack_code_pairs(nearest, parents))
    return _Links(
        linked_children, pairs.astype(np.int32), is_direct, pair_counts == row_counts[linked_children]
    )


def _decode_links(nodes: pa.Array, links: _Links) -> pa.Table:
    columns = [nodes.take(links.children), nodes.take(links.parents), links.is_direct, links.is_implied]
    return pa.table(columns, names=[*LINK_SCHEMA.names, *_LINK_FLAGS])


def convert_to_strings(column: pa.ChunkedArray) -> pa.Array:
    """Return a `column` of a hierarchy as item text. NaN becomes null."""
    values = arrays.combine_chunks(column)
    return pc.if_else(values.is_null(nan_is_null=True), None, cast_to_string(values))
