"""Newton's method for a concave log likelihood with a ridge penalty."""

from collections.abc import Callable

import numpy as np

from rankfill._base.types import Floats

Derivatives = Callable[[], tuple[Floats, Floats]]
"""Gives the gradient and the information, which a rejected step does not need."""
LogLikelihood = Callable[[Floats], tuple[float, Derivatives]]

_MOST_STEPS, _MOST_HALVINGS = 50, 30


def maximize(
    log_likelihood: LogLikelihood, start: Floats, penalty: Floats, tolerance: float
) -> Floats:
    """Maximise it less ½ Σ penalty·x². The last step has a Newton decrement below `tolerance`."""

    def penalized(point: Floats) -> tuple[float, Derivatives]:
        value, derivatives = log_likelihood(point)
        return value - float(penalty @ point**2) / 2, derivatives

    point, (value, derivatives) = start, penalized(start)
    for _ in range(_MOST_STEPS):
        gradient, information = derivatives()
        gradient = gradient - penalty * point
        step = np.linalg.solve(information + np.diag(penalty), gradient)
        decrement = step @ gradient
        for _ in range(_MOST_HALVINGS):
            reached, derivatives = penalized(point + step)
            # Near the maximum, rounding decides which of two values is larger.
            if reached >= value - 1e-12 * abs(value):
                break
            step /= 2
        else:
            break
        point, value = point + step, reached
        if decrement < tolerance:
            break
    return point


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Return the probabilities of (n, k) logits, which they overwrite, and (n,) log normalisers."""
    largest = logits.max(axis=1, keepdims=True)
    logits -= largest
    totals = np.exp(logits, out=logits).sum(axis=1, keepdims=True)
    logits /= totals
    return logits, (largest + np.log(totals))[:, 0]
