"""Compaction of the bitsets of a node's children, which narrows every intersection below that node.

A basket that contains fewer than two of the children supports no deeper itemset. A basket that contains all
of them supports every deeper itemset, so only the sum of such baskets' weights is needed. Both are removed.
"""

import numpy as np

from armining.kernels.compilation import in_place
from armining.kernels.search.search_frontier import END, FIRST, MINER_DATA, OFFSET, STORE_END
from armining.kernels.structures.bitsets import WordArray, popcount
from armining.kernels.structures.sets import Int64Array
from armining.kernels.structures.simd import VECTOR_WORDS, compute_overlap_masks, extract_masked_bits

# The columns of a level of a bitset search: the word count of its children's bitsets, the offset of each
# word's log2 weight in the store, and the weight of the removed baskets that contain all of the children.
WIDTH, WEIGHTS_OFFSET, COMMON_COUNT = range(MINER_DATA, MINER_DATA + 3)
SCRATCH_BITSETS = 3  # the store needs these, and one bitset per child, after the level's STORE_END


@in_place
def compact_bitsets(children: Int64Array, level: Int64Array, words: WordArray, max_width: int) -> None:
    """Compact the bitsets of the `children` of `level`, unless the result is wider than `max_width`.

    The bitsets must be adjacent in `words`, and end at the level's STORE_END.
    """
    width, weights_offset, stop = level[WIDTH], level[WEIGHTS_OFFSET], level[STORE_END]
    child_count = level[END] - level[FIRST]
    start, new_weights_offset = stop - child_count * width, stop
    # Per word: its retained bits, its common bits, and then the new position of its first retained bit.
    masks_offset = stop + (child_count + 1) * width
    positions_offset = masks_offset + width
    compute_overlap_masks(words, start, stop, width, masks_offset)
    common_count = position = previous_weight = 0
    for word in range(width):
        log2_weight = int(np.int64(words[np.uint64(weights_offset + word)]))
        common_count += popcount(words[np.uint64(positions_offset + word)]) << log2_weight
        if log2_weight != previous_weight:  # a change of weight starts a new word
            position, previous_weight = (position + 63) & ~63, log2_weight
        words[np.uint64(positions_offset + word)] = position
        position += popcount(words[np.uint64(masks_offset + word)])
    # The last word stays empty, because the loop below also writes to the word after a position.
    new_width = ((position + 64) // (64 * VECTOR_WORDS) + 1) * VECTOR_WORDS
    if new_width > max_width:
        return
    extract_masked_bits(words, start, stop, width, masks_offset)
    new_start = new_weights_offset + new_width
    new_stop = new_start + child_count * new_width
    for offset in range(np.uint64(new_weights_offset), np.uint64(new_stop)):
        words[offset] = 0
    for word in range(width):
        if words[np.uint64(masks_offset + word)]:
            position = int(np.int64(words[np.uint64(positions_offset + word)]))
            offset, shift = new_weights_offset + (position >> 6), np.uint64(position & 63)
            words[np.uint64(offset)] = words[np.uint64(offset + 1)] = words[np.uint64(weights_offset + word)]
            source, target = start + word, offset + new_width
            while source < stop:
                bits = words[np.uint64(source)]
                words[np.uint64(target)] |= bits << shift
                words[np.uint64(target + 1)] |= bits >> np.uint64(1) >> (np.uint64(63) - shift)
                source, target = source + width, target + new_width
    for row in range(level[FIRST], level[END]):
        children[row, OFFSET] = new_start + (children[row, OFFSET] - start) // width * new_width
    level[WIDTH], level[WEIGHTS_OFFSET], level[STORE_END] = new_width, new_weights_offset, new_stop
    level[COMMON_COUNT] += common_count
