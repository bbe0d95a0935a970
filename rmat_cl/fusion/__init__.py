"""Fewer launches: traced chains of ops, and merged launches of a recording."""
