"""Gradient-boosted trees, as a learner of targets."""
