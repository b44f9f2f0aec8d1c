"""Checks what users give as arrays: features, labels and weights."""
