"""Eigensolvers, covariance estimates and the convex solvers."""
