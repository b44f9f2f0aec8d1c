"""From files and data frames to encoded rows."""
