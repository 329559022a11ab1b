"""Regression and classification of imputed rows: learners, blended by their held-out loss."""
