"""Numba kernels on NumPy arrays, independent of Spark.

Imports point down this list: `miners` and `rules`; `counting`, `search` and `encoding`; `structures`.
"""
