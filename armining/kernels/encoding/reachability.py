"""The transitive closure of a directed graph."""

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.structures.sets import SetArray, get_set_count


@kernel
def find_reachable(successors: SetArray) -> SetArray:
    """Return, for each node, itself and every node that it reaches, in breadth-first order."""
    node_count = get_set_count(successors)
    offsets = np.zeros(node_count + 1, np.int64)
    reachable = np.empty(node_count, np.int32)
    last_source = np.full(node_count, -1, np.int32)
    end = 0
    for source in range(node_count):
        if end + node_count > len(reachable):
            grown = np.empty(2 * len(reachable), np.int32)
            for index in range(end):
                grown[index] = reachable[index]
            reachable = grown
        # The output of `source` is also its queue.
        head = end
        reachable[end] = last_source[source] = source
        end += 1
        while head < end:
            node = reachable[head]
            head += 1
            for index in range(successors.offsets[node], successors.offsets[node + 1]):
                successor = successors.items[index]
                if last_source[successor] != source:
                    reachable[end], last_source[successor] = successor, source
                    end += 1
        offsets[source + 1] = end
    return SetArray(offsets, reachable[:end].copy())
