"""Find a table's cellwise outliers once, and turn them into holes."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Bools
from rankfill._base.warn import warn
from rankfill._factor.fit.settings import Settings
from rankfill._stages.outliers.cross_fit import TRUST, has_far_cells, learn_detector
from rankfill._stages.outliers.detector import Detector
from rankfill._stages.outliers.patterns import error_prone, state_ranges
from rankfill._table import Block, Observed
from rankfill._table.cells import Cells
from rankfill._table.columns import listed_columns, summarize_block
from rankfill._table.kinds import Coding
from rankfill._table.kinds.describe import Described
from rankfill._validation.comparison import Step
from rankfill._validation.contamination import Suspects
from rankfill._validation.fit import Fit

STEP = "cellwise outliers"
# Outliers that count are worth a warning if they raise their column's variance by this factor.
_GROSS = 1.5


def wants_detector(table: Observed, described: Described, settings: Settings) -> bool:
    """Tell whether outliers may be set aside, or else be gross enough for a warning."""
    if settings.robust is False or not described.summary.count.any():
        return False
    return _may_set_aside(settings) or has_far_cells(table, described, settings.seed)


def _may_set_aside(settings: Settings) -> bool:
    return bool(settings.robust) or (settings.method == "auto" and settings.goal != "components")


def detect_outliers(fit: Fit) -> Fit:
    """Learn a detector. For a predictor under "auto", the targets will say where it is used."""
    settings, coding = fit.settings, fit.described.coding
    if not wants_detector(fit.raw, fit.described, settings):
        return fit
    goal = settings.goal if _may_set_aside(settings) else "imputation"
    detector = learn_detector(fit.raw, fit.described, fit.folds, TRUST[goal])
    if detector is None:
        return fit
    fit = fit.with_suspects(_suspects(fit, detector))
    # Far values that recur take a component, and a user who insists takes them for errors too.
    if goal == "imputation" or not settings.robust:
        detector = replace(detector, states=state_ranges(fit.suspects, detector.checked(coding)))
    if not _may_set_aside(settings):
        _warn_of_gross_cells(fit, outliers_of(fit, detector))
    is_on = _may_set_aside(settings) and bool(settings.robust or goal == "imputation")
    return with_detector(fit, replace(detector, is_on=is_on))


def confirm_outliers(fit: Fit) -> Fit:
    """Let exact relations clear their cells, and trust the columns that show no errors."""
    detector = fit.model.part(Detector)
    if not (detector and detector.is_on and fit.settings.goal == "imputation"):
        return fit
    if relations := fit.relations:
        trusted = detector.trusted.copy()
        trusted[relations.columns] = relations.terms[relations.broken_shares == 0].any(axis=0)
        detector = replace(detector, relations=relations, trusted=trusted)
        fit = with_detector(replace(fit, suspects=_suspects(fit, detector)), detector)
    if fit.settings.robust:
        return fit
    return fit.with_part(
        replace(detector, trusted=~prone_columns(fit, detector, ~detector.trusted))
    )


def with_detector(fit: Fit, detector: Detector) -> Fit:
    """Add a detector that finds the fit's suspects, and set aside what it does."""
    fit = fit.with_part(detector).tried(Step(STEP, np.nan, detector.is_on))
    if not detector.is_on:
        return fit
    # A column's second state is data, even where it lasts for one row.
    stateless = np.asarray(np.isnan(detector.states).all(axis=(1, 2)))
    return replace(fit.without(outliers_of(fit, detector)), robust_columns=stateless)


def outliers_of(fit: Fit, detector: Detector) -> Suspects:
    """Return the suspects that a detector would set aside."""
    suspects = fit.suspects
    return suspects.take(detector.active[suspects.columns] & ~detector.are_states(suspects))


def spoilt_columns(fit: Fit, cells: Suspects, factor: float) -> Bools:
    """Tell, (d,), in which columns some cells raise the variance by this factor."""
    if not cells.rows.size:
        return np.zeros(fit.raw.n_columns, bool)
    cleaned = fit.raw.apply(Cells(cells.rows, cells.columns).removed).sum(summarize_block)
    return np.asarray(fit.described.summary.spread > factor**0.5 * cleaned.spread)


def prone_columns(fit: Fit, detector: Detector, among: Bools) -> Bools:
    """Tell in which of some columns new rows are likely to have outliers too."""
    among = among & detector.checked(fit.described.coding)
    counts = np.bincount(outliers_of(fit, detector).columns, minlength=among.size)
    return error_prone(np.where(among, counts, 0.0), fit.described.summary.count * among)


def _warn_of_gross_cells(fit: Fit, cells: Suspects) -> None:
    if (spoilt := spoilt_columns(fit, cells, _GROSS)).any():
        first = np.flatnonzero(spoilt[cells.columns])
        warn(
            f"Column(s) {listed_columns(fit.raw, spoilt, 5)} have {first.size:,} cell(s) that "
            f"look grossly wrong, the first in row {cells.rows[first[0]]}, and they count "
            "in full. Use robust=True to set them aside, or robust=False if they are right."
        )


def _suspects(fit: Fit, detector: Detector) -> Suspects:
    parts = fit.raw.sum(_block_suspects, detector, fit.described.coding)
    return Suspects(*map(np.concatenate, zip(*parts, strict=True)))


def _block_suspects(block: Block, detector: Detector, coding: Coding) -> list[Suspects]:
    suspects = detector.suspects(block, coding)
    return [suspects._replace(rows=block.rows[suspects.rows])]
