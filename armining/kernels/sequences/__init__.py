"""Kernels for sequential patterns."""
