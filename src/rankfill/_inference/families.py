"""The analysis of one complete table: linear, logistic, Poisson and Cox regression."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.groups import Grouping
from rankfill._inference.cox import RiskSets, fit_cox, nelson_aalen

# Where the likelihood has no maximum, a Newton step still moves some row's linear predictor by 1.
_STILL_MOVING = 0.1


class Data(NamedTuple):
    """What a formula makes of a complete table."""

    design: Floats
    """(n, p)."""
    offset: Floats
    response: Floats
    """(n, 1); or (n, 2), a time and whether it ends in an event."""
    weights: Floats | None = None
    groups: Ints | None = None

    def take(self, rows: Bools) -> "Data":
        """Return some rows."""
        return Data(*(None if field is None else field[rows] for field in self))  # type: ignore[arg-type]


class Estimates(NamedTuple):
    """Those of one table."""

    coefficients: Floats
    covariance: Floats
    dof: float

    def drawn(self, rng: np.random.Generator) -> Floats:
        """Draw the coefficients from the normal approximation of their posterior."""
        errors = np.sqrt(self.covariance.diagonal()) + 1e-150
        variances, axes = np.linalg.eigh(self.covariance / np.outer(errors, errors))
        normal = np.sqrt(variances.clip(min=0)) * rng.standard_normal(errors.size)
        return np.asarray(self.coefficients + errors * (axes @ normal))


Likelihood = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From linear predictors and responses, each row's log likelihood and its derivative."""


class NotEstimableError(ValueError):
    """The data do not determine some coefficients."""


class Family(ABC):
    """A kind of regression."""

    title: str
    rule: str = "finite numbers"
    """What its outcome must be, for a message."""

    def are_possible(self, response: Floats) -> Bools:
        """Tell which of (..., 1 or 2) responses obey the `rule`."""
        return np.asarray(np.isfinite(response).all(axis=-1))

    def on_link_scale(self, response: Floats) -> Floats:
        """Return (n,) the outcome on a scale on which the model is about linear."""
        return response[:, 0]

    def fit(self, data: Data, names: list[str], start: Floats | None = None) -> Estimates:
        """Fit the model. With weights or groups, the covariance is the sandwich."""
        check_rank(data.design, names, needs_spread=isinstance(self, Cox))
        # With an exposure, equal counts are still different rates.
        has_rates = isinstance(self, Poisson) and data.response.any() and np.ptp(data.offset) > 0
        if not (np.ptp(data.response, axis=0).any() or has_rates):
            raise NotEstimableError(
                "The outcome has one value in all rows, so nothing can explain it. Check its "
                "column, and any comparison that makes it."
            )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # The cause of any that matters is found and named below.
            warnings.simplefilter("ignore")
            coefficients, covariance, step = self._fit(data, start)
        spreads = data.design.std(axis=0)
        if not np.ptp(data.design @ step) < _STILL_MOVING:
            moves = np.nan_to_num(np.abs(step) * spreads, nan=np.inf)
            terms = [names[j] for j in np.flatnonzero(moves >= moves.max() / 10)]
            raise NotEstimableError(
                f"The outcome is separated perfectly, in all rows or in some, by {', '.join(terms)}"
                ", so no finite estimate exists. Leave such a term out, or merge its rare labels."
            )
        n, p = data.design.shape
        dof = n - p if isinstance(self, Gaussian) else np.inf
        return Estimates(
            coefficients, covariance, dof if data.groups is None else len(set(data.groups)) - 1
        )

    @abstractmethod
    def _fit(self, data: Data, start: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Return the coefficients, their covariance, and one more Newton step."""

    @abstractmethod
    def likelihood(self, data: Data, coefficients: Floats) -> Likelihood:
        """Return that of single rows, with the nuisance parameters that these data have."""


def _sandwich(data: Data) -> dict[str, Any]:
    if data.groups is not None:
        labels = np.unique(data.groups, return_inverse=True)[1]
        return {"cov_type": "cluster", "cov_kwds": {"groups": labels}}
    return {} if data.weights is None else {"cov_type": "HC1"}


class Gaussian(Family):
    """Least squares."""

    title = "linear regression"

    def _fit(self, data: Data, start: Floats | None) -> tuple[Floats, Floats, Floats]:
        from statsmodels.regression.linear_model import WLS

        # A pseudo-inverse would drop a column in much smaller units than another's.
        sizes, weights = np.abs(data.design).max(axis=0), data.weights
        y = data.response[:, 0] - data.offset
        model = WLS(y, data.design / sizes, 1.0 if weights is None else weights, hasconst=True)
        result = model.fit(**_sandwich(data))
        return result.params / sizes, result.cov_params() / np.outer(sizes, sizes), 0 * sizes

    def likelihood(self, data: Data, coefficients: Floats) -> Likelihood:
        errors = data.response[:, 0] - data.offset - data.design @ coefficients
        variance = np.average(errors**2, weights=data.weights) + 1e-300

        def of_rows(linear: Floats, response: Floats) -> tuple[Floats, Floats]:
            errors = response[..., 0] - linear
            return -(errors**2) / (2 * variance), errors / variance

        return of_rows


class _Canonical(Family):
    """A generalised linear model with its canonical link."""

    def _fit(self, data: Data, start: Floats | None) -> tuple[Floats, Floats, Floats]:
        from statsmodels.genmod import families
        from statsmodels.genmod.generalized_linear_model import GLM

        sizes, family = np.abs(data.design).max(axis=0), getattr(families, type(self).__name__)()
        x, y = data.design / sizes, data.response[:, 0]
        model = GLM(y, x, family, offset=data.offset, var_weights=data.weights, hasconst=True)
        result = model.fit(None if start is None else start * sizes, **_sandwich(data))
        linear = x @ result.params + data.offset
        residuals, variances = self._residuals(linear, y), self._variances(linear)
        roots = np.sqrt(variances * (1 if data.weights is None else data.weights))
        step = np.linalg.lstsq(x * roots[:, None], residuals / variances * roots, rcond=0)[0]
        return result.params / sizes, result.cov_params() / np.outer(sizes, sizes), step / sizes

    @abstractmethod
    def _residuals(self, linear: Floats, y: Floats) -> Floats: ...

    @abstractmethod
    def _variances(self, linear: Floats) -> Floats: ...


class Binomial(_Canonical):
    """Logistic regression."""

    title, rule = "logistic regression", "0 or 1, or one of two labels"

    def are_possible(self, response: Floats) -> Bools:
        return np.isin(response[..., 0], [0, 1])

    def _residuals(self, linear: Floats, y: Floats) -> Floats:
        signs = 2 * y - 1
        return np.asarray(signs * special.expit(-signs * linear).clip(min=1e-300))

    def _variances(self, linear: Floats) -> Floats:
        return np.asarray(special.expit(linear) * special.expit(-linear)).clip(min=1e-300)

    def likelihood(self, data: Data, coefficients: Floats) -> Likelihood:
        return lambda linear, y: (
            special.log_expit((2 * y[..., 0] - 1) * linear),
            self._residuals(linear, y[..., 0]),
        )


class Poisson(_Canonical):
    """Log-linear regression of counts."""

    title, rule = "Poisson regression", "counts, of 0 or more"

    def are_possible(self, response: Floats) -> Bools:
        return np.asarray(super().are_possible(response) & (response[..., 0] >= 0))

    def _residuals(self, linear: Floats, y: Floats) -> Floats:
        return y - self._variances(linear)

    def _variances(self, linear: Floats) -> Floats:
        return _exp(linear)

    def on_link_scale(self, response: Floats) -> Floats:
        return np.log(response[:, 0] + 1)

    def dispersion(self, data: Data, coefficients: Floats) -> float:
        """Return Pearson's statistic over its degrees of freedom, which is 1 for Poisson counts."""
        means, (n, p) = _exp(data.design @ coefficients + data.offset), data.design.shape
        return float(np.sum((data.response[:, 0] - means) ** 2 / means) / max(n - p, 1))

    def likelihood(self, data: Data, coefficients: Floats) -> Likelihood:
        dispersion = max(self.dispersion(data, coefficients), 1.0)

        def of_rows(linear: Floats, response: Floats) -> tuple[Floats, Floats]:
            y, means = response[..., 0], _exp(linear)
            return (y * linear - means - special.gammaln(y + 1)) / dispersion, y - means

        return of_rows


class Cox(Family):
    """Proportional hazards."""

    title, rule = "Cox regression", "times of 0 or more, with an event that is 0 or 1"

    def are_possible(self, response: Floats) -> Bools:
        times, events = response[..., 0], response[..., 1]
        return np.asarray(np.isfinite(times) & (times >= 0) & np.isin(events, [0, 1]))

    def on_link_scale(self, response: Floats) -> Floats:
        return np.log(nelson_aalen(*response.T) + 0.5 / len(response))

    def _fit(self, data: Data, start: Floats | None) -> tuple[Floats, Floats, Floats]:
        if not data.response[:, 1].any():
            raise NotEstimableError("No row ends in an event. Check the event's column.")
        weights = np.ones(len(data.design)) if data.weights is None else data.weights
        times, events = data.response.T
        fit = fit_cox(data.design, data.offset, times, events, weights, start)
        sizes = np.outer(*[data.design.std(axis=0)] * 2)
        inverse = np.linalg.inv(fit.information / sizes + 1e-12 * np.eye(len(sizes))) / sizes
        scores, covariance = fit.scores, inverse
        if data.groups is not None:
            scores = Grouping(np.unique(data.groups, return_inverse=True)[1]).sums(scores)
        if _sandwich(data):
            covariance = inverse @ scores.T @ scores @ inverse
        return fit.coefficients, covariance, inverse @ scores.sum(axis=0)

    def likelihood(self, data: Data, coefficients: Floats) -> Likelihood:
        weights = np.ones(len(data.design)) if data.weights is None else data.weights
        times, events = data.response.T
        fitted, sets = data.design @ coefficients + data.offset, RiskSets(times, events, weights)
        baseline = sets.hazard_steps(_exp(fitted - fitted.mean())).cumsum()

        def of_rows(linear: Floats, response: Floats) -> tuple[Floats, Floats]:
            linear, events = linear - fitted.mean(), response[..., 1]
            expected = np.interp(response[..., 0], sets.times, baseline) * _exp(linear)
            return events * linear - expected, events - expected

        return of_rows


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "cox": Cox(),
}


def _exp(linear: Floats) -> Floats:
    return np.exp(np.clip(linear, -100, 35))


def check_rank(design: Floats, names: list[str], *, needs_spread: bool, rows: str = "rows") -> None:
    """Refuse a design that does not determine all its coefficients."""
    n, p = design.shape
    if n <= p:
        raise NotEstimableError(
            f"The formula has {p} coefficients, and the table only {n} {rows}. Use fewer terms."
        )
    sizes = np.abs(design).max(axis=0).clip(min=1e-300)
    x = (design - design.mean(axis=0) * needs_spread) / sizes
    # Without pivoting, the later of two equal terms is the one that is named.
    is_new = np.abs(linalg.qr(x, mode="r")[0].diagonal()) > 1e-10 * np.sqrt(n)
    if not is_new.all():
        name, cure = names[int(is_new.argmin())], "Leave it out, or merge its rare labels."
        if name.startswith(("cr(", "cc(")) and "constraints" not in name:
            cure = 'Such a spline holds a constant, so give it constraints="center".'
        raise NotEstimableError(
            f"In the table's {rows}, the term {name} is constant or follows from the terms before "
            f"it, so it has no effect of its own. {cure}"
        )
