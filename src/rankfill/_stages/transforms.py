"""Transforms of skewed columns: shifted logarithms, as in Box and Cox's two-parameter family.

Each column's likelihood proposes one. Quick fits to a sample then show whether held-out cells are
filled better with them, in the table's own units.
"""

from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Self

import numpy as np
from scipy import special

from rankfill._base.progress import report
from rankfill._base.scaling import nonzero
from rankfill._base.types import Bools, Floats, Ints
from rankfill._factor.fit.refit import rough_model
from rankfill._factor.fit.score import left_out_errors
from rankfill._factor.fit.settings import Settings
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block, SparseBlock, uniform_hash
from rankfill._table.columns import summarize_block
from rankfill._table.inputs import in_faster_layout, reblocked
from rankfill._table.kinds import Transforms
from rankfill._table.sampling import QUICK, are_sampled, row_budget, row_sample
from rankfill._validation.columns import Standardized
from rankfill._validation.comparison import LEAST_GAIN, Step, is_accepted
from rankfill._validation.fit import Fit

STEP = "transforms of skewed columns"
# From a column's short end to the logarithm's origin, in s.d. The last changes nothing.
_OFFSETS = np.append(2.0 ** np.arange(-16, 4), 1e4)
# A column's shape is measured on up to so many cells, and not on fewer than so many.
_CELLS_PER_COLUMN, _FEWEST_CELLS = 2000, 20
# In standard errors of a normal column's skewness.
_WORTH_A_LOOK = 2.0
# The share of normal tables that get any proposal.
_FALSE_DISCOVERIES = 0.003
# In log likelihood: for a column, and for each of its cells.
_LEAST_GAIN, _LEAST_GAIN_PER_CELL = 2.0, 0.02
# The logarithm holds up to this multiple of the furthest value seen.
_REACH = 2.0
# The least offset of a mild transform, in standard deviations.
_MILD = 0.5
# Of a wide table, the trials take as many columns as give a row so many cells.
_CELLS_PER_ROW = 128
# Beyond this, a column is too far from lognormal for its means to be turned back.
_MOST_SMEARING = 4 / 3
# Sarle's coefficient is 1/3 for a normal distribution, 5/9 for a uniform one, and 1 for two points.
_MOST_BIMODALITY = 3 / 4
# Leverages come from a posterior of the scores, and so can pass 1.
_LEAST_UNFITTED = 0.1


def choose_transforms(fit: Fit) -> Fit:
    """Put the clearly skewed columns on logarithms, unless held-out cells speak against it."""
    coding, units = fit.model.coding, fit.model.units
    allowed = (fit.cleaned_described.may_transform & fit.may_transform)[fit.model.sources]
    if not (fit.settings.transform and allowed.any()):
        return fit
    none = Transforms.logarithms(np.zeros(allowed.size, bool))
    proposals = Proposals.of(fit.columns, allowed, fit.folds.seed)
    full, mild = proposals.transforms(), proposals.transforms(_MILD)
    if not full.used.any():
        return fit
    trials = _Trials.of(fit, full.used)
    suits = trials.suited(full)
    if not (full.used & suits).any():
        return fit
    report("Trying transforms of %d skewed columns", np.count_nonzero(full.used & suits))
    # A logarithm magnifies the errors that are turned back, which a predictor never does.
    candidates = [full] if fit.settings.goal == "prediction" else [mild, full]
    best, gain = trials.best([each.where(suits, none) for each in candidates], none)
    # The likelihood has already spoken for them, so they win a tie.
    fit = fit.tried(Step(STEP, gain, gain > -LEAST_GAIN))
    if not gain > -LEAST_GAIN:
        return fit
    shift, size = units.shift[units.modelled], units.scale[units.modelled]
    knots = {name: getattr(best, name) + np.log(size) for name in ("first_knot", "last_knot")}
    fields = vars(replace(best, origin=best.origin * size + shift, **knots)).values()
    wide = Transforms(*(coding.numbers(units.widen(each)) for each in fields))
    return fit.with_transforms(wide.where(wide.used, coding.transforms))


@dataclass(frozen=True, eq=False)
class _Trials:
    """One fit to a sample for each candidate, scored by Allen's PRESS residuals.

    A cell is left out of its row's scores, and by its leverage out of its column's weights.
    """

    kept: Bools
    """(d,) the columns in the sample."""
    cells: SparseBlock
    groups: Ints
    settings: Settings
    _models: list[FactorModel] = field(default_factory=list)

    @classmethod
    def of(cls, fit: Fit, skewed: Bools) -> Self:
        """Of a wide table, take some columns. The skewed ones get at least half of the room."""
        table, counts, seed = fit.table, fit.counts, fit.folds.seed
        room = _CELLS_PER_ROW * table.n_rows
        shares = np.maximum(room / counts.sum(), skewed * room / 2 / counts[skewed].sum())
        kept = uniform_hash(seed, "trial columns", np.arange(counts.size)) < shares
        n_cells = row_budget(kept.sum(), QUICK) * kept.sum()
        cells = row_sample(
            table.apply(methodcaller("take_columns", kept)), counts[kept], n_cells, seed
        )
        return cls(kept, cells, fit.folds.group_of(cells.rows), fit.settings)

    def _applied(self, transforms: Transforms) -> tuple[Transforms, SparseBlock, Floats, Floats]:
        """Return them smeared, and the standardised cells on them with their shift and size."""
        transforms = transforms.take(self.kept)
        summary = summarize_block(working := transforms.applied(self.cells))
        smeared = transforms.smeared(summarize_block(self.cells).mean, summary.mean, summary.spread)
        size = summary.size(True)
        return smeared, working.standardized(summary.mean, size), summary.mean, size

    def suited(self, transforms: Transforms) -> Bools:
        """Tell which columns are so nearly normal on these scales that means can be turned back.

        One with two states is not. Those that are not in the sample pass.
        """
        smeared, working, _, _ = self._applied(transforms)
        z, suited = working.exact(), np.ones(self.kept.size, bool)
        skewness, kurtosis = (
            z.weighted_sums(z.values**k) / nonzero(z.weighted_counts) for k in (3, 4)
        )
        is_bimodal = skewness**2 + 1 > _MOST_BIMODALITY * kurtosis
        suited[self.kept] = (smeared.smearing < _MOST_SMEARING) & ~is_bimodal
        return suited

    def best(self, candidates: list[Transforms], none: Transforms) -> tuple[Transforms, float]:
        """Return the one with the least squared error, and its gain over `none`."""
        cells, plain = self.cells.exact(), self._errors(none)
        best, errors = min(((each, self._errors(each)) for each in candidates), key=_squares)
        # Such as a total and its parts, which are linear only as they are. In one skewed column,
        # the squares of a few errors would decide.
        harmed = np.zeros(self.kept.size, bool)
        harmed[self.kept] = cells.column_sums(errors) > cells.column_sums(plain)
        at_best = np.where(cells.by_column((harmed & best.used)[self.kept]), plain, errors)
        losses = cells.row_sums(errors**2), cells.row_sums(at_best**2)
        if (best.used & ~harmed).any() and is_accepted(*losses, self.groups):
            fewer = none.where(harmed, best)
            best, errors = min((best, errors), (fewer, self._errors(fewer)), key=_squares)
        return best, 1 - _squares((best, errors)) / max(_squares((none, plain)), 1e-300)

    def _errors(self, transforms: Transforms) -> Floats:
        """Return the size of each exact cell's error, in the table's standardised units.

        Their squares have the rows' weights.
        """
        smeared, working, shift, size = self._applied(transforms)
        table = reblocked(working).apply(in_faster_layout)
        model = rough_model(table, self.settings, next(iter(self._models), None))
        self._models.append(model)
        (errors, variances), cells = left_out_errors(working, model), self.cells.exact()
        errors /= np.maximum(1 - infer(working, model).row_leverages(), _LEAST_UNFITTED)
        j = cells.columns.astype(np.intp)
        middles = (working.exact().values - errors) * size[j] + shift[j]
        fills = smeared.means(middles, j, np.sqrt(variances) * size[j])
        return cells.root_weighted(np.abs(cells.values - fills))


def _squares(trial: tuple[Transforms, Floats]) -> float:
    return float(trial[1] @ trial[1])


@dataclass(frozen=True, eq=False)
class Proposals:
    """For standardised columns. Each field is (d,)."""

    side: Floats
    """As in `Transforms`; 0 where nothing is proposed."""
    end: Floats
    """The column's value at the end of its short tail."""
    length: Floats
    offset: Floats

    @classmethod
    def of(cls, columns: Standardized, allowed: Bools, seed: int) -> Self:
        """Propose transforms for those of the `allowed` columns that are clearly skewed."""
        table, counts, (low, high) = columns.table, columns.counts, columns.ranges
        skewness = table.sum(_cubes) / columns.summary.weight[columns.units.modelled]
        looked = allowed & (counts >= _FEWEST_CELLS)
        looked &= np.abs(skewness) > _WORTH_A_LOOK * np.sqrt(6 / counts.clip(max=_CELLS_PER_COLUMN))
        side, offset = np.sign(skewness) * looked, np.ones(counts.size)
        end = np.where(side > 0, low, high)
        if looked.any():
            share = _CELLS_PER_COLUMN / np.median(counts[looked])
            sums = table.sum(_log_sums, looked, side[looked], end[looked], share, seed)
            sums = tuple(each * table.efficiency for each in sums)
            gains = _log_likelihoods(*sums)
            gains -= gains[-1]
            offset[looked] = _OFFSETS[gains.argmax(axis=0)]
            side[looked] *= _are_clear(gains.max(axis=0), sums[0], int(allowed.sum()))
        return cls(side, end, high - low, offset)

    def transforms(self, least_offset: float = 0.0) -> Transforms:
        """Return them. A larger offset makes them milder."""
        offset = np.maximum(self.offset, least_offset)
        knots = np.log(offset), np.log(_REACH * (offset + self.length))
        return Transforms(self.side, self.end - self.side * offset, *knots, np.ones(offset.size))


def _cubes(block: Block) -> Floats:
    return block.weighted_sums(block.values * block.values * block.values)


def _log_sums(
    block: Block, chosen: Bools, side: Floats, end: Floats, share: float, seed: int
) -> tuple[Floats, ...]:
    """Count cells, and those at the end. For each offset, sum the logarithms and their squares."""
    cells = block.take_columns(chosen).take_rows(are_sampled(block.rows, share, seed))
    distances = np.maximum(cells.standardized(end, side).values, 0)
    sums = []
    for offset in _OFFSETS:
        logs = np.log1p(distances / offset)
        sums.append([cells.weighted_sums(logs), cells.weighted_squares(logs)])
    at_end = cells.weighted_sums((distances < 1e-12) * cells.mask)
    return cells.weighted_counts, at_end, *np.swapaxes(sums, 0, 1)


def _log_likelihoods(counts: Floats, at_end: Floats, sums: Floats, squares: Floats) -> Floats:
    """Return (offsets, columns), less a constant.

    A cell at the end counts as "at most that". Its density would grow without bound as the offset
    falls, above all where a column has many zeros.
    """
    n, inside = counts.clip(min=1), counts - at_end
    mean = sums / n
    variance = np.maximum(squares / n - mean**2, 1e-300)
    of_inside = (counts - at_end * mean**2 / variance) / 2 + inside * np.log(variance) / 2
    jacobian = sums + inside * np.log(_OFFSETS)[:, None]
    likelihoods: Floats = (
        at_end * special.log_ndtr(-mean / np.sqrt(variance)) - of_inside - jacobian
    )
    return likelihoods


def _are_clear(gains: Floats, counts: Floats, n_columns: int) -> Bools:
    """By Benjamini and Hochberg's rule, the table must have a skewed column. Then less will do."""
    needed = -np.log(_FALSE_DISCOVERIES * np.arange(1, gains.size + 1) / n_columns)
    matters = gains > np.maximum(_LEAST_GAIN, _LEAST_GAIN_PER_CELL * counts)
    clear: Bools = matters & (np.sort(gains * matters)[::-1] > needed).any()
    return clear
