"""One driver loop, and the methods that it runs."""
