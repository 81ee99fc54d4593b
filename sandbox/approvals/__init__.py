"""Calls that wait for a person: the journal of a paused execution, its replay, the decisions and the webhook."""
