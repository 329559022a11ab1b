"""Choose the working scales by the error of held-out fills, in the table's own units."""

from dataclasses import replace

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._factor.fit.settings import Settings
from rankfill._stages.transforms.proposals import Proposals
from rankfill._stages.transforms.trials import Trials
from rankfill._table.folds import Folds
from rankfill._table.kinds import Transforms
from rankfill._validation.columns import Standardized

# The least offset of a mild scale, in standard deviations.
_MILD = 0.5
# At a near tie in squared error a scale wins, since its intervals suit the column's shape.
_TIE = 0.01


def chosen_scales(
    columns: Standardized, allowed: Bools, folds: Folds, settings: Settings
) -> Transforms:
    """Return scales for the modelled columns, in their standardised units. Often there are none."""
    none = Transforms.logarithms(np.zeros(allowed.size, bool))
    proposals = Proposals.of(columns, allowed, folds.seed)
    full, mild = proposals.scales(), proposals.scales(_MILD)
    if not full.used.any():
        return none
    trials = Trials.of(columns, full.used, folds, settings)
    suits = trials.suited(full)
    full, mild = full.where(suits, none), mild.where(suits, none)
    if not (trials.are_possible and full.used.any()):
        return none
    report("Trying working scales for %d skewed columns", np.count_nonzero(full.used))
    plain = trials.errors(none)
    tried = [(scales, trials.errors(scales)) for scales in (mild, full)]
    # Such as a total and its parts, which are linear only as they are. In one skewed column, the
    # squares of a few errors would decide.
    harmed = full.used & (np.minimum(*(errors.sizes for _, errors in tried)) > plain.sizes)
    if harmed.any() and (full.used & ~harmed).any():
        best = min(tried, key=lambda trial: trial[1].squares[~harmed].sum())[0]
        tried.append((fewer := none.where(harmed, best), trials.errors(fewer)))
    scales, errors = min(tried, key=lambda trial: trial[1].squares.sum())
    return scales if errors.squares.sum() < (1 + _TIE) * plain.squares.sum() else none


def in_table_units(scales: Transforms, shift: Floats, size: Floats) -> Transforms:
    """Turn the scales of (x − shift)/size into those of x."""
    knots = {name: getattr(scales, name) + np.log(size) for name in ("first_knot", "last_knot")}
    return replace(scales, origin=scales.origin * size + shift, **knots)
