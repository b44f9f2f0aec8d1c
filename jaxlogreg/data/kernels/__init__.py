"""Compiled passes, and the selection between them."""
