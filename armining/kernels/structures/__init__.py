"""Array-based data structures: sets, bitsets, hash indexes, tries and weighted baskets."""
