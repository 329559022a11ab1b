"""The Gaussian factor model, its posterior and its fit."""
