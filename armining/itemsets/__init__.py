"""Distributed frequent itemset mining: partition planning, local mining and global support counting."""
