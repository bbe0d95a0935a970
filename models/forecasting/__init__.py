"""Bands, scores, evaluation and charts for any forecaster."""
