"""What both sketches return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh
from scipy.sparse.linalg import aslinearoperator

from rankfill._base.options import whole_number
from rankfill._base.types import Bools, Floats
from rankfill._kernels import threads
from rankfill._numerics.covariance.estimates import stored_cells
from rankfill._numerics.covariance.operators import SMALL, Wrapped
from rankfill._numerics.covariance.sums import gram_rows
from rankfill._table import Block, SparseBlock
from rankfill.sketch._source import Source


@dataclass(frozen=True, eq=False)
class Sketch:
    """A sparse stand-in X̃ for a table X. `SparsePCA(center=False).fit` takes one.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array of shape (n, d)
        X̃. Here an absent entry is a zero, not missing.
    surplus : ndarray of shape (d,)
        The share of each diagonal entry of X̃ᵀX̃ that is sampling bias, which `gram` removes.
    alpha : float or None
        The mixing weight of a hybrid sketch.
    threshold : float or None
        The smallest size of cell that a threshold sketch keeps.
    columns : list or None
        The column names, if X was a frame.
    """

    matrix: Any
    surplus: Floats
    alpha: float | None = None
    threshold: float | None = None
    columns: Sequence[Any] | None = None

    def gram(self) -> Floats:
        """Return the (d, d) estimate of XᵀX, which is unbiased for a hybrid sketch."""
        with threads(-1):
            gram = stored_cells(self.matrix).sum(gram_rows, None)
        gram[np.diag_indices_from(gram)] *= 1 - self.surplus
        return gram

    def loss_bound(self, X: Any, n_components: int = 1) -> float:
        """Measure 2k‖XᵀX − gram‖₂, the most variance that the sketch can cost.

        Components V that are optimal for the sketch have a tr(VᵀXᵀXV) within this of the best
        for X, at any sparsity. Otherwise, add their optimality gap.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            The table that was sketched.
        n_components : int
            k.

        Returns
        -------
        float
            In the units of XᵀX, so not divided by n.
        """
        count = whole_number("n_components", n_components)
        source = Source.of(X)
        if source.matrix.shape != self.matrix.shape:
            raise ValueError(
                f"X has shape {source.matrix.shape}, but the sketch has {self.matrix.shape}. "
                "Pass the table that was sketched."
            )
        kept = self.matrix / source.unit
        bias = sparse.diags_array(self.surplus * kept.power(2).sum(axis=0))
        with threads(-1):
            operator = aslinearoperator(kept)
            error = source.gram() - operator.T @ operator + aslinearoperator(bias)
            if kept.shape[1] <= SMALL:
                norm = np.abs(eigvalsh(Wrapped(error).array())).max()
            else:
                norm = max(Wrapped(side).leading(tol=1e-6)[0][0] for side in (error, -error))
        return float(2 * count * norm * source.unit * source.unit)


def kept_cells(block: Block, chosen: Bools, values: Floats) -> Any:
    """Return a CSR matrix with `values` at the chosen cells of a block."""
    if isinstance(block, SparseBlock):
        return block.keep(chosen).to_csr(values)
    n, d = chosen.shape
    places = np.flatnonzero(chosen).astype(np.int32)
    starts = np.searchsorted(places, np.arange(n + 1) * d).astype(np.int32)
    return sparse.csr_array((values, places % np.int32(d), starts), shape=(n, d))
