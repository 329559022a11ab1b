"""What every completion solver returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankfill._base.options import cell_positions
from rankfill._base.types import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Completion:
    """A completed matrix Z = `left @ right.T`, and how it was reached.

    Attributes
    ----------
    left : ndarray of shape (n, k)
        U√S, from the singular value decomposition of Z.
    right : ndarray of shape (d, k)
        V√S.
    converged : bool
        For `sdp` and `soft_impute`, whether the certificate holds.
    n_iter : int
        The number of outer steps.
    objective : float or None
        The program's value at Z. None for `hsvt`.
    gap : float or None
        The relative distance from the objective to the bound of `dual`, where there is one.
    dual : scipy.sparse.csr_array of shape (n, d), or None
        A feasible point of the dual program, zero in the missing cells. Only for `sdp` and
        `soft_impute`.
    max_violation : float or None
        The most by which a cell lies outside its box, in the table's units. Only for `sdp`.
    """

    left: Floats = field(repr=False)
    right: Floats = field(repr=False)
    converged: bool
    n_iter: int
    objective: float | None = None
    gap: float | None = None
    dual: Any = field(default=None, repr=False)
    max_violation: float | None = None

    @property
    def rank(self) -> int:
        """The rank k of Z."""
        return int(self.left.shape[1])

    def to_dense(self) -> Floats:
        """Return Z, of shape (n, d)."""
        return self.left @ self.right.T

    def at(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """Return chosen cells of Z, without forming it.

        Parameters
        ----------
        rows, cols : integer arrays that broadcast against each other
            The cells' positions.

        Returns
        -------
        ndarray of the broadcast shape
        """
        i, j = cell_positions(rows, cols, (len(self.left), len(self.right)))
        cells: Floats = np.einsum("...k,...k->...", self.left[i], self.right[j])
        return cells
