"""Everything that needs Spark: its engine, sessions, DataFrames, file systems and catalog tables."""
