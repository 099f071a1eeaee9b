"""Kernels that generate, filter, test and match association rules."""
