"""From a table and settings to a calibrated model: the stages, in their order."""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.local import LocalCorrection
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.neighbours import with_neighbours
from rankfill._distribution.screen import FURTHEST
from rankfill._factor.fit.paper import learn_by_paper
from rankfill._factor.fit.refit import learn_by_refit
from rankfill._factor.fit.settings import Learned, Settings
from rankfill._factor.fit.support import supported
from rankfill._factor.fit.uncertainty import parameter_posterior
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._factor.parameters import FactorUncertainty, NormalPosterior
from rankfill._stages.missingness import with_low_holes
from rankfill._stages.mixtures.fit import FoldMixtures
from rankfill._stages.mixtures.stage import wants_mixtures
from rankfill._stages.outliers.stage import Screened
from rankfill._stages.relations import exact_relations
from rankfill._stages.time.stage import error_in_gaps, learn_dynamics
from rankfill._stages.transforms.choice import chosen_scales, in_table_units
from rankfill._stages.transforms.common import common_logarithms
from rankfill._table import Block, Observed
from rankfill._table.cells import Cells
from rankfill._table.columns import check_columns, summarize_block
from rankfill._table.folds import Folds
from rankfill._table.groups import Groups, with_weights
from rankfill._table.kinds import Coding, Transforms
from rankfill._table.kinds.describe import Described
from rankfill._table.overlap import find_overlap
from rankfill._validation.cautions import warn_of_weak_fills
from rankfill._validation.columns import (
    Standardized,
    encode,
    own_units,
    replicates_of,
    standardize,
    with_borrowed_units,
)
from rankfill._validation.fill_error import ErrorMetric, FillError, Outliers
from rankfill._validation.fold_models import FoldModels
from rankfill._validation.hidden_labels import label_law
from rankfill._validation.stage import Validated, validate
from rankfill._validation.unusual import Unscreened

METHODS = ("auto", "sdp", "hsvt", "soft_impute", "factorized")


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, with what PCA and regression need to go on from it."""

    settings: Settings
    model: LowRankModel
    learned: Learned
    table: Observed
    """The modelled columns, standardised."""
    validated: Validated
    divisors: Floats
    """(working,) what `scale` asks for: each number's size, or 1."""
    counts: Floats
    """The observed cells of each modelled column."""
    yardstick: ErrorMetric
    n_outliers: Floats
    """(d,) the cells of each of the table's columns that are set aside."""
    raw: Observed
    """The table as it was given."""
    described: Described

    @property
    def models(self) -> FoldModels:
        """The factor models of the folds."""
        return self.validated.models

    @property
    def folds(self) -> Folds:
        """The folds that every stage uses."""
        return self.models.folds

    def model_without(self, fold: int) -> LowRankModel:
        """Return the whole model, as it is learned without the rows of a fold."""
        factors, local = self.models.without(fold), self.model.local
        if local and self.models.mixtures:
            local = replace(local, mixtures=self.models.mixtures(fold, factors))
        return replace(self.model, factors=factors, local=local)

    def as_new_rows(self) -> Observed:
        """Return `raw` as `ask` takes it."""
        if self.model.dynamics is None or self.raw.timeline is None:
            return self.raw
        return with_neighbours(self.raw, self.raw.timeline, self.model)

    @property
    def has_holes(self) -> bool:
        """Whether any modelled cell is unknown."""
        return self.table.has_bounds or bool((self.counts < self.table.n_rows).any())

    @property
    def stretch(self) -> tuple[Floats, float]:
        """Factors of at most 1, and a common one, that turn standardised into analysed columns."""
        units = self.model.units
        ratios = (units.scale / self.divisors)[units.modelled]
        common = float(ratios.max()) if ratios.size else 1.0
        return ratios / common, common


def with_relations(screened: Screened, settings: Settings) -> tuple[Screened, Settings]:
    """Find the exact linear relations, which clear their cells and rule out working scales."""
    relations = exact_relations(screened, settings.seed)
    if relations is None:
        return screened, settings
    return screened.with_relations(relations), replace(settings, relations=relations)


def fit_model(screened: Screened, settings: Settings) -> Fit:
    """Turn the columns into working ones, learn a model of those, and check it on held-out data."""
    observed, described = screened.table, screened.described
    is_default, coding, own = settings.method == "auto", described.coding, described.summary
    check_columns(observed, own)
    working, columns = _standardized(observed, coding, described, settings)
    # Stretches of time hold their replicates, and near neighbours would pass for such.
    groups = settings.groups
    groups = replicates_of(columns, coding, groups) if groups.stretches is None else groups
    settings = replace(settings, groups=groups)
    folds = Folds.of(observed, settings.seed, groups.labels, groups.stretches)
    curve = None
    if settings.holes_are_low:
        # The cells that are left of a column say little of its shape.
        logs = common_logarithms(observed, described) if settings.rescale else None
        low = _on_scales(logs, screened, working, columns, folds, settings)
        bounded, curve = with_low_holes(low[2], low[0], Cells(*screened.wrong[:2]), settings)
    if curve is not None:
        coding, working, columns = low[0], low[1], bounded
    else:
        scales = _working_scales(columns, described, folds, settings) if settings.rescale else None
        coding, working, columns = _on_scales(scales, screened, working, columns, folds, settings)
    summary = columns.summary
    units, noise = columns.units, settings.noise
    noise = noise if noise is None else coding.scales.working_noise(noise, units.shift)
    learned = learn_factors(columns, replace(settings, noise=noise))

    table, model = columns.table, LowRankModel(coding, units, learned.factors, hole_curve=curve)
    models = FoldModels(table, folds, columns.counts.sum(), learned.factors, learned.relearn)
    yardstick, mixtures = ErrorMetric(coding, units, own, columns.counts, columns.spreads), None
    if wants_mixtures(models, learned, settings):
        mixtures = FoldMixtures.of(models, ~yardstick.are_numbers, learned.row_weights)
        models = replace(models, mixtures=mixtures.without)
    validated = validate(
        models,
        yardstick,
        _outliers(screened),
        _unscreened(screened, model),
        noise_is_given=settings.noise is not None,
        are_apart=learned.links is not None,
        insists_on_local=bool(settings.nonlinear),
    )
    if settings.fills_labels:
        model = replace(model, labels=label_law(validated.models, coding, units))
    if mixtures and ((weights := validated.local_weights) is not None or model.labels.local):
        weights = np.zeros(table.n_columns) if weights is None else weights
        model = replace(model, local=LocalCorrection(mixtures.whole(), weights))
    if curve is not None:
        # Cells that are hidden to measure the error are not low, as these holes are.
        validated = replace(validated, fill_error=FillError(unknown_share=1.0))
    factors = validated.models.model
    warn_of_weak_fills(working, columns, learned)
    divisors = summary.size(settings.center) if settings.scale else np.ones(working.n_columns)
    if settings.scale and columns.has_holes and is_default:
        # The spread of a column's observed cells is noisy, and biased under uneven holes.
        sizes = np.sqrt(table.sum(expected_squares, factors) / observed.n_rows)
        divisors = np.where(units.modelled, units.restore_spreads(sizes), divisors)
    divisors[coding.are_contrasts] = 1.0
    model = replace(
        model,
        factors=factors,
        calibration=validated.calibration,
        screen=screened.screen,
        screens=screened.is_on,
        relations=settings.relations and settings.relations.exact(),
    )
    by_column = (
        divisors,
        columns.counts,
        yardstick,
        screened.counts,
        screened.raw,
        screened.raw_described,
    )
    return Fit(settings, model, learned, table, validated, *by_column)


def with_dynamics(fit: Fit, screened: Screened, *, causal: bool) -> Fit:
    """Add how the columns move in time, if the rows have an order."""
    timeline, model = screened.raw.timeline, fit.model
    if timeline is None or not model.units.modelled.any():
        return fit

    models = fit.models

    def blind(rows: Ints, columns: Ints) -> LowRankModel:
        """Return the model as it would be without these cells."""
        order, found = np.argsort(rows, kind="stable"), model
        table = fit.table.apply(Cells(rows[order], columns[order]).removed)
        if not models.are_one:
            factors = fit.learned.relearn(table)
            found = replace(
                found,
                factors=replace(factors, noise=np.maximum(factors.noise, model.factors.noise)),
            )
        if model.local is not None:
            # Clusters remember the stretches of time that they were learned from.
            own = replace(models, table=table, model=found.factors)
            mixtures = FoldMixtures.of(own, ~fit.yardstick.are_numbers, fit.learned.row_weights)
            found = replace(found, local=replace(model.local, mixtures=mixtures.whole()))
        return found

    dynamics, checked, spikes = learn_dynamics(
        screened.table, timeline, model, blind, causal=causal, seed=fit.settings.seed
    )
    error = FillError()
    if checked is not None:
        error = _outliers(screened).counted(partial(error_in_gaps, checked, spikes), fit.yardstick)
    n_spikes = np.bincount(fit.yardstick.sources[spikes.columns], minlength=fit.n_outliers.size)
    fit = replace(fit, n_outliers=fit.n_outliers + n_spikes)
    validated = replace(fit.validated, fill_error=error)
    fit = replace(fit, model=replace(model, dynamics=dynamics), validated=validated)
    if not (causal and fit.has_holes):
        return fit
    table = with_neighbours(screened.table, timeline, fit.model, keep=True).apply(_working, model)
    table = replace(table, n_columns=fit.table.n_columns, has_bounds=fit.table.has_bounds)
    return replace(fit, table=table, counts=table.sum(attrgetter("column_counts")))


def _working(block: Block, model: LowRankModel) -> Block:
    return replace(model, screens=False).working_rows(replace(block, evidence=None))


def _outliers(screened: Screened) -> Outliers:
    return Outliers(screened.wrong, screened.raw_described.summary, screened.raw.n_rows)


def _unscreened(screened: Screened, model: LowRankModel) -> Unscreened | None:
    if not screened.wrong.rows.size:
        return None
    return Unscreened(screened.raw.apply(_within_reach, model), np.unique(screened.wrong.rows))


def _within_reach(block: Block, model: LowRankModel) -> Block:
    with np.errstate(over="ignore"):
        working = model.working_rows(block)
    return working.with_values(np.clip(working.values, -FURTHEST, FURTHEST))


def _standardized(
    observed: Observed, coding: Coding, described: Described, settings: Settings
) -> tuple[Observed, Standardized]:
    working, summary = encode(observed, coding, described.summary)
    # The refit learns each column's noise, so it alone gains nothing from a common scale.
    scale = settings.scale or settings.method == "auto"
    units = own_units(summary, center=settings.center, scale=scale)
    return working, standardize(working, summary, units)


def _on_scales(
    scales: Transforms | None,
    screened: Screened,
    working: Observed,
    columns: Standardized,
    folds: Folds,
    settings: Settings,
) -> tuple[Coding, Observed, Standardized]:
    """Give the working table these scales, if any, and its final units."""
    described, coding = screened.described, screened.described.coding
    if scales is not None:
        coding = replace(coding, scales=scales)
        working, columns = _standardized(screened.table, coding, described, settings)
    moments = map(coding.numbers, (columns.summary.mean, columns.summary.spread))
    coding = replace(coding, scales=coding.scales.smeared(described.summary.mean, *moments))
    if settings.method == "auto" and settings.center:
        columns = with_borrowed_units(working, columns, folds)
    return coding, working, columns


def _working_scales(
    columns: Standardized, described: Described, folds: Folds, settings: Settings
) -> Transforms | None:
    """Return the scales of all the table's columns, if any column is better off with a new one."""
    coding, units = described.coding, columns.units
    allowed = described.may_rescale
    if settings.relations is not None:
        allowed = allowed & ~settings.relations.related(allowed.size)
    allowed = allowed[coding.sources][units.modelled]
    if not (
        allowed.any() and (found := chosen_scales(columns, allowed, folds, settings)).used.any()
    ):
        return None
    found = in_table_units(found, units.shift[units.modelled], units.scale[units.modelled])
    wide = Transforms(*(coding.numbers(units.widen(field)) for field in vars(found).values()))
    return wide.where(wide.used, coding.scales)


def groups_of(observed: Observed, coding: Coding, given: Ints | None) -> Ints | None:
    """Return the groups that a default fit of this table keeps whole."""
    working, summary = encode(observed, coding, observed.sum(summarize_block))
    columns = standardize(working, summary, own_units(summary, center=True, scale=True))
    return replicates_of(columns, coding, Groups(given)).labels


def uncertainty_of(fit: Fit) -> FactorUncertainty | NormalPosterior:
    """Return the posterior of the model's parameters, which multiple imputation needs."""
    settings, weights = fit.settings, fit.learned.row_weights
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
        and fit.learned.links is None,
        holds_noise=settings.noise is not None,
    )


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
    learned, links = (
        learn_by_paper(columns.table, settings),
        find_overlap(columns.table, columns.counts),
    )
    return replace(learned, row_weights=settings.groups.weights(0), links=links)


def expected_squares(block: Block, model: FactorModel) -> Floats:
    """Return (d,) Σ E[(x − mean)²]: the cell itself where it is observed, else the model's."""
    return infer(block, model).expected_squares()
