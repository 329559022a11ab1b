"""The automatic steps of a fit. None imports another."""
