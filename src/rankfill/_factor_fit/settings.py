"""What is asked of a completion, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from rankfill._model import FactorModel
from rankfill._observed import Observed
from rankfill._solvers.factors import Factors
from rankfill._types import Floats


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
    tol: float
    max_iter: int
    seed: int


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
