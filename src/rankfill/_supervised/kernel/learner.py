"""Kernel regression as a learner: its fit to any loss, and its outputs for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._kernels import run_in_order
from rankfill._supervised.blend import Learner, LinearModel, Parts
from rankfill._supervised.kernel.basis import Basis, Coordinates, Points, filled_rows
from rankfill._supervised.kernel.features import MARGIN, KernelFeatures, learn_features
from rankfill._supervised.task import Task
from rankfill._table.inputs import gathered_rows
from rankfill._table.sampling import THOROUGH, row_budget

# Intervals widen for a row that is further from the landmarks than this share of held-out rows.
_USUAL_SHARE = 0.95
# The slope at an end is measured over this share of the values. Each of so many rows costs a pass.
_TAIL_SHARE, _TAIL_ROWS = 0.15, 24


@dataclass(frozen=True, eq=False)
class KernelModel(Learner):
    """A combination of a basis, which goes on linearly beyond the basis's ends."""

    knows_distance: ClassVar[bool] = True
    coordinates: Coordinates
    basis: Basis
    coefficients: Annotated[Floats, "functions outputs"]
    intercepts: Annotated[Floats, "outputs"]
    tail_slopes: Annotated[Floats, "sides coordinates outputs"]
    mean_squared_slopes: Annotated[Floats, "coordinates"]
    """Summed over the outputs."""
    usual_distance: float
    """From the nearest landmark."""
    signal_variance: float
    """That of the outputs, over the training rows."""

    @property
    def is_consistent(self) -> bool:
        """Whether the coordinates, the basis and the coefficients fit each other."""
        basis, columns = self.basis, self.coordinates.columns
        count, (d, scores) = basis.weights.size, self.coordinates.axes.shape
        return bool(
            columns.size + scores == count
            and np.isin(columns, np.arange(d)).all()
            and len(self.coefficients) == count + basis.knots.size + basis.landmarks.shape[1]
        )

    def outputs(self, rows: Predictive) -> Floats:
        """See `Learner`."""
        points = self.coordinates.of(Points(*filled_rows(rows).swapaxes(0, 1)))
        beyond = points.means - np.clip(points.means, *self.basis.ends)
        outputs = np.empty((len(beyond), 3, self.intercepts.size))
        outputs[:, 0] = self.basis.values(points) @ self.coefficients + self.intercepts
        outputs[:, 0] += beyond.clip(max=0) @ self.tail_slopes[0]
        outputs[:, 0] += beyond.clip(min=0) @ self.tail_slopes[1]
        outputs[:, 1] = points.variances @ self.mean_squared_slopes[:, None] / self.intercepts.size
        # Under Laplace's kernel, the variance grows at first as twice the distance.
        excess = self.basis.distances(points.means).min(axis=1, keepdims=True) - self.usual_distance
        outputs[:, 2] = 2 * self.signal_variance * excess.clip(min=0)
        return outputs

    def parts(self, rows: Predictive) -> Parts:
        """Compare each row with one of which nothing is known."""
        mean = rows.model.factors.weights[None, :, -1]
        empty = self.coordinates.of(Points(mean, np.ones(mean.shape)))
        points = self.coordinates.of(Points(*filled_rows(rows).swapaxes(0, 1)))
        beyond = (points.means - np.clip(points.means, *self.basis.ends))[..., None]
        shares = self.basis.parts(points, empty, self.coefficients)
        shares += beyond * np.where(beyond < 0, *self.tail_slopes)
        base = self.basis.values(empty)[0] @ self.coefficients + self.intercepts
        values = self.coordinates.by_column(shares.swapaxes(1, 2)).swapaxes(1, 2)
        return Parts.none(rows, base)._replace(values=values)

    def squared_slopes(self, model: LowRankModel) -> Floats:
        """See `Learner`."""
        return model.units.widen(self.coordinates.by_column(self.mean_squared_slopes))


def kernel_models(task: Task, _: Sequence[LinearModel]) -> Iterator[tuple[str, list[KernelModel]]]:
    """Learn without each fold and then from all rows, unless the table does not suit a kernel."""
    d, seed = task.fit.table.n_columns, task.fit.folds.seed
    labelled = task.sample(min(row_budget(d, THOROUGH), task.most_rows))
    if (reason := task.why_linear(labelled)) and d and task.nonlinear:
        warn(f'The model stays linear, since {reason}. Leave nonlinear at "auto".')
    if reason or not d:
        return
    report("Looking for curves")
    table, folds = gathered_rows(task.table, labelled.rows), range(len(task.models))

    # Of classes, these targets only weight the columns.
    targets = labelled.truth - labelled.offsets * (labelled.truth.shape[1] == 1)

    def without(fold: int) -> KernelFeatures:
        rows = Points(*table.rowwise(ask, (2, d), task.models[fold], filled_rows).swapaxes(0, 1))
        training = np.flatnonzero(labelled.folds != fold)
        return learn_features(rows, training, targets, labelled.weights, seed)

    features = list(run_in_order(without, folds))
    fits = task.loss.penalized_fits(labelled, features)
    nearest = [
        each.basis.distances(each.points.means[labelled.folds == fold]).min(axis=1)
        for fold, each in enumerate(features)
    ]
    usual = float(np.quantile(np.concatenate(nearest), _USUAL_SHARE))
    models = run_in_order(lambda fold: kernel_model(features[fold], fits[fold], usual), folds)
    yield "kernel regression", list(models)


def kernel_model(features: KernelFeatures, fit: Floats, usual_distance: float) -> KernelModel:
    """Return the function with these (m + 1, outputs) slopes of the features, and intercepts."""
    basis, slopes = features.basis, fit[:-1]
    coefficients = features.rotation[:, : len(slopes)] @ slopes
    return KernelModel(
        coordinates=features.coordinates,
        basis=basis,
        coefficients=coefficients,
        intercepts=fit[-1] - features.centre @ coefficients,
        tail_slopes=_tail_slopes(basis, coefficients, features.examples),
        mean_squared_slopes=basis.squared_slopes(features.examples, coefficients),
        usual_distance=usual_distance,
        signal_variance=float(
            np.mean(features.least_squares[0].squares[: len(slopes)] @ slopes**2)
        ),
    )


def _tail_slopes(basis: Basis, coefficients: Floats, examples: Points) -> Floats:
    """Find them from the partial dependence on each coordinate.

    A trend goes on as far as the slope at that end and the overall slope agree: the lesser of the
    two, or none if their signs differ. So a line stays a line, and a plateau stays flat.
    """
    tails = np.quantile(examples.means, [_TAIL_SHARE, 1 - _TAIL_SHARE], axis=0)
    places = np.array([basis.ends[0] + MARGIN, *tails, basis.ends[1] - MARGIN])
    few = examples.take(slice(None, None, -(-len(examples.means) // _TAIL_ROWS)))
    means = np.empty((*places.shape, coefficients.shape[1]))
    for j, levels in enumerate(places.T):
        moved = Points(*(np.tile(each, (levels.size, 1)) for each in few))
        moved.means[:, j], moved.variances[:, j] = levels.repeat(len(few.means)), 0
        outputs = basis.values(moved) @ coefficients
        means[:, j] = outputs.reshape(levels.size, len(few.means), -1).mean(axis=1)
    rises, runs = (at[[1, 3, 3]] - at[[0, 2, 0]] for at in (means, places[..., None]))
    slopes = np.divide(rises, runs, out=np.zeros(rises.shape), where=runs > 0)
    ends, overall = slopes[:2], slopes[2]
    agreed: Floats = np.sign(overall) * np.clip(ends * np.sign(overall), 0, np.abs(overall))
    return agreed
