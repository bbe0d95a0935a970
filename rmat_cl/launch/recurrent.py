"""Launching the GRU."""

MAX_HIDDEN = 2048  # four floats per unit fill the 32 KB of local memory that every device has
