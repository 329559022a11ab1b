"""Kernel regression on the imputed rows."""
