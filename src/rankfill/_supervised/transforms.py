"""Tell whether a target is linear in skewed columns as they are, as a total is in its parts."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.ridge_trial import RidgeTrials
from rankfill._table import Block
from rankfill._table.sampling import QUICK, are_sampled, row_budget
from rankfill._validation.comparison import is_accepted
from rankfill._validation.fit import Fit

# With the few hundred rows of a quick trial, further columns would only cost memory.
_MOST_COLUMNS = 1024


def prefers_table_units(fit: Fit, held: HeldOutTargets) -> bool:
    """Compare quick regressions on a sample's filled rows, with their transforms and without."""
    chance = row_budget(fit.counts.size, QUICK) / np.sum(
        held.multiples / fit.raw.weights_of(held.rows)
    )
    taken = are_sampled(held.rows, chance, fit.folds.seed)
    rows, targets = held.rows[taken], np.where(held.are_dropped, np.nan, held.truth)[taken]
    both = np.concatenate(fit.as_new_rows().sum(_features, rows, fit.model))
    transformed, plain = (
        RidgeTrials.of(features, targets, fit.folds.assign(rows), held.are_classes).losses()
        for features in both.swapaxes(0, 1)
    )
    return is_accepted(transformed, plain, fit.folds.group_of(rows))


def _features(block: Block, rows: Ints, model: LowRankModel) -> list[Floats]:
    both = ask(block.take_rows(np.isin(block.rows, rows)), model, _on_both_scales)
    return [both[..., :: -(-both.shape[2] // _MOST_COLUMNS)].copy()]


def _on_both_scales(rows: Predictive) -> Floats:
    """Return (n, 2, modelled) the filled working columns, and the same in the table's units."""
    sources, working = rows.model.sources, rows.working.exact().overlay(rows.means())
    plain = np.where(rows.holes(), rows.denoised(), rows.block.zero_filled())[:, sources]
    return np.stack(
        [working, np.where(rows.coding.transforms.used[sources], plain, working)], axis=1
    )
