"""Rubin's rules, which turn the results from several imputed tables into one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rankfill._base.options import number, share
from rankfill._base.types import Floats

COLUMNS = ["estimate", "se", "lower", "upper", "p", "dof", "missing_information"]


class WaldTest(NamedTuple):
    """An F test that some coefficients are all zero."""

    statistic: float
    p: float
    numerator_dof: int
    denominator_dof: float


@dataclass(frozen=True, eq=False)
class Pooled:
    """Pooled results. Each has the shape of one draw's estimates.

    Attributes
    ----------
    estimate, se : float or ndarray
        The mean of the estimates, and its standard error.
    lower, upper : float or ndarray
        The confidence interval.
    dof : float or ndarray
        The degrees of freedom of its t distribution.
    missing_information : float or ndarray
        The share of the information on this quantity that the holes have cost.
    p : float or ndarray
        The two-sided p-value of a true value of zero.
    """

    estimate: Any
    se: Any
    lower: Any
    upper: Any
    dof: Any
    missing_information: Any
    p: Any
    _names: list[Any] = field(repr=False)
    _draws: Floats = field(repr=False)
    _within: Floats | None = field(repr=False)
    _complete_dof: float = field(repr=False)
    _terms: list[Any] = field(repr=False)

    @property
    def table(self) -> Any:
        """A frame of those attributes, with a row for each estimate."""
        from pandas import DataFrame

        return DataFrame({name: np.ravel(getattr(self, name)) for name in COLUMNS}, self._names)

    @property
    def terms(self) -> dict[Any, list[Any]]:
        """The rows of the table that belong to each term, as all labels of a category do."""
        terms: dict[Any, list[Any]] = {}
        for name, term in zip(self._names, self._terms, strict=True):
            terms.setdefault(term, []).append(name)
        return terms

    def test(self, *terms: Any) -> WaldTest:
        """Test that all coefficients of some terms are zero, by the pooled Wald statistic D1.

        Parameters
        ----------
        *terms : str or list of str
            Terms such as "ward" or "x:ward", or single rows of the table.

        Returns
        -------
        WaldTest
            The F `statistic`, its `p`, and its two degrees of freedom.

        References
        ----------
        Li, Raghunathan and Rubin, "Large-sample significance levels from multiply imputed data
        using moment-based statistics and an F reference distribution", JASA 86, 1991.
        """
        asked = [t for term in terms for t in (term if isinstance(term, list | tuple) else [term])]
        rows = list(dict.fromkeys(row for term in asked for row in self._rows_of(term)))
        if not rows:
            raise ValueError(f"Name at least one term to test, of {list(self.terms)}.")
        if len(rows) == 1:
            estimate, se, _, _, p, dof, _ = self.table.to_numpy()[rows[0]].tolist()
            return WaldTest((estimate / se) ** 2 if se else np.inf, p, 1, dof)
        if self._within is None:
            raise ValueError("A joint test needs covariances. Give pool the fitted results.")
        draws, k = self._draws[:, rows], len(rows)
        m, mean = len(draws), draws.mean(axis=0)
        sizes = np.sqrt(self._within.diagonal()[rows])
        within = self._within[np.ix_(rows, rows)] / np.outer(sizes, sizes)
        if np.linalg.matrix_rank(within, 1e-10) < k:
            raise ValueError(
                f"The rows or groups are too few to test {k} coefficients. Test fewer."
            )
        inverse = np.linalg.inv(within) / np.outer(sizes, sizes)
        deviations = (draws - mean) * (np.ptp(draws, axis=0) > 0)
        increase = (1 + 1 / m) * np.sum(deviations @ inverse * deviations) / (max(m - 1, 1) * k)
        statistic, t = mean @ inverse @ mean / (k * (1 + increase)), k * (m - 1)
        dof = self._complete_dof
        if increase > 0:
            of_draws = t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2
            if t > 4:
                of_draws = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
            dof = 1 / (1 / of_draws + _inverse_observed_dof(dof, increase / (1 + increase)))
        p = special.fdtrc(k, dof, statistic) if dof < 1e12 else special.chdtrc(k, k * statistic)
        return WaldTest(float(statistic), float(p), k, float(dof))

    def _rows_of(self, term: Any) -> list[int]:
        def bare(name: Any) -> list[str]:
            """Neither the order of an interaction nor C() changes a term."""
            parts = str(name).replace(" ", "").replace("`", "").split(":")
            return sorted(re.sub(r"^C\(([^,()]+)(,.*)?\)$", r"\1", part) for part in parts)

        terms = self.terms
        names = terms.get(term) or [name for name in self._names if name == term]
        names = names or next((rows for key, rows in terms.items() if bare(key) == bare(term)), [])
        if not names:
            raise ValueError(f"There is no term {term!r} to test. Name one of {list(terms)}.")
        return [self._names.index(name) for name in names]


def pool(
    estimates: Any, variances: Any = None, *, dof: float | None = None, level: float = 0.95
) -> Pooled:
    """Combine the results of one analysis on each table of `LowRankImputer.sample`.

    With m draws, the variance is the mean of `variances` plus (1 + 1/m) times the variance of
    `estimates`. Labelled input is matched by name, in the order of the first estimates.

    Parameters
    ----------
    estimates : list of m fitted statsmodels results, or array of shape (m,) or (m, p)
        One result, one estimate, or one row of them, from each of at least two draws. Of a mixed
        model, the fixed effects are pooled.
    variances : array of the same shape, optional
        Their squared standard errors. Fitted results have their own.
    dof : float, optional
        The degrees of freedom that the analysis would have on a complete table, such as the rows
        less the coefficients. Without it they are those of the results, or are taken to be many.
    level : float
        The share of the intervals that should hold the true value.

    Returns
    -------
    Pooled
        `estimate`, `se`, `lower`, `upper`, `p`, `dof` and `missing_information`, each a float or of
        shape (p,). `table` has them all, and `test` tests several terms at once.

    References
    ----------
    Rubin, "Multiple Imputation for Nonresponse in Surveys", 1987. Barnard and Rubin, "Small-sample
    degrees of freedom with multiple imputation", Biometrika 86, 1999.
    """
    within, complete_dof = None, np.inf
    if variances is None:
        estimates, covariances, complete_dof = _of_results(estimates)
        names = list(estimates[0].index)
        values = _by_draw("estimates", estimates, names)
        matrices = _by_draw("A covariance", [each.loc[names, names].values for each in covariances])
        squares, within = matrices.diagonal(axis1=1, axis2=2), matrices.mean(axis=0)
    else:
        names = _names_of(estimates) or _names_of(variances)
        values = _by_draw("estimates", estimates, names)
        squares = _by_draw("variances", variances, names)
    if values.shape != squares.shape:
        raise ValueError(
            f"estimates has shape {values.shape}, but variances has {squares.shape}. Give one "
            "variance for each estimate; of a covariance matrix, its diagonal."
        )
    if (squares < 0).any():
        raise ValueError("variances holds a negative number. Give the squared standard errors.")
    if dof is not None:
        complete_dof = (
            dof if dof == np.inf else number("dof", dof, zero=False, otherwise=", or None")
        )
    names = names or list(range(values[0].size))
    return rubins_rules(values, squares, within, names, complete_dof, share("level", level))


def rubins_rules(
    values: Floats,
    squares: Floats,
    within: Floats | None,
    names: list[Any],
    complete_dof: float,
    level: float,
) -> Pooled:
    """Pool (m, ...) estimates and variances. Draws that agree, or one, give the usual results."""
    m, differ = len(values), np.ptp(values, axis=0) > 0
    between = (1 + 1 / m) * values.var(axis=0, ddof=int(m > 1)) * differ
    total = squares.mean(axis=0) + between
    from_holes = between / np.where(total > 0, total, 1)
    estimate, se = values.mean(axis=0), np.sqrt(total)
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = from_holes**2 / max(m - 1, 1) + _inverse_observed_dof(complete_dof, from_holes)
        dof = np.where(differ, 1 / inverse, complete_dof)[()]
        p = np.where(dof > 0, 2 * special.stdtr(dof, -np.abs(estimate / se)), 1.0)[()]
    reach = np.where(dof > 0, special.stdtrit(dof, (1 + level) / 2), np.inf) * se
    lost = (from_holes + (1 - from_holes) * 2 / (dof + 3)) * differ
    results = estimate, se, estimate - reach, estimate + reach, dof, lost, p
    # statsmodels names a category's coefficients as in "x:ward[T.b]".
    terms = [re.sub(r"\[(?!\]).*?\](?=:|$)", "", n) if isinstance(n, str) else n for n in names]
    return Pooled(*results, names, values, within, complete_dof, terms)


def _inverse_observed_dof(complete: float, from_holes: Any) -> Any:
    return (
        0 if complete == np.inf else (complete + 3) / ((complete + 1) * complete * (1 - from_holes))
    )


def _of_results(results: Any) -> tuple[list[Any], list[Any], float]:
    """Return labelled estimates and covariances, and the degrees of freedom of the results."""
    import pandas as pd

    results = list(results) if np.iterable(results) else [results]
    if not (results and all(hasattr(result, "cov_params") for result in results)):
        raise ValueError(
            "pool needs a list of fitted statsmodels results, or else estimates and their "
            "variances. Give one of those."
        )
    estimates, covariances, dof = [], [], np.inf
    for result in results:
        values = getattr(result, "fe_params", result.params)
        if np.ndim(values) != 1:
            raise ValueError(
                "These results have a table of coefficients. Give pool each one's estimates and "
                "squared standard errors instead."
            )
        size, covariance = len(values), np.asarray(result.cov_params())
        names = list(values.index if hasattr(values, "iloc") else result.model.exog_names)[:size]
        names += range(len(names), size)
        estimates.append(pd.Series(np.asarray(values), names))
        covariances.append(pd.DataFrame(covariance[:size, :size], names, names))
        if getattr(result, "use_t", False):
            dof = min(dof, getattr(result, "df_resid_inference", result.df_resid))
    return estimates, covariances, float(dof)


def _labels(row: Any) -> list[Any]:
    return list(row.keys()) if hasattr(row, "keys") else []


def _names_of(given: Any) -> list[Any]:
    if hasattr(given, "columns"):
        return list(given.columns)
    return _labels(given[0]) if isinstance(given, Sequence) and given else []


def _by_draw(name: str, given: Any, names: Sequence[Any] = ()) -> Floats:
    if hasattr(given, "iloc") and hasattr(given, "columns"):
        given = [row for _, row in given.iterrows()]
    elif hasattr(given, "to_dicts"):
        given = given.to_dicts()
    if names and isinstance(given, Sequence):
        given = [_in_order(name, place, row, names) for place, row in enumerate(given)]
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not valid. Give as many numbers for each draw.") from None
    if array.ndim == 0 or len(array) < 2:
        raise ValueError(
            f"{name} has shape {array.shape}. Give one number, or one row of them, for each of at "
            "least two draws."
        )
    for place in np.argwhere(~np.isfinite(array)):
        raise ValueError(
            f"{name} is not finite in draw {place[0]}. Check the analysis of that table."
        )
    return array


def _in_order(name: str, draw: int, row: Any, names: Sequence[Any]) -> Any:
    labels = _labels(row)
    if not labels or (labels == list(names) and not isinstance(row, dict)):
        return row
    # A Series that was made from an array is labelled by position.
    if labels == list(range(len(labels))) and 0 not in names:
        return row
    if len(labels) != len(set(labels)) or set(labels) != set(names):
        odd = [label for label in [*labels, *names] if (label in labels) != (label in names)]
        raise ValueError(
            f"{name} of draw {draw} has other names than the first estimates, such as "
            f"{(odd or labels)[0]!r}. Fit the same terms to each table, with the same labels."
        )
    return [row[label] for label in names]
