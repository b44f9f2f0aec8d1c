"""The state of the process and of its devices."""
