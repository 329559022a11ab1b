"""The steps of a fit: covariance, sparsity, search, refit, and back to the table's units."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats
from rankfill._components import variances_of
from rankfill._distribution.model import LowRankModel
from rankfill._factor.fit.settings import Settings
from rankfill._factor.model import FactorModel
from rankfill._numerics.covariance.operators import Dense, Symmetric
from rankfill._numerics.eigen import fix_signs
from rankfill._sparse_pca.orthogonal import adjusted_variances, components
from rankfill._sparse_pca.penalised import lounici_penalty
from rankfill._sparse_pca.refit import LocalFit, describe, refit
from rankfill._sparse_pca.sparsity import sizes_by_holding_out, sizes_by_penalty
from rankfill._sparse_pca.table import Table


@dataclass(frozen=True, kw_only=True)
class Request:
    """The checked options of `SparsePCA`."""

    count: int
    sizes: list[int] | None
    penalty: float | str | None
    method: str
    objective: str
    settings: Settings
    """Of the factor model."""


@dataclass(frozen=True, kw_only=True)
class SparseFit:
    """Components over all expanded columns, and a model of the columns in and near them."""

    components: Floats
    variances: Floats
    shares: Floats
    penalty: float
    scale: Floats
    model: LowRankModel
    n_iter: int
    converged: bool


def fit_components(table: Table, request: Request) -> SparseFit:
    """Fit sparse PCA to a prepared table."""
    count = min(request.count, table.tally.counts.size)
    if not count:
        none, square = np.empty(0), np.empty((0, 0))
        nothing = FactorModel.standard(np.empty((0, 2)), none)
        empty = LocalFit(
            np.arange(0), square, Dense(square), none, table.part(np.arange(0), none), nothing
        )
        return _in_table_units(table, empty, request.count, np.empty(0), np.nan)
    report("Sparse PCA: covariance of %d columns", table.tally.counts.size)
    if table.has_holes or (request.sizes is None and request.penalty is None):
        groups = table.grouped(request.settings.groups)
        request = replace(request, settings=replace(request.settings, groups=groups))
    cov = table.covariance(request.method)
    sizes, penalty = _choose_sizes(table, cov, count, request)
    report("Sparse PCA: searching for components of %s columns", ", ".join(map(str, sizes)))
    rows = components(cov, sizes, request.objective, table.sources())
    if request.method == "auto" and table.has_holes:
        fit = refit(table, cov, rows, sizes, request.objective, request.settings)
    else:
        fit = describe(table, cov, rows, request.settings)
    return _in_table_units(table, fit, request.count, cov.diagonal, penalty)


def _choose_sizes(
    table: Table, cov: Symmetric, count: int, request: Request
) -> tuple[list[int], float]:
    """Return the numbers of non-zeros, and the penalty that gave them or NaN."""
    if request.sizes is not None:
        return [min(size, cov.size) for size in request.sizes[:count]], np.nan
    if request.penalty is None:
        report("Sparse PCA: choosing the sparsity on held-out rows")
        folds = table.folds(request.method, request.settings.seed, request.settings.groups)
        return sizes_by_holding_out(folds, count, request.objective, table.sources()), np.nan
    if isinstance(request.penalty, str):
        rate = table.tally.rate if table.has_holes else 1.0
        penalty = lounici_penalty(cov, table.tally.n_rows * table.tally.observed.efficiency, rate)
    else:
        penalty = request.penalty / table.deviation / table.deviation
    sizes = sizes_by_penalty(cov, count, penalty, request.objective, table.sources())
    return sizes, penalty * table.deviation * table.deviation


def _in_table_units(
    table: Table, fit: LocalFit, count: int, diagonal: Floats, penalty: float
) -> SparseFit:
    units, n_fitted = table.units, len(fit.rows)
    loadings, variances = np.zeros((count, units.scale.size)), np.zeros(count)
    loadings[:n_fitted] = fit.cells.units.widen(fit.rows)
    total = 1.0
    if n_fitted:
        variances[:n_fitted] = adjusted_variances(fit.cov, fit.rows)
        total = np.delete(diagonal, fit.columns).sum() + fit.cov.diagonal.sum()
    return SparseFit(
        # Components beyond the number of columns that vary stay zero.
        components=fix_signs(table.coding.expanded_axes(loadings)),
        variances=variances_of(np.sqrt(variances) * table.deviation),
        shares=variances / total,
        penalty=penalty,
        scale=table.coding.expanded_sizes(
            units.scale if table.scale else np.ones(units.scale.size)
        ),
        model=LowRankModel(table.coding, fit.cells.units, fit.model),
        n_iter=fit.n_iter,
        converged=fit.converged,
    )
