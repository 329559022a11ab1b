"""Turn a model to standard scores, and tell how well the data support each component."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._factor.model import FactorModel

# Below this reliability a component is pruned: its loadings are nearly all error, and cost time.
_ALIVE = 0.05


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A model's components, strongest first."""

    model: FactorModel
    counts: Floats
    rotation: Floats
    """(k, k) the change of basis that whitens the scores and separates the loadings."""
    signal_to_noise: Floats
    """(k,) Σ E[w²]/ψ over the observed cells."""
    reliability: Floats
    """(k,) the share of that which lies in the loadings' means."""

    @classmethod
    def of(cls, model: FactorModel, counts: Floats) -> Self:
        """Analyse a model of columns with these `counts` of observed cells."""
        importance, root = counts / model.noise, np.linalg.cholesky(model.score_covariance)
        of_means = (model.loadings.T * importance) @ model.loadings
        of_errors = model.covariances.total(importance)[:-1, :-1]
        rotation = root @ np.linalg.eigh(root.T @ (of_means + of_errors) @ root)[1][:, ::-1]
        means = importance @ (model.loadings @ rotation) ** 2
        total = means + np.einsum("ak,ak->k", rotation, of_errors @ rotation) + 1e-300
        return cls(model, counts, rotation, total, means / total)

    def alive(self) -> Bools:
        """Tell which components still have loadings; at least one does."""
        alive: Bools = self.reliability >= min(_ALIVE, self.reliability.max())
        return alive

    def returns(self, n_rows: float) -> Floats:
        """Return (k,) what each component explains, over the KL divergence that it costs."""
        # A column's loading is known, and costs, in step with its cells.
        relative = self.counts * self.counts.sum() / (self.counts @ self.counts)
        odds = self.reliability / (1 - self.reliability + 1e-15)
        cost = n_rows * np.log1p(self.signal_to_noise / n_rows)
        cost += np.log1p(np.outer(odds, relative)).sum(axis=1)
        returns: Floats = self.signal_to_noise / np.maximum(cost, 1e-300)
        return returns

    def whitened(self, kept: Bools) -> FactorModel:
        """Return the model with standard scores, and with only the `kept` components."""
        model, k = self.model, self.model.rank
        change = np.zeros((k + 1, int(kept.sum()) + 1))
        change[:k, :-1], change[:, -1] = self.rotation[:, kept], np.append(model.score_mean, 1)
        covariances = model.covariances.transformed(change)
        return FactorModel.standard(model.weights @ change, model.noise, covariances)
