"""Sequential patterns, on the two passes of `itemsets`: their input, their search and their tables."""
