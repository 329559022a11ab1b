"""The options that estimators share. A dataclass is the constructor that scikit-learn asks for."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, repr=False, kw_only=True)
class TableOptions:
    """Those of every estimator."""

    method: str = "auto"
    kinds: Any = "auto"
    robust: bool | str = "auto"
    censored_below: Any = None
    censored_above: Any = None
    holes: str = "random"
    center: bool = True
    scale: bool = True
    tol: float = 1e-4
    max_iter: int = 1000
    random_state: Any = 0
    n_jobs: int | None = -1
    verbose: bool = False
    absent: str = "missing"


@dataclass(eq=False, repr=False, kw_only=True)
class CompletionOptions(TableOptions):
    """Those of all but `SparsePCA`."""

    n_components: int | str = field(default="auto", kw_only=False)
    noise: Any = None
    penalty: float | str = "auto"
    max_rank: int | None = None
