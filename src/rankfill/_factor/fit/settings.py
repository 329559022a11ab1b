"""What is asked of a completion, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from rankfill._base.periods import Period
from rankfill._base.types import Bools, Floats
from rankfill._factor.model import FactorModel
from rankfill._numerics.solvers.factors import Factors
from rankfill._table import Observed
from rankfill._table.groups import Groups
from rankfill._table.overlap import Overlap

METHODS = ("auto", "sdp", "hsvt", "soft_impute", "factorized")
Goal = Literal["imputation", "prediction", "components"]
"""The job of a fit. A step that helps one can harm another."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """Checked options. None stands for "find it"."""

    method: str = "auto"
    rank: int | None = None
    max_rank: int | None = None
    noise: Floats | None = None
    """(d,) standard deviations."""
    penalty: float | None = None
    center: bool
    scale: bool
    goal: Goal = "components"
    robust: bool | None = False
    transform: bool = False
    """Whether skewed columns may get a working scale."""
    is_mnar: bool = False
    nonlinear: bool | None = False
    """Whether fills are blended with those of Gaussian mixtures."""
    periods: tuple[Period, ...] | None = None
    """Of the seasons, for rows in time order."""
    counts_rows: bool = False
    """Whether the times are only the rows' positions, which begin anew in each table."""
    tol: float
    max_iter: int
    seed: int
    groups: Groups = field(default_factory=Groups)

    @property
    def may_transform(self) -> bool:
        """Whether the model that is asked for leaves the columns' scales to us."""
        return self.method == "auto" and self.center and self.noise is None


@dataclass(frozen=True, eq=False)
class Learned:
    """A model of a standardised table."""

    factors: FactorModel
    relearn: Callable[[Observed], FactorModel]
    """Gives the model that the same method finds from only some of the rows."""
    n_iter: int
    converged: bool
    solution: Factors | None = None
    """For the paper's methods, Z less its means and cut to rank: white scores and loadings."""
    row_weights: Floats | None = None
    """(n,) how much each row counts, if some are alike."""
    overlap: Overlap | None = None
    """Of blocks of columns that overlap only weakly."""
    rare: Bools | None = None
    """(d,) the columns that only the same few rows have."""
    tied_rank: int | None = None
    """The rank that was found, if covariance selection has changed it."""

    @property
    def rank(self) -> int:
        """The rank of the completion."""
        return self.tied_rank or self.factors.rank
