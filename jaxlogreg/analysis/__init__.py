"""Metrics and gradient checks."""
