"""Saving and opening results: the manifest, Parquet tables, and the commit protocol."""
