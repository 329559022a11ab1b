"""Turn a model to standard scores, and drop the components that the data do not support."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._factor_fit.priors import weight_moments
from rankfill._kernels import packed
from rankfill._model import FactorModel
from rankfill._types import Bools, Floats

# A component is dead when its loadings' means hold less than this share of their mean square.
_ALIVE = 0.05
_GAP, _WIDE_GAP = 3.0, 10.0
_BARELY = 3.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A model's components, strongest first."""

    model: FactorModel
    counts: Floats
    turn: Floats
    """(k, k) the change of basis that whitens the scores and separates the loadings."""
    strengths: Floats
    """(k,) Σ E[w²]/ψ over the observed cells."""
    known: Floats
    """(k,) the share of that which lies in the loadings' means."""

    @classmethod
    def of(cls, model: FactorModel, counts: Floats) -> Self:
        """Analyse a model of columns with these `counts` of observed cells."""
        importance, root = counts / model.noise, np.linalg.cholesky(model.score_covariance)
        moments = root.T @ weight_moments(model, importance)[:-1, :-1] @ root
        turn = root @ np.linalg.eigh(moments)[1][:, ::-1]
        means = importance @ (model.loadings @ turn) ** 2
        spread = packed.unpack(importance @ model.covariances, model.rank)
        strengths = means + np.einsum("ak,ak->k", turn, spread @ turn) + 1e-300
        return cls(model, counts, turn, strengths, means / strengths)

    def alive(self) -> Bools:
        """Tell which components still have loadings; at least one does."""
        alive: Bools = self.known >= min(_ALIVE, self.known.max())
        return alive

    def above_noise(self, n_rows: int) -> Bools:
        """Tell which components are alive, less those that only fit the noise's top.

        On real tables, those that do not pay for themselves continue a smooth spectrum, and still
        improve the fills. So they go only where a gap parts them from the rest.
        """
        paying = int(np.flatnonzero(self.returns(n_rows) > 1).max(initial=0)) + 1
        if paying < self.known.size and self.strengths[paying - 1] > _GAP * self.strengths[paying]:
            return np.arange(self.known.size) < paying
        return self.alive()

    def above_wide_gap(self, n_rows: int) -> Bools:
        """Tell which components are left if a tail that barely pays is cut off at a wide gap.

        Such a tail is suspect: a component can seem to pay by taking over one column's noise.
        """
        weak = np.maximum.accumulate(self.returns(n_rows)[::-1])[::-1] < _BARELY
        cuts = np.flatnonzero(weak[1:] & (self.strengths[:-1] > _WIDE_GAP * self.strengths[1:]))
        return np.arange(weak.size) <= int(cuts.min(initial=weak.size))

    def returns(self, n_rows: int) -> Floats:
        """Return (k,) what each component explains, over its scores' and loadings' divergence."""
        # A column's loading is known, and costs, in step with its cells.
        relative = self.counts * self.counts.sum() / (self.counts @ self.counts)
        odds = self.known / (1 - self.known + 1e-15)
        cost = n_rows * np.log1p(self.strengths / n_rows)
        cost += np.log1p(np.outer(odds, relative)).sum(axis=1)
        returns: Floats = self.strengths / np.maximum(cost, 1e-300)
        return returns

    def whitened(self, kept: Bools) -> FactorModel:
        """Return the model with standard scores, and with only the `kept` components."""
        model, k, size = self.model, self.model.rank, int(kept.sum()) + 1
        change = np.zeros((k + 1, size))
        change[:k, :-1], change[:, -1] = self.turn[:, kept], np.append(model.score_mean, 1)
        covariances = np.empty((model.noise.size, size * (size + 1) // 2))
        step = max(1, 2**16 // (k + 1) ** 2)
        for j in range(0, len(covariances), step):
            full = packed.unpack(model.covariances[j : j + step], k + 1)
            covariances[j : j + step] = packed.pack(change.T @ full @ change)
        return FactorModel.standard(model.weights @ change, model.noise, covariances)
