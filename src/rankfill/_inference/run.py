"""Run a chain for an analysis: its start, its length, and whether it has settled."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._base.warn import warn
from rankfill._inference.analysis import Analysis
from rankfill._inference.chained.basis import Indicators
from rankfill._inference.chained.chain import Chain, Rows
from rankfill._inference.chained.groups import Grouping
from rankfill._inference.chained.table import Incomplete
from rankfill._inference.compatible import Resampler
from rankfill._inference.families import Cox, Estimates, check_rank
from rankfill._table.kinds import Support

# A chain that forgets its start fast has no draw sooner. A slow one waits for five of its steps.
_BURN_IN, _STEPS_OF_BURN_IN, _MOST_THINNING = 5, 5, 8
# The first sweeps only approach the estimates, and learn the proposals.
_SWEEPS_AT_MODE = 4
# As many draws as the percentage of missing information (White, Royston and Wood 2011).
FEWEST_DRAWS, _MOST_DRAWS = 20, 100
# Draws that are more alike than this understate the variance between them.
_CORRELATED = 0.5
_MOST_ATTEMPTS = 50


class Run(NamedTuple):
    """What a chain leaves."""

    holes: list[Floats]
    """For each draw, the values of the cells that were not exact, row by row."""
    fits: list[Estimates]
    trace: dict[int, list[float]]
    """By column, the mean of its draws in each sweep, or its commonest label's share."""
    burn_in: int
    last: Floats
    """(n, d) one of the completed tables."""
    are_unknown: Bools
    """(n, d) the holes that neither a limit nor their group says anything of."""


def impute(
    table: Incomplete,
    are_labels: Bools,
    support: Support,
    analysis: Analysis,
    n_draws: int | None,
    rng: np.random.Generator,
) -> Run:
    """Draw tables and fit them. Without `n_draws`, the missing information decides how many."""
    outcomes = [analysis.formula.columns.index(name) for name in analysis.formula.outcomes]
    # Only these rows can tell of an effect. The others would repeat what the start assumed.
    have_outcome = np.asarray(~np.isnan(table.values[:, outcomes]).any(axis=1))
    start, are_open = _hot_deck(table, have_outcome, support.low, analysis, rng), ~table.are_exact
    data, d = analysis.data(start), start.shape[1]
    if not are_open.any():
        return Run([start[are_open]], [analysis.fit(data)], {}, 0, start, are_open)
    if not have_outcome.all():
        design, names = data.design[have_outcome], analysis.formula.names
        check_rank(design, names, needs_spread=False, rows="rows with an observed outcome")
    seen = ~np.isnan(table.values[:, : analysis.width])
    for pair in np.argwhere(~(seen.T @ seen))[:1]:
        first, second = (analysis.formula.columns[j] for j in pair)
        warn(
            f"Columns {first!r} and {second!r} are never observed together, so the rows cannot "
            "tell their effects apart, and those estimates may be far off. Leave one of them out."
        )
    extra, forced = np.empty((len(start), 0)), list(range(analysis.width))
    linked = analysis.family.on_link_scale(data.response)
    if not are_open[:, outcomes].any() and not np.array_equal(linked, start[:, outcomes[0]]):
        extra, outcomes, forced = linked[:, None], [*outcomes, d], [*forced, d]
    if analysis.weights is not None:
        forced.append(analysis.width)
    rows = Rows(weights=analysis.weights)
    if analysis.groups is not None and analysis.groups.max() + 1 < len(start):
        rows = rows._replace(groups=Grouping(analysis.groups))
    table = Incomplete(np.hstack([table.values, extra]), np.hstack([table.sides, 0 * extra]))
    start, are_labels = np.hstack([start, extra]), np.append(are_labels, extra[0] == np.inf)
    chain = Chain(table, start, are_labels, support, range(d), rng, rows, forced)
    return _run(Resampler(chain, analysis.width, outcomes), analysis, are_open, n_draws)


def _hot_deck(
    table: Incomplete, donors: Bools, low: Floats, analysis: Analysis, rng: np.random.Generator
) -> Floats:
    """Return a first completion by random observed values, on which the formula is settled."""
    exact, values = table.are_exact, table.values.copy()
    # A limit itself could not be told from the cells on its other side.
    is_above_zero = (table.sides < 0) & (low == 0)
    values[is_above_zero] *= rng.uniform(0.25, 1, is_above_zero.sum())
    rows, seen = np.ones(len(values), bool), ~np.isnan(values)
    for j in np.flatnonzero(~seen[donors, : analysis.width].any(axis=0)):
        raise ValueError(
            f"Column {analysis.formula.columns[j]!r} is never observed together with the outcome, "
            "so nothing shows its effect. Leave it out of the formula."
        )
    seen[:, : analysis.width] &= donors[:, None]
    for attempt in range(_MOST_ATTEMPTS):
        for j in np.flatnonzero(exact.any(axis=0)):
            holes = rows & np.isnan(table.values[:, j])
            values[holes, j] = rng.choice(values[seen[:, j], j], holes.sum())
        if not attempt:
            has_intercept = not isinstance(analysis.family, Cox)
            analysis.formula.settle(analysis.cells(values), has_intercept=has_intercept)
        rows = ~analysis.are_possible(data := analysis.data(values))
        if not rows.any():
            return values
        if exact[rows, : analysis.width].all(axis=1).any():
            break
    if not (possible := analysis.family.are_possible(data.response)).all():
        found = " and ".join(f"{value:g}" for value in data.response[possible.argmin()])
        raise analysis.refusal(f"{np.sum(~possible):,} rows have others, such as {found}")
    names = np.array([*analysis.formula.names, "the offset"])
    terms = names[~np.isfinite(np.column_stack([data.design, data.offset])).all(axis=0)]
    raise ValueError(
        f"The term {terms[0]} is not finite in {rows.sum():,} rows, as the logarithm of 0 is not. "
        "Use another transform, such as log1p, or correct those rows."
    )


def _run(resampler: Resampler, analysis: Analysis, are_open: Bools, n_draws: int | None) -> Run:
    """Where successive estimates are correlated, the chain goes on and is thinned."""
    chain, outcomes = resampler.chain, resampler.outcomes
    values = chain.state.values[:, : are_open.shape[1]]
    chain.equations.sort(key=lambda equation: equation.column in outcomes)
    draws_outcome = not chain.exact[:, outcomes].all()
    trace: dict[int, list[float]] = {equation.column: [] for equation in chain.equations}
    holes: list[Floats] = []
    fits: list[Estimates] = []

    def summary(j: int) -> float:
        drawn, basis = values[are_open[:, j], j], chain.features.bases[j]
        if isinstance(basis, Indicators):
            drawn = drawn == basis.levels[basis.shares.argmax()]
        return float(drawn.mean())

    fit = analysis.fit(data := analysis.data(values))
    thinning, count = 1, n_draws or FEWEST_DRAWS
    while True:
        burn_in = _BURN_IN if thinning == 1 else _STEPS_OF_BURN_IN * thinning
        while len(fits) <= burn_in + (count - 1) * thinning:
            report("Sweep %d of the imputation", len(fits) + 1)
            at_mode = len(fits) < _SWEEPS_AT_MODE
            coefficients = fit.coefficients if at_mode else fit.drawn(chain.rng)
            outcome = analysis.outcome(values, data, coefficients)
            redraw = partial(resampler.redraw, outcome=outcome)
            chain.sweep(dict.fromkeys(range(analysis.width), redraw), at_mode=at_mode)
            data = analysis.data(values, None if draws_outcome else data.response)
            fits.append(fit := analysis.fit(data, fit.coefficients))
            holes.append(values[are_open])
            for j, means in trace.items():
                means.append(summary(j))
        kept = slice(burn_in, burn_in + count * thinning, thinning)
        lost = analysis.pooled(fits[kept], 0.95).missing_information
        correlation = _autocorrelation(fits[burn_in:], thinning)
        wanted = n_draws or int(np.clip(np.ceil(10 * lost.max()) * 10, count, _MOST_DRAWS))
        if correlation > _CORRELATED and thinning < _MOST_THINNING:
            thinning *= 2
        elif wanted > count:
            count = wanted
        else:
            break
    if correlation > _CORRELATED:
        warn(
            f"The chain of imputations has not settled: draws {thinning} sweeps apart still give "
            "like estimates, so the intervals may be too narrow. The observed cells say little "
            "about some term. Simplify the formula, or leave out columns that are mostly missing."
        )
    are_unknown = np.isnan(chain.table.values[:, : are_open.shape[1]])
    return Run(holes[kept], fits[kept], trace, burn_in, values, are_unknown)


def _autocorrelation(fits: list[Estimates], lag: int) -> float:
    """Return the largest that any estimate clearly has, among those that the holes matter to."""
    estimates = np.array([fit.coefficients for fit in fits])
    within = np.mean([fit.covariance.diagonal() for fit in fits], axis=0)
    deviations = estimates - estimates.mean(axis=0)
    if len(fits) <= lag + 2:
        return 0.0
    products = (deviations[lag:] * deviations[:-lag]).mean(axis=0)
    return float(np.max(products / (deviations.var(axis=0) + within / 10 + 1e-300)))
