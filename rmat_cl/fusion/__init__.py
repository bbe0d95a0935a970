"""Fewer launches: traced chains of ops, and a recording as one persistent kernel."""
