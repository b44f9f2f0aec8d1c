"""Validation of the arrays that a user passes."""
