"""Delta and Iceberg tables: the driver resolves one snapshot, and tasks read its Parquet files."""
