"""The multinomial log loss and its gradient, in one pass over the rows."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._kernels.compiling import kernel


@kernel
def log_loss(
    features: Floats, slopes: Floats, offsets: Floats, truth: Floats, gradient: Floats
) -> float:
    """Return the loss, and add its derivatives to `gradient`.

    That and `slopes` are (classes, m + 1), with the intercepts last. The (n, classes) indicators in
    `truth` are multiplied by their rows' weights, and a row without weight costs no time.
    """
    (n, m), size = features.shape, len(slopes)
    logits, chances, loss = np.empty(size), np.empty(size), 0.0
    for i in range(n):
        row, weight, top, total = features[i], 0.0, -np.inf, 0.0
        for c in range(size):
            weight += truth[i, c]
        if weight == 0:
            continue
        for c in range(size):
            own, logit = slopes[c], 0.0
            for j in range(m):
                logit += row[j] * own[j]
            logits[c] = logit + own[m] + offsets[i, c]
            top = max(top, logits[c])
        for c in range(size):
            chances[c] = np.exp(logits[c] - top)
            total += chances[c]
        normaliser = top + np.log(total)
        for c in range(size):
            loss += truth[i, c] * (normaliser - logits[c])
            own, residual = gradient[c], weight * chances[c] / total - truth[i, c]
            for j in range(m):
                own[j] += residual * row[j]
            own[m] += residual
    return loss
