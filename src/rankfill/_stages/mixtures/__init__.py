"""Gaussian mixtures, for tables with clusters and curves."""
