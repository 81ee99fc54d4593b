"""The operator's pages: tenants, guardrails, users and operator keys."""
