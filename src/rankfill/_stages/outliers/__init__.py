"""Cellwise outliers: cells that contradict the rest of their row."""
