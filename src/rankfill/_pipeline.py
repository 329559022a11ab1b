"""From a table and settings to a calibrated model: the stages, in their order."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._columns import Standardized, borrowed_units, own_units, standardize
from rankfill._factor_fit.paper import learn_by_paper
from rankfill._factor_fit.refit import learn_by_refit
from rankfill._factor_fit.settings import Learned, Settings
from rankfill._model import FactorModel, LowRankModel, infer
from rankfill._observed import Block, Observed, summarize
from rankfill._types import Floats
from rankfill._validation.calibrate import HeldOut, calibrate
from rankfill._validation.fold_models import FoldModels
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
    fold_models: FoldModels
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
    is_default, folds = settings.method == "auto", Folds.of(observed, settings.seed)
    if not is_default:
        observed.require_here(f"method={settings.method!r}")
    summary = summarize(observed)
    # The refit learns each column's noise, so it alone gains nothing from a common scale.
    units = own_units(summary, center=settings.center, scale=settings.scale or is_default)
    mean_variance = 1.0
    if is_default and settings.center:
        units, mean_variance = borrowed_units(observed, summary, units, folds)
    columns = standardize(observed, summary, units, mean_variance)
    learned = learn_factors(columns, settings)

    table, factors = columns.table, learned.factors
    fold_models = FoldModels(table, folds, columns.counts.sum(), factors, learned.relearn)
    held_out = HeldOut()
    if units.modelled.any() and folds.count > 1:
        means = (summary.mean - units.shift) / units.scale
        # The spread of a few cells is no yardstick.
        spreads = np.where(summary.varies(True) & ~summary.thin, summary.spread / units.scale, 1.0)
        kept = units.modelled
        held_out = calibrate(fold_models, columns.counts, means[kept], spreads[kept])
    divisors = summary.size(settings.center) if settings.scale else np.ones(observed.n_columns)
    if settings.scale and columns.has_holes and is_default:
        # The spread of a column's observed cells is noisy, and biased under uneven holes.
        sizes = np.sqrt(table.sum(expected_squares, factors) / observed.n_rows)
        divisors = np.where(units.modelled, units.restore_spreads(sizes), divisors)
    model = LowRankModel(units, factors, held_out.calibration)
    return Fit(settings, model, learned, table, fold_models, held_out, divisors, columns.has_holes)


def learn_factors(columns: Standardized, settings: Settings) -> Learned:
    """Learn a factor model of standardised columns. The settings are in the table's own units."""
    units, noise, penalty = columns.units, settings.noise, settings.penalty
    if not units.modelled.any():
        blank = FactorModel.standard(np.zeros((0, 2)), np.zeros(0))
        return Learned(blank, lambda _: blank, n_iter=1, converged=True)
    if noise is not None:
        noise = (noise / units.scale)[units.modelled]
    if penalty is not None and not settings.scale:
        penalty /= float(units.scale[0])
    settings = replace(settings, noise=noise, penalty=penalty)
    if settings.method == "auto":
        return learn_by_refit(columns.table, columns.counts, settings, columns.mean_variance)
    return learn_by_paper(columns.table, settings)


def expected_squares(block: Block, model: FactorModel) -> Floats:
    """Return (d,) Σ E[(x − mean)²]: the cell itself where it is observed, else the model's."""
    posterior, loadings = infer(block, model), model.loadings
    scores = posterior.scores[:, :-1]
    fitted = np.einsum("ja,ja->j", loadings @ (scores.T @ scores), loadings)
    fitted -= block.column_squares(block.sampled_product(scores, loadings))
    unseen = np.where(block.column_counts < block.n_rows, fitted + posterior.hole_squares(), 0)
    centred = block.standardized(model.weights[:, -1], np.ones(block.n_columns))
    return block.column_squares(centred.values) + unseen
