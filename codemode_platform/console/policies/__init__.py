"""Policies, and what each lets through."""
