"""Races against other libraries to the same answer."""
