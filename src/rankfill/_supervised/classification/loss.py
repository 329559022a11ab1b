"""The log loss, and multinomial logistic regression with a ridge penalty chosen by the folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Bools, Floats
from rankfill._kernels import plain, run_in_order
from rankfill._kernels.logistic import log_loss
from rankfill._supervised.calibration import LogitCalibration
from rankfill._supervised.loss import Features, Labelled, Loss
from rankfill._validation.nested import nested_choice, nested_minimum

# Later features vary so little that the penalty leaves them almost no part.
_MOST_FEATURES = 256
# Each penalty is this many times weaker than the last. So many of them span ten decades.
_STEP, _MOST_PENALTIES = 2.5, 25
# The path ends once the loss has moved by the first share, and two steps gain under the second.
_MOVED, _STALLED = 0.05, 1e-3
# Keeps the intercept of a class without rows finite.
_INTERCEPT_PENALTY = 1e-2


@dataclass(frozen=True, eq=False)
class LogLoss(Loss):
    """For classes, whose one target holds their codes."""

    counts: Floats
    """(classes,) the rows of each."""
    totals: Floats | None = None
    """(classes,) their sampling weights, if they have any."""

    @property
    def shares(self) -> Floats:
        """(classes,) among the labelled rows."""
        totals = self.counts if self.totals is None else self.totals
        return totals / float(totals.sum())

    def truth(self, targets: Floats) -> Floats:
        """Return the indicators of the classes."""
        return np.equal(targets, np.arange(self.counts.size)).astype(np.float64)

    def chances(self, targets: Floats, room: float) -> Floats:
        """Give a rare class a quarter of an even share of the room, or all its rows."""
        rooms = room * np.maximum(self.counts / self.counts.sum(), 1 / (4 * self.counts.size))
        return np.asarray(np.minimum(rooms / self.counts, 1)[targets[:, 0].astype(np.intp)])

    @staticmethod
    def of(truth: Floats, predicted: Floats) -> Floats:
        """Return −ln of the probability of each row's class."""
        losses: Floats = -np.log((predicted * truth).sum(axis=-1).clip(min=1e-300))
        return losses

    def calibrations(
        self, labelled: Labelled, outputs: Floats, n_folds: int
    ) -> list[LogitCalibration]:
        """Learn what turns a learner's held-out logits into probabilities."""

        def calibration(seen: Bools) -> LogitCalibration:
            truth, weights = labelled.truth[seen], labelled.weights[seen]
            return LogitCalibration.of(
                self.shares, outputs[seen], truth, weights, labelled.offsets[seen]
            )

        return nested_choice(calibration, labelled.folds, n_folds)

    def penalized_fits(self, labelled: Labelled, features: Sequence[Features]) -> list[Floats]:
        """Fit logistic regressions."""
        scores = run_in_order(lambda design: design.of(slice(None), _MOST_FEATURES), features)
        return self.logistic_fits(labelled, list(scores))

    def logistic_fits(self, labelled: Labelled, scores: Sequence[Floats]) -> list[Floats]:
        """Do the same on (n, m) uncorrelated scores. The coefficients are centred over classes."""
        n_folds, prior = len(scores) - 1, np.log(self.shares) - np.log(self.shares).mean()
        # The first penalty leaves even the leading score almost no slope.
        strongest = 4 * (labelled.weights @ scores[0] ** 2).max(initial=1e-100)
        penalties = strongest / _STEP ** np.arange(_MOST_PENALTIES)
        paths = [[np.vstack([np.zeros((each.shape[1], prior.size)), prior])] for each in scores]

        truth, offsets = plain(labelled.truth * labelled.weights[:, None]), plain(labelled.offsets)

        def extend(penalty: float, fold: int) -> float:
            """Fit from where the fold's path ends, and return the loss of the fold's rows."""
            held, path, rows = labelled.folds[:, None] == fold, paths[fold], plain(scores[fold])
            path.append(logistic_fit(rows, truth * ~held, penalty, path[-1], offsets))
            slopes = plain(path[-1].T)
            return log_loss(rows, slopes, offsets, truth * held, 0 * slopes)

        losses = []
        for penalty in penalties:
            losses.append(list(run_in_order(partial(extend, penalty), range(n_folds))))
            if _has_ended(np.sum(losses, axis=1)):
                break
        *picks, best = nested_minimum(np.array(losses), np.arange(n_folds), n_folds)
        extend(penalties[best], n_folds)
        return [path[1 + pick] for path, pick in zip(paths, [*picks, 0], strict=True)]


def _has_ended(losses: Floats) -> bool:
    # At first, a loss that does not fall may only be waiting for the weaker components.
    has_moved = losses[-1] > (1 + _MOVED) * losses.min() or losses.min() < (1 - _MOVED) * losses[0]
    return bool(has_moved and losses[-2:].min() > (1 - _STALLED) * losses[:-2].min(initial=np.inf))


def logistic_fit(
    scores: Floats, truth: Floats, penalty: float, start: Floats, offsets: Floats | float = 0.0
) -> Floats:
    """Minimise the log loss plus `penalty`/2 times the squared slopes; (m + 1, classes).

    The indicators in `truth` are multiplied by their rows' weights. scikit-learn's solvers lack
    the scaling below, and took 2 to 8 times as long on spectra. Nor can they fit an absent class.
    """
    scores, truth = plain(scores), plain(truth)
    offsets = plain(np.broadcast_to(offsets, truth.shape))
    penalties = np.append(np.full(scores.shape[1], penalty), _INTERCEPT_PENALTY)
    # With uncorrelated scores, this scaling nearly makes the curvature the identity.
    chances = special.softmax(start[:-1].T @ scores.T + (start[-1] + offsets).T, axis=0)
    by_row = np.einsum("ic->i", truth) * (chances * (1 - chances)).mean(axis=0)
    curvature = np.append(np.einsum("i,ij,ij->j", by_row, scores, scores), by_row.sum())
    scale = (curvature + penalties) ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scaled.reshape(-1, scale.size) * scale
        gradient = penalties * coefficients
        of_penalty = np.vdot(gradient, coefficients) / 2
        loss = log_loss(scores, coefficients, offsets, truth, gradient)
        return loss + float(of_penalty), (gradient * scale).ravel()

    options = {"maxiter": 500, "gtol": 1e-3, "ftol": 1e-12}
    best = optimize.minimize(
        objective, (start.T / scale).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    coefficients: Floats = (best.x.reshape(-1, scale.size) * scale).T
    return coefficients
