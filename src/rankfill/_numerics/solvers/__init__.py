"""The solvers behind `rankfill.completion`: plain functions from cells to a frozen result."""
