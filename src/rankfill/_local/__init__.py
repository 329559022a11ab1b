"""The local correction: what similar rows add to a linear model, for fills and for targets."""
