"""Acting on a trained policy."""
