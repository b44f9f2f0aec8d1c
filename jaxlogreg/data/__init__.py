"""Matrices and compiled kernels for passes over the rows."""
