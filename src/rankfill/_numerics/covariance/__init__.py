"""Covariance estimates, as operators whose products are passes over a table."""
