"""Regression on the principal components."""
