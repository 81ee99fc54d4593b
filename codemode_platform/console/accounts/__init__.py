"""Signing in, passwords and invitations."""
