"""Which kernel and which tiles for which shape. Nothing here knows of gradients."""
