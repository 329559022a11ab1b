"""From a table and settings to a calibrated model, by any of the five methods."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rankfill._columns import choose_units
from rankfill._components.covariance import expected_squares
from rankfill._convergence import warn_not_converged
from rankfill._factor_fit.paper import learn_by_paper
from rankfill._factor_fit.settings import Learned, Settings
from rankfill._factor_fit.variational import Refit
from rankfill._model import NOISE_FLOOR, FactorModel, LowRankModel, Units
from rankfill._observed import Observed, summarize
from rankfill._types import Floats
from rankfill._validation.calibrate import HeldOut, calibrate, uncalibrated
from rankfill._validation.folds import Folds

METHODS = ("auto", "sdp", "hsvt", "soft_impute", "factorized")


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, with what PCA and regression need to go on from it."""

    settings: Settings
    model: LowRankModel
    learned: Learned
    table: Observed
    """The modelled columns, standardised."""
    folds: Folds
    held_out: HeldOut
    divisors: Floats
    """(d,) what `scale` asks for: each column's size, or 1."""
    has_holes: bool

    @property
    def stretch(self) -> tuple[Floats, float]:
        """Factors of at most 1, and a common one, that turn standardised into analysed columns."""
        units = self.model.units
        ratios = (units.scale / self.divisors)[units.modelled]
        common = float(ratios.max()) if ratios.size else 1.0
        return ratios / common, common


def fit_model(observed: Observed, settings: Settings) -> Fit:
    """Standardise the table, learn a model of it, and calibrate that on held-out data."""
    if settings.method != "auto":
        observed.require_here(f"method={settings.method!r}")
    summary = summarize(observed)
    units, mean_variance = choose_units(summary, settings)
    counts = summary.count[units.modelled]
    table = replace(observed.apply(units.standardize), n_columns=counts.size, names=None)
    inner = _in_standard_units(settings, units)
    if not units.modelled.any():
        blank = FactorModel.standard(np.zeros((0, 2)), np.zeros(0))
        learned = Learned(blank, lambda _: blank, n_iter=1, converged=True)
    elif settings.method == "auto":
        learned = _learn_by_refit(table, counts, inner, mean_variance)
    else:
        learned = learn_by_paper(table, inner)

    folds = Folds(table, learned, counts.sum(), settings.seed)
    sizes = summary.size(settings.center)
    held_out = uncalibrated()
    if units.modelled.any() and folds.count > 1:
        means = (summary.mean - units.shift) / units.scale
        # The spread of a few cells is no yardstick.
        measured = summary.varies(True) & ~summary.thin
        spreads = np.where(measured, summary.spread / units.scale, 1.0)
        held_out = calibrate(folds, counts, means[units.modelled], spreads[units.modelled])
    model = LowRankModel(units, learned.factors, held_out.calibration)
    has_holes = bool((counts < observed.n_rows).any())
    divisors = sizes.copy() if settings.scale else np.ones_like(sizes)
    if settings.scale and has_holes and settings.method == "auto":
        # The spread of a column's observed cells is noisy, and biased under uneven holes.
        squares = table.sum(expected_squares, learned.factors)
        divisors[units.modelled] = units.scale[units.modelled] * np.sqrt(squares / observed.n_rows)
    return Fit(settings, model, learned, table, folds, held_out, divisors, has_holes)


def _in_standard_units(settings: Settings, units: Units) -> Settings:
    noise, penalty = settings.noise, settings.penalty
    if noise is not None:
        noise = (noise / units.scale)[units.modelled]
    if penalty is not None and not settings.scale:
        penalty /= float(units.scale[0])
    return replace(settings, noise=noise, penalty=penalty)


def _learn_by_refit(
    table: Observed, counts: Floats, settings: Settings, mean_variance: float
) -> Learned:
    noise = None if settings.noise is None else np.maximum(settings.noise**2, NOISE_FLOOR)
    refit = Refit(table, counts, settings.center, noise, settings.max_iter, mean_variance)
    state = refit.run(settings.rank, settings.max_rank, settings.tol, settings.seed)
    converged = bool(state.gap <= settings.tol)
    if not converged:
        warn_not_converged("The refit", refit.n_iter, refit.gap_reached(state), settings.tol)
    return Learned(state.model, partial(refit.relearned, state), refit.n_iter, converged)
