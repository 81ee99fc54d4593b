"""The audit log: what it keeps of a payload, how rows are written, and what happens after a crash."""
