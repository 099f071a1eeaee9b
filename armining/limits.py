"""Sizes at which work is split, moved off the driver, or refused. Only the driver reads them."""

# Items, and baskets, that one task mines at once. It keeps a Python worker under 1.5 GB.
MAX_PARTITION_ITEMS = 64_000_000
# Load below which short baskets take longer to prepare than to search, so one search shard mines them.
MAX_UNSHARDED_LOAD = 100_000
# Bytes of partial results that the driver merges itself. More are merged on executors.
MAX_DRIVER_BYTES = 32 << 20
# Bytes that a stage reads or yields if it runs on a Spark driver, where a job would cost more than its work.
MAX_DRIVER_STAGE_BYTES = 16 << 20
# Packed bytes of a table up to which it shares its writing tasks with other tables.
MAX_SHARED_WRITE_TASK_BYTES = 4 << 20
# Candidates that one job counts. More are counted in slices.
MAX_CANDIDATES_PER_JOB = 2_000_000
# Candidates from one task above which the search partitions by item instead of by basket.
MAX_LOCAL_CANDIDATES = 4_000_000
# Minimum local support count for mining blocks without a shuffle, which makes many small partitions.
MIN_LOCAL_COUNT_WITHOUT_SHUFFLE = 100
# Minimum local support count at which pass 1 uses a lower threshold, so that pass 2 has fewer candidates.
MIN_LOCAL_COUNT_FOR_MARGIN = 900
# Minimum items, and baskets, in a partition that is mined without a shuffle.
MIN_PARTITION_ITEMS = 12_000_000
# Minimum local support count. The option `partitions` is reduced to maintain it.
MIN_LOCAL_COUNT = 4
# Candidates in one level of a level-wise search.
MAX_BORDER_CANDIDATES = 20_000_000
# The count, in a sample, of an itemset at the minimum support. It sets the sample's size.
MIN_SAMPLE_SUPPORT_COUNT = 400
# Items in a sequential pattern, unless `max_length` is set.
MAX_PATTERN_LENGTH = 1000
# Groups in one run.
MAX_GROUPS = 1_000_000
# Frequent items, summed over the groups.
MAX_FREQUENT_ITEMS = 10_000_000
# Intervals of one numeric column, and runs of them under `merge_intervals`.
MAX_BINS = 10_000
MAX_MERGED_INTERVALS = 2_000
# Values of the numeric columns, together, that reach the driver in each round of the search for edges.
MAX_EDGE_SAMPLE_VALUES = 1 << 19
# Rules that the driver ranks, to show or export them.
MAX_RANKED_RULES = 2_000_000
# Bytes of input for one reading task: the minimum and the maximum.
MIN_READ_TASK_BYTES = 8 << 20
MAX_READ_TASK_BYTES = 256 << 20
# Bytes of a text file that Spark transfers as one value. Larger files are transferred line by line.
MAX_WHOLE_TEXT_FILE_BYTES = 64 << 20
# Memory in which a task joins `long` rows into baskets. Further rows spill to its local disk.
MAX_BASKET_GROUPING_BYTES = 830 << 20  # under 2**22 keys, at which Arrow's hash table grows fourfold
# Rows of a table of labels, ancestors or minimum supports.
MAX_SIDE_TABLE_ROWS = 10_000_000
# Rows of a spreadsheet, excluding its header.
MAX_SPREADSHEET_RULES = 1_048_575
# Bytes of encoded rules and items in a report. With its script and summary, the file stays under 10 MB.
MAX_REPORT_BYTES = 9_500_000
# Size of a profile's sample on the driver: baskets, items in them, distinct items, and bits in their bitsets.
MAX_PROFILE_BASKETS = 125_000
MAX_PROFILE_ENTRIES = 4_000_000
MAX_PROFILE_ITEMS = 20_000
MAX_PROFILE_BITS = 1 << 29
# Bytes of packed counts that are broadcast. Above it, each scoring task requests the counts that it needs.
MAX_BROADCAST_COUNTS_BYTES = 80 << 20
# Bytes of packed itemsets that one task forms rules from, when it requests counts.
MAX_SCORING_SHARD_BYTES = 2 << 20
# Bytes of unpacked counts that such a task may receive. Above it, the itemsets are split among more tasks.
MAX_SHARD_COUNTS_BYTES = 300 << 20
# Itemsets that are counted only because rules need them.
MAX_AUXILIARY_COUNTS = 100_000_000
# Rules of one itemset that are examined, before later filters drop them.
MAX_EXAMINED_RULES = 200_000_000
# Rules with one-item consequents that `recommend` indexes, and the index's bytes under Spark Connect.
MAX_INDEXED_RULES = 10_000_000
MAX_CONNECT_INDEX_BYTES = 100 << 20
# Rules that the driver decodes, to index or evaluate them.
MAX_RULES_DECODED_ON_DRIVER = 500_000
# The working set of one task. `MAX_PARTITION_ITEMS` and the other per-task limits assume this much.
MAX_TASK_MEMORY_BYTES = 1536 << 20
# Rules of two inputs, together, that the driver merges and counts at once in a comparison.
MAX_COMPARED_RULES_PER_SHARD = 1_000_000
