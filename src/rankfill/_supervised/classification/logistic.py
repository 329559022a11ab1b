"""Multinomial logistic regression with a ridge penalty."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Floats, Ints

# Keeps the intercept of a class without rows finite.
_INTERCEPT_PENALTY = 1e-2
_MOST_STEPS = 500


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled rows."""

    features: Floats
    """(n, m + 1) uncorrelated scores, and then a 1."""
    classes: Ints
    weights: Floats

    def fitted(self, penalty: float, start: Floats) -> Floats:
        """Minimise the log loss plus `penalty`/2 times the squared slopes; (m + 1, classes)."""
        features, weights = self.features, self.weights
        penalties = np.append(np.full(features.shape[1] - 1, penalty), _INTERCEPT_PENALTY)[:, None]
        truth = np.eye(start.shape[1])[self.classes] * weights[:, None]
        # With uncorrelated scores, this scaling nearly makes the curvature the identity.
        chances = special.softmax(features @ start, axis=1)
        curvature = (features**2).T @ (weights * (chances * (1 - chances)).mean(axis=1))
        scale = (curvature[:, None] + penalties) ** -0.5

        def objective(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scaled.reshape(start.shape) * scale
            logs = special.log_softmax(features @ coefficients, axis=1)
            loss = np.sum(penalties * coefficients**2) / 2 - np.sum(truth * logs)
            gradient = features.T @ (np.exp(logs) * weights[:, None] - truth)
            return float(loss), ((gradient + penalties * coefficients) * scale).ravel()

        options = {"maxiter": _MOST_STEPS, "gtol": 1e-3, "ftol": 1e-12}
        best = optimize.minimize(
            objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        coefficients: Floats = best.x.reshape(start.shape) * scale
        return coefficients


def log_losses(logits: Floats, classes: Ints) -> Floats:
    """Return (n,) −ln of the probability of each row's class."""
    losses: Floats = -special.log_softmax(logits, axis=1)[np.arange(classes.size), classes]
    return losses
