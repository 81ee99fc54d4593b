"""Keys, members, and the log of changes."""
