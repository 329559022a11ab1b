"""Learn a screen for wrong cells, from a sample of a table that may be full of them."""
