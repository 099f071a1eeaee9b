"""Support counting for given itemsets, and estimation of the number of frequent itemsets."""
