"""Grow boosted trees with LightGBM, one booster for each fold. New rows get their mean."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._base.warn import warn
from rankfill._distribution.predictive import ask
from rankfill._kernels import run_in_order
from rankfill._supervised.blend import LinearModel
from rankfill._supervised.kernel.basis import Coordinates, Points, filled_rows
from rankfill._supervised.kernel.features import screened
from rankfill._supervised.loss import Labelled, Loss
from rankfill._supervised.missingness import indicators
from rankfill._supervised.task import Task
from rankfill._supervised.trees.forest import Forest
from rankfill._supervised.trees.model import Booster, TreeFeatures, TreeModel
from rankfill._table import Observed
from rankfill._table.inputs import gathered_rows
from rankfill._table.sampling import FEWEST_ROWS, THOROUGH, row_budget
from rankfill._validation.nested import nested_minimum

# A row costs trees far less than a kernel model, so they get this many times the rows.
_BUDGETS, _MOST_COLUMNS = 8, 256
# Fewer missing values cannot show which way the others should go.
_FEWEST_HOLES = 20
# The loss is measured every so many rounds. Boosting stops when so many checks gain under a share.
_ROUNDS, _PATIENCE, _STALLED = 20, 3, 0.002
# With many classes, a round has a tree for each.
_MOST_ROUNDS, _MOST_TREES = 1000, 4000
_OPTIONS = {
    "num_leaves": 6,
    "min_data_in_leaf": 5,
    "learning_rate": 0.12,
    "feature_fraction_bynode": 0.6,
    "lambda_l2": 10,
    "boost_from_average": False,
    "max_bin": 127,
    "feature_pre_filter": False,
    # The folds have the threads, and a result must not depend on their number.
    "num_threads": 1,
    "force_row_wise": True,
    "verbose": -1,
}
_DEEP = {
    "min_data_in_leaf": 2,
    "learning_rate": 0.08,
    "feature_fraction_bynode": 0.3,
}


def boosted_trees(
    task: Task, linear: Sequence[LinearModel]
) -> Iterator[tuple[str, list[TreeModel]]]:
    """Yield two learners, which share their binned features.

    Shallow trees boost from the linear model, and each holds an interaction of a few columns. Deep
    ones boost from a constant, and each sees fewer columns.
    """
    d, folds = task.fit.table.n_columns, range(task.fit.folds.count)
    labelled = task.sample(min(_BUDGETS * row_budget(_BUDGETS * d, THOROUGH), task.most_rows))
    if not d or task.why_linear(labelled) or not _has_lightgbm():
        return
    report("Preparing the trees' features")
    table = gathered_rows(task.table, labelled.rows)
    splits = list(run_in_order(partial(_Split, task, linear, table, labelled), folds))
    n, size = labelled.truth.shape
    options = _OPTIONS | {
        "objective": "regression" if size == 1 else "binary" if size == 2 else "multiclass",
        "num_class": size if size > 2 else 1,
    }
    yield "shallow boosted trees", _boosted(task.loss, splits, options, linear[-1])
    options |= _DEEP | {"num_leaves": int(np.clip(n**0.5 / 2, 8, 128))}
    yield "deep boosted trees", _boosted(task.loss, splits, options, None)


def _boosted(
    loss: Loss, splits: "list[_Split]", options: dict[str, Any], start: LinearModel | None
) -> list[TreeModel]:
    n_folds, size = len(splits), splits[0].truth.shape[1]
    growing = list(run_in_order(lambda each: _Growing(each, options, start is None), splits))
    losses: list[list[float]] = []
    while _ROUNDS * len(losses) < min(_MOST_ROUNDS, _MOST_TREES / size):
        losses.append(list(run_in_order(lambda each: each.grow(loss), growing)))
        report("Boosting %s trees: round %d", "shallow" if start else "deep", _ROUNDS * len(losses))
        totals = np.sum(losses, axis=1)
        if totals[-_PATIENCE:].min() >= (1 - _STALLED) * totals[:-_PATIENCE].min(initial=np.inf):
            break
    *picks, best = nested_minimum(np.array(losses), np.arange(n_folds), n_folds)
    pairs = list(run_in_order(lambda k: growing[k].models(picks[k], best), range(n_folds)))
    by_fold, finals = zip(*pairs, strict=True)
    bag = TreeModel(
        boosters=[each.boosters[0] for each in finals],
        start=start,
        intercepts=np.mean([each.intercepts for each in finals], axis=0),
        ends=np.mean([each.ends for each in finals], axis=0),
        mean_squares=np.mean([each.mean_squares for each in finals], axis=0),
    )
    return [*by_fold, bag]


def _has_lightgbm() -> bool:
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        warn(
            f"No boosted trees were tried, since LightGBM did not load ({error}). It needs OpenMP: "
            "install libgomp1 on Debian or Ubuntu, or libomp from Homebrew on macOS."
        )
        return False
    return True


def _silence_thread() -> None:
    """LightGBM keeps a log level for each thread, which only a call with options can set."""
    import lightgbm

    lightgbm.Dataset(np.zeros((1, 1)), params=_OPTIONS).construct()


class _Split:
    """The binned features of the rows without one fold, and the features of that fold's rows."""

    def __init__(
        self,
        task: Task,
        linear: Sequence[LinearModel],
        table: Observed,
        labelled: Labelled,
        fold: int,
    ) -> None:
        import lightgbm

        model, seen, size = task.models[fold], labelled.folds != fold, labelled.truth.shape[1]
        self.seen, self.linear, self.offsets = seen, linear[fold], labelled.offsets
        self.seed = (task.fit.folds.seed + fold) % 2**31
        points = Points(
            *table.rowwise(ask, (2, task.fit.table.n_columns), model, filled_rows).swapaxes(0, 1)
        )
        self.features = _features(task, linear, fold, points.take(seen), labelled.truth[seen])
        informative = self.features.informative
        missing = table.rowwise(indicators, informative.shape, informative)
        rows = self.features.of_filled(points, missing)
        self.linear_scores = table.rowwise(ask, (3, size), model, self.linear.outputs)[:, 0]
        # Without a line to start from, trees cannot reach extremes that are too few for a leaf.
        tail = min(_DEEP["min_data_in_leaf"] / seen.sum(), 0.5)
        ends = np.quantile(points.means[seen], [0, 1, tail, 1 - tail], axis=0)
        self.ends, self.inner_ends = np.split(ends, 2)

        weights = labelled.weights[seen] / labelled.weights[seen].mean()
        sums = weights @ labelled.truth[seen]
        level = sums / weights.sum() if size == 1 else np.log(sums + 0.5)
        self.level = level - level.mean() * (size > 1)
        # LightGBM always has a bin's edge at zero. That is no place to part two labels.
        self.shifts = np.nan_to_num(rows[seen]).min(axis=0) - 1
        labels = labelled.truth[seen].argmax(axis=1) if size > 1 else labelled.truth[seen, 0]
        options = _OPTIONS | {"seed": self.seed}
        self.data = lightgbm.Dataset(
            rows[seen] - self.shifts, labels, weight=weights, params=options
        ).construct()
        self.examples = rows[seen][:: 1 + seen.sum() // FEWEST_ROWS].copy()
        self.rows = rows[~seen] - self.shifts
        self.truth, self.multiples = labelled.truth[~seen], labelled.multiples[~seen]


class _Growing:
    """A booster that learns without one fold, and its raw scores for that fold's rows."""

    def __init__(self, split: _Split, options: dict[str, Any], is_deep: bool) -> None:
        import lightgbm

        self.split, squares = split, np.zeros(split.ends.shape[1])
        if is_deep:
            self.model = TreeModel([], None, split.level, split.inner_ends, squares)
        else:
            self.model = TreeModel([], split.linear, 0 * split.level, split.ends, squares)
        scores = split.offsets + (split.level if is_deep else split.linear_scores)
        scores = np.diff(scores) if split.level.size == 2 else scores
        _silence_thread()
        split.data.set_init_score(scores[split.seen].ravel("F"))
        self.booster = lightgbm.Booster(options | {"seed": split.seed}, split.data)
        self.scores = scores[~split.seen]

    def grow(self, loss: Loss) -> float:
        """Add some rounds, and return the loss of the fold's rows."""
        _silence_thread()
        split, first = self.split, self.booster.current_iteration()
        for _ in range(_ROUNDS):
            self.booster.update()
        if split.rows.size and self.booster.current_iteration() > first:
            added = self.booster.predict(split.rows, first, _ROUNDS, raw_score=True, num_threads=1)
            self.scores += added.reshape(self.scores.shape)
        predicted = self.scores @ self.model.spread
        if split.truth.shape[1] > 1:
            predicted = special.softmax(predicted, axis=1)
        return float(split.multiples @ loss.of(split.truth, predicted))

    def models(self, *checks: int) -> list[TreeModel]:
        """Return the learner as it was at each of some checks."""
        split, spread, models = self.split, self.model.spread, {}
        dump = self.booster.dump_model(num_iteration=_ROUNDS * (max(checks) + 1))
        for check in set(checks):
            forest = Forest.of(dump, _ROUNDS * (check + 1), split.shifts)
            parts = forest.parts(split.examples, len(spread)) @ spread
            squares = (
                (split.features.by_column(parts.swapaxes(1, 2))[0] ** 2).mean(axis=0).sum(axis=0)
            )
            boosters = [Booster(split.features, forest)]
            models[check] = replace(self.model, boosters=boosters, mean_squares=squares)
        return [models[check] for check in checks]


def _features(
    task: Task, linear: Sequence[LinearModel], fold: int, rows: Points, truth: Floats
) -> TreeFeatures:
    """A category also gets its effect in the linear model, which puts its labels in order."""
    model = task.models[fold]
    chosen = screened(
        rows.means, truth, np.random.default_rng([task.fit.folds.seed, 3]), _MOST_COLUMNS
    )
    slopes = model.units.standardize_slopes(model.coding.working_slopes(linear[fold].slopes))
    slopes, sources = slopes[int(len(slopes) == 2) :].T, model.sources
    wide = np.intersect1d(np.flatnonzero(np.bincount(sources) > 1), sources[chosen.columns])
    axes = np.hstack([chosen.axes, *(slopes * (sources == j)[:, None] for j in wide)])
    sizes = np.linalg.norm(axes, axis=0)
    has_holes: Bools = (rows.variances > 0).sum(axis=0) >= _FEWEST_HOLES
    informative = task.missingness[fold].columns if task.missingness else np.empty(0, np.intp)
    # With its indicator, a raw column would add nothing, but would blur what `explain` says.
    has_holes &= model.are_numbers & ~np.isin(sources, informative)
    raw = np.intersect1d(chosen.columns, np.flatnonzero(has_holes))
    return TreeFeatures(
        Coordinates(chosen.columns, axes[:, sizes > 0] / sizes[sizes > 0]), raw, informative
    )
