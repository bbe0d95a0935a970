"""Generating from a transformer: the KV cache, fused projections and sampling."""
