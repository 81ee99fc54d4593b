"""What ran, over REST: the audit log, approvals, statistics and rehearsals."""
