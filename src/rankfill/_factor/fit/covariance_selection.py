"""Covariance selection (Dempster, 1972) for blocks of columns that overlap weakly.

The rows say nothing of the covariance of columns that are not observed together, so a fit joins
their components as it pleases. Of all covariances that agree with the rest, Dempster's has the
largest determinant: it makes the blocks independent given the shared columns. Here "given" means
their values less most of their noise, where the model is sure that this is noise.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.fit.spectrum import Spectrum
from rankfill._factor.model import FactorModel
from rankfill._factor.weights import FullCovariances
from rankfill._kernels import packed
from rankfill._table import Observed
from rankfill._table.overlap import Overlap, find_overlap

# In units of the noise: components below this are left out, and changes below this are not made.
_NEGLIGIBLE = 0.1
# So many rows tie the strong components of any model.
_ENOUGH_ROWS = 12
# These bound the side of the matrix that is decomposed, and the memory of the result at 512 MiB.
_MOST_DIRECTIONS, _MOST_NUMBERS = 2048, 2**26


@dataclass(frozen=True, eq=False)
class CovarianceSelection:
    """The selection for the models of one table."""

    overlap: Overlap
    noise_share: float
    """The share of the noise that may be signal, or error of the loadings."""

    @classmethod
    def of(cls, table: Observed, counts: Floats, model: FactorModel) -> Self | None:
        """Return None if all columns overlap well."""
        k, weakest = model.rank, Spectrum.of(model, counts).signal_to_noise[-1] / table.n_rows
        # If the components fade into the noise, there are more of them in it.
        noise_share = min(max(1 / weakest, k / float(np.median(counts))), 1.0)
        # Nor can under 2k + 1 cells tell signal from noise (Anderson and Rubin, 1956).
        noise_share = 1.0 if counts.sum() / table.n_rows < 2 * k + 0.5 else noise_share
        fewest_rows = min((2 + noise_share) * k, _ENOUGH_ROWS)
        overlap = find_overlap(table, counts, fewest_rows, max(_MOST_DIRECTIONS // k, 16))
        return None if overlap is None else cls(overlap, noise_share)

    def __call__(self, model: FactorModel) -> FactorModel:
        """Apply it to a model with standard scores. The result has more of them."""
        classes, root = self.overlap.classes, np.sqrt(model.noise)[:, None]
        members = [np.flatnonzero(classes == c) for c in range(len(self.overlap.apart))]
        # A class of many columns acts as at most k, which have unit noise too.
        bases, parts = zip(
            *(np.linalg.qr((model.loadings / root)[j]) for j in members), strict=True
        )
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        squares, axes = np.linalg.eigh(self._completed(np.vstack(parts), owners))
        most = int(np.sqrt(2 * _MOST_NUMBERS / classes.size))
        k = int(np.clip((squares > _NEGLIGIBLE).sum(), 1, most))
        directions = (axes * np.sqrt(np.abs(squares)))[:, ::-1][:, :k]
        weights = np.empty((classes.size, k + 1))
        for c, (columns, basis) in enumerate(zip(members, bases, strict=True)):
            weights[columns, :-1] = root[columns] * (basis @ directions[owners == c])
        weights[:, -1] = model.weights[:, -1]
        # The weights' errors keep their size, and lose their directions.
        of_mean = model.covariances.traces(np.diag(np.arange(model.rank + 1) // model.rank))
        of_loadings = (model.unique_variance - model.noise - of_mean).clip(min=0) / k
        is_mean = np.arange(k + 1) == k
        lower = np.column_stack([of_loadings, of_mean]) @ packed.pack(
            np.array([np.diag(1.0 - is_mean), np.diag(1.0 * is_mean)])
        )
        return FactorModel.standard(weights, model.noise, FullCovariances(lower))

    def _completed(self, loadings: Floats, owners: Ints) -> Floats:
        """Regress each class on its earlier partners alone. Return the covariance, less noise."""
        noise = self.noise_share * np.eye(len(loadings))
        covariance = np.zeros_like(noise)
        for current, partners in self.overlap.order():
            new = np.flatnonzero(owners == current)
            known = np.flatnonzero(np.isin(owners, partners))
            left, sizes, right = np.linalg.svd(loadings[known])
            sizes = np.pad(sizes, (0, len(right) - sizes.size))
            turned, gains = loadings[new] @ right.T, 1 / (sizes**2 + self.noise_share)
            m = min(known.size, sizes.size)
            slopes = (turned * sizes * gains)[:, :m] @ left[:, :m].T
            covariance[new] = slopes @ covariance[known]
            covariance[:, new] = covariance[new].T
            rest = self.noise_share * ((turned * gains) @ turned.T + np.eye(new.size))
            covariance[np.ix_(new, new)] = covariance[np.ix_(new, known)] @ slopes.T + rest
        return covariance - noise
