"""A fitted model: its file, its summary, and its use on new rows."""
