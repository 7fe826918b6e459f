"""Subjects: child processes that each hold one driver and one pool."""
