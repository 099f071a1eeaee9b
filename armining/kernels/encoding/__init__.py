"""Kernels that encode, assemble and pack baskets before mining."""
