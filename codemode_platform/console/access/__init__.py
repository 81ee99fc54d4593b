"""Policies, keys, members, and the log of changes."""
