"""The factor model, its noise on new rows, and the posterior of its parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._factor.fit.paper import learn_by_paper
from rankfill._factor.fit.refit import learn_by_refit
from rankfill._factor.fit.settings import Learned, Settings
from rankfill._factor.fit.support import supported
from rankfill._factor.fit.uncertainty import parameter_posterior
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._factor.parameters import FactorUncertainty, NormalPosterior
from rankfill._table import Block
from rankfill._table.blocks import with_weights
from rankfill._table.columns import check_columns, listed_columns
from rankfill._table.overlap import find_overlap
from rankfill._validation.columns import Standardized
from rankfill._validation.fit import Fit
from rankfill._validation.fold_models import FoldModels

# A relation that is learned from fewer rows than this is worth a warning.
_FEW_ROWS = 50
# Fills are means if no two columns owe more than this share of their variance to the components.
_NOTHING = 0.05


def fit_factors(fit: Fit) -> Fit:
    """Fit the factor model. Those of the folds start from it, when they are first needed."""
    settings, columns, coding, units = fit.settings, fit.columns, fit.model.coding, fit.model.units
    check_columns(fit.cleaned, fit.cleaned_described.summary)
    noise = settings.noise
    noise = noise if noise is None else coding.transforms.working_noise(noise, units.shift)
    learned = learn_factors(columns, replace(settings, noise=noise))
    _warn_of_weak_fills(fit, learned)
    models = FoldModels(
        fit.table,
        fit.folds,
        fit.counts.sum(),
        learned.factors,
        learned.relearn,
        fit.table.likelihood_weights(learned.row_weights),
    )
    if fit.counts.size and fit.folds.count > 1:
        if not fit.model.are_numbers.all():
            # Rows that lack a rare label must not take it for impossible.
            least = np.where(fit.model.are_numbers, 0, models.model.noise)
            models = models.changed(partial(_with_noise_at_least, least))
        if noise is None and (factor := noise_factor(models)) > 1:
            models = models.changed(partial(_with_noise_times, factor))
    divisors = (
        columns.summary.size(settings.center) if settings.scale else np.ones(units.scale.size)
    )
    if settings.scale and columns.has_holes and settings.method == "auto":
        # The spread of a column's observed cells is noisy, and biased under uneven holes.
        sizes = np.sqrt(fit.table.sum(expected_squares, models.model) / fit.table.n_rows)
        divisors = np.where(units.modelled, units.restore_spreads(sizes), divisors)
    divisors[coding.are_contrasts] = 1.0
    model = replace(fit.model, factors=models.model)
    return replace(fit, model=model, factored=(learned, models), divisors=divisors)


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
        learned = learn_by_refit(columns.table, columns.counts, settings, columns.mean_variance)
        return supported(learned, columns.table, columns.counts)
    learned, overlap = (
        learn_by_paper(columns.table, settings),
        find_overlap(columns.table, columns.counts),
    )
    return replace(learned, row_weights=settings.groups.weights(0), overlap=overlap)


def expected_squares(block: Block, model: FactorModel) -> Floats:
    """Return (d,) Σ E[(x − mean)²]: the cell itself where it is observed, else the model's."""
    return infer(block, model).expected_squares()


def noise_factor(models: FoldModels) -> float:
    """Return how many times the model's noise the held-out rows clearly have; at least 1.

    A median is used, since a row that contradicts the model gets a noise of its own.
    """
    rows, ratios = np.hstack(models.measured(_row_ratios))
    rows, table = rows.astype(np.intp), models.table
    n_groups = np.unique(models.folds.group_of(rows)).size * table.efficiency
    # This quantile lies two standard errors below the median.
    level = 0.5 - 1 / np.sqrt(max(n_groups, 1))
    if level <= 0:
        return 1.0
    method: Any = "linear" if table.weights is None else "inverted_cdf"
    weights = None if table.weights is None else table.weights[rows]
    return max(float(np.quantile(ratios, level, method=method, weights=weights)), 1.0)


def _with_noise_times(factor: float, model: FactorModel) -> FactorModel:
    """Return the model with more noise, and with weights that are as much less certain."""
    covariances = model.covariances.scaled(factor)
    return replace(model, noise=model.noise * factor, covariances=covariances)


def _with_noise_at_least(least: Floats, model: FactorModel) -> FactorModel:
    """Return the model with no less than this (d,) noise."""
    return replace(model, noise=np.maximum(model.noise, least))


def _row_ratios(block: Block, model: FactorModel, _: object) -> list[Floats]:
    """Return rows, and their squared residuals over what noise and uncertain weights explain."""
    posterior = infer(block, model)
    block = posterior.block
    dof = posterior.residual_dof - (posterior.cell_counts - block.row_counts)
    squares = block.row_sums(posterior.residual**2 / block.by_column(model.unique_variance))
    return [np.array([block.rows, squares / dof.clip(min=1)])[:, dof >= 1]]


def _warn_of_weak_fills(fit: Fit, learned: Learned) -> None:
    """Name the columns that overlap weakly or are rare, and say if all fills are column means."""
    columns, sources = fit.columns, fit.model.sources
    places, k, model = np.flatnonzero(columns.units.modelled), learned.rank, learned.factors

    def name(chosen: Sequence[int]) -> str:
        return listed_columns(fit.raw, np.isin(np.arange(fit.raw.n_columns), sources[chosen]), 3)

    # `check_columns` has warned of groups that nothing links.
    is_linked = np.unique(columns.summary.group[places]).size == 1
    # With more shared columns than this, each component is fixed twice over.
    if learned.overlap is not None and is_linked and learned.overlap.n_shared() <= 2 * k:
        warn(
            f"{learned.overlap.described(name)} Add rows that are measured in more than one group."
        )
    if learned.rare is not None:
        rare = np.flatnonzero(learned.rare & (columns.counts < _FEW_ROWS))
        if rare.size > 1:
            warn(
                f"Columns {name(rare.tolist())} are observed together with the others in at most "
                f"{columns.counts[rare].max():.0f} rows. Their imputed values and intervals rest "
                "on those alone. Measure them in more rows."
            )
    explained = (model.loadings**2).sum(axis=1) / model.marginal_variance
    # In time order the neighbours count too, and that stage knows what they give.
    is_alone = columns.has_holes and fit.raw.timeline is None
    if is_alone and places.size > 1 and np.sort(explained)[-2] < _NOTHING:
        warn(
            "The rows show no clear relation between the columns, so a row's other cells give its "
            "missing values little more than column means. If there is one, it takes more rows to "
            "show it."
        )


def uncertainty_of(fit: Fit) -> FactorUncertainty | NormalPosterior:
    """Return the posterior of the model's parameters, which multiple imputation needs."""
    settings, weights = fit.settings, fit.models.row_weights
    table, counts = fit.table, fit.counts
    if weights is not None:
        table = table.apply(with_weights, weights)
        counts = table.sum(attrgetter("weighted_counts"))
    # A rank, a noise or a method that was asked for is a model to keep to.
    is_free = settings.method == "auto" and not (settings.rank or settings.max_rank)
    return parameter_posterior(
        table,
        counts,
        fit.model.factors,
        is_free=is_free
        and not table.has_bounds
        and settings.center
        and fit.has_holes
        and fit.learned.overlap is None,
        holds_noise=settings.noise is not None,
    )
