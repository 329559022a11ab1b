"""Sparse PCA of a table with outliers or censored cells, which a covariance cannot take."""

from dataclasses import replace

import numpy as np

from rankfill._distribution.model import LowRankModel
from rankfill._factor.fit.settings import Settings
from rankfill._factor.inference import infer
from rankfill._pipeline import MODELLING, run
from rankfill._sparse_pca.fit import Request, SparseFit, fit_components
from rankfill._sparse_pca.table import Table
from rankfill._stages.outliers.stage import wants_detector
from rankfill._table import Block, Observed
from rankfill._table.columns import summarize_block
from rankfill._table.kinds.describe import Described
from rankfill._validation.fit import Fit


def needs_stages(table: Observed, described: Described, settings: Settings) -> bool:
    """Tell whether any cell may count as other than it is."""
    return _has_bounds(described, settings) or wants_detector(table, described, settings)


def _has_bounds(described: Described, settings: Settings) -> bool:
    return settings.is_mnar or bool(described.summary.bounded.any())


def fit_cleaned(fit: Fit, request: Request) -> tuple[Fit, SparseFit]:
    """Outliers are holes. Censored cells first get their fills from a model of all columns."""
    table, described, settings = fit.cleaned, fit.cleaned_described, request.settings
    if _has_bounds(described, settings):
        centred = replace(fit, settings=replace(fit.settings, center=True))
        fit = run(centred.with_transforms(described.coding.transforms), MODELLING)
        table = fit.raw.apply(_with_fills, fit.model)
        described = replace(described, summary=table.sum(summarize_block))
    components = fit_components(
        Table.of(table, described, settings.center, settings.scale), request
    )
    return fit, replace(components, model=replace(components.model, parts=fit.model.parts))


def _with_fills(block: Block, model: LowRankModel) -> Block:
    """Make each censored cell exact, at its mean on the working scale."""
    coding, units, working = model.coding, model.units, model.working_rows(block).to_dense()
    means = infer(working, model.factors).hole_means(np.arange(working.n_columns))
    fills = coding.transforms.back(model.restored(means), coding.columns)
    bounded = coding.numbers(units.widen(working.are_bounded.astype(np.float64))) > 0
    for part in model.parts:
        block = part.cleaned(block, model)
    block = block.to_dense()
    values = np.where(bounded, coding.support.fills(fills, coding.columns), block.values)
    return replace(block, values=values, mask=np.maximum(block.mask, bounded), bounds=None)
