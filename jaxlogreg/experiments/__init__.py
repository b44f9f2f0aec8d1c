"""Experiments that verify the gradient, each with figures for JSON and a plot."""
