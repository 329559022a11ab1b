"""What a row alone predicts for each of its cells, observed or not."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.blend import exact_rows
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.standardized import Distribution
from rankfill._table import Block

# More columns than this are hidden several at a time, which costs a wide row little.
_MOST_PASSES = 16
_LEAST_VARIANCE = 1e-12


def left_out(block: Block, model: LowRankModel, chosen: Bools, by_hiding: Bools) -> Floats:
    """Return (n, 3, chosen) the fields of `Cells`, for some of the modelled columns.

    A formula leaves a cell out of the factor model. The table's columns that it does not serve
    are predicted `by_hiding` them.
    """
    for part in model.parts:
        block = part.cleaned(block, model)
    block = replace(block, outliers=(block.rows[:0], block.rows[:0]))
    figures, sources = ask(block, model, _by_formula, chosen), model.sources[chosen]
    hidden = np.unique(sources[by_hiding[sources]])
    for number in range(min(hidden.size, _MOST_PASSES)):
        batch = hidden[number::_MOST_PASSES]
        rest = block.keep(block.by_column(~np.isin(model.coding.columns, batch)))
        places = np.isin(sources, batch)
        figures[:, 1:, places] = ask(rest, model, _moments, chosen)[:, :, places]
    figures[:, :2] -= model.factors.weights[chosen, -1]
    return figures


def hole_moments(rows: Distribution) -> tuple[Floats, Floats]:
    """Return (n, modelled) means and variances. A category's are those of its probabilities."""
    model, means, holes = rows.model, rows.means().copy(), rows.holes()
    units = model.units
    for category in model.coding.categories:
        if (places := model.sources == category.column).any():
            lacking, span = np.flatnonzero(holes[:, category.column]), model.coding.span(category)
            contrasts = rows.class_probabilities(category, lacking) @ category.contrasts
            contrasts = (contrasts - units.shift[span]) / units.scale[span]
            means[np.ix_(lacking, places)] = contrasts[:, units.modelled[span]]
    return means, rows.variances().clip(min=_LEAST_VARIANCE)


def _moments(rows: Predictive, chosen: Bools) -> Floats:
    return np.stack([each[:, chosen] for each in hole_moments(rows)], axis=1)


def _by_formula(rows: Predictive, chosen: Bools) -> Floats:
    (means, variances), posterior = hole_moments(rows), rows.posterior()
    cells, (errors, of_errors) = posterior.block, posterior.leave_one_out()
    cells.with_values(cells.values - errors).overlay(means)
    cells.with_values(of_errors.clip(min=_LEAST_VARIANCE)).overlay(variances)
    # Censored cells count at their means, since the others alone would bias their group's.
    values = exact_rows(posterior).nan_filled()
    return np.stack([each[:, chosen] for each in (values, means, variances)], axis=1)
