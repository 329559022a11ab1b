"""Sparse PCA of a table with wrong or bounded cells, which a covariance cannot take."""

from dataclasses import replace

import numpy as np

from rankfill._distribution.model import LowRankModel
from rankfill._factor.inference import infer
from rankfill._pipeline import fit_model
from rankfill._sparse_pca.fit import Request, SparseFit, fit_components
from rankfill._sparse_pca.table import Table
from rankfill._stages.outliers.stage import Screened
from rankfill._table import Block
from rankfill._table.columns import summarize_block
from rankfill._table.kinds.describe import Described


def fit_screened(screened: Screened, request: Request) -> SparseFit:
    """Wrong cells are holes. Bounded ones first get their fills from a model of all columns."""
    table, described, settings, curve = screened.table, screened.described, request.settings, None
    if settings.holes_are_low or described.summary.bounded.any():
        whole = fit_model(screened, replace(settings, center=True)).model
        table, curve = screened.raw.apply(_with_fills, whole), whole.hole_curve
        described = Described(described.coding, table.sum(summarize_block), described.may_rescale)
    fit = fit_components(Table.of(table, described, settings.center, settings.scale), request)
    model = replace(fit.model, screen=screened.screen, screens=screened.is_on, hole_curve=curve)
    return replace(fit, model=model)


def _with_fills(block: Block, model: LowRankModel) -> Block:
    """Make each bounded cell exact, at its mean on the working scale."""
    coding, units, working = model.coding, model.units, model.working_rows(block).to_dense()
    means = infer(working, model.factors).hole_means(np.arange(working.n_columns))
    fills = coding.scales.back(coding.numbers(units.restore(means)), coding.columns)
    bounded = coding.numbers(units.widen(working.are_bounded.astype(np.float64))) > 0
    if model.screen and model.screens:
        block = block.without(*model.screen.set_aside(block, coding))
    block = block.to_dense()
    values = np.where(bounded, coding.support.fills(fills, coding.columns), block.values)
    return replace(block, values=values, mask=np.maximum(block.mask, bounded), bounds=None)
