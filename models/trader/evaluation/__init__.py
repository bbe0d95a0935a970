"""Backtests, baselines and walk-forward tests."""
