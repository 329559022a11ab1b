from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rankfill import LowRankClassifier, LowRankRegressor, load, save
from rankfill._base.types import Floats
from rankfill._supervised import stacking
from rankfill._supervised.blend import Learner, Parts

pytestmark = pytest.mark.filterwarnings("ignore:The rows show no clear relation")


@dataclass(frozen=True, eq=False)
class Stump(Learner):
    """One value where the first two columns share their sign, and another elsewhere."""

    values: Annotated[Floats, "leaves outputs"]

    def outputs(self, rows):
        return np.stack([self.values[leaves(rows.filled())] * k for k in (1, 0, 0)], axis=1)

    def parts(self, rows):
        return Parts.none(rows, self.values.mean(axis=0))

    def squared_slopes(self, model):
        return np.arange(model.units.scale.size) < 2


def leaves(X):
    return (X[:, 0] * X[:, 1] > 0) * 1


@pytest.mark.parametrize("kind", [LowRankRegressor, LowRankClassifier])
@pytest.mark.parametrize("helps", [True, False])
def test_a_new_learner_is_judged_blended_and_saved(kind, helps, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((800, 3))
    y = (leaves(X) - 0.5 if helps else X[:, 2]) + 0.1 * rng.standard_normal(800)
    y = y > 0 if kind is LowRankClassifier else y

    def stumps(task, _):
        labelled, fits = task.sample(np.inf), []
        for fold in range(len(task.models)):
            truth, sides = (a[labelled.folds != fold] for a in (labelled.truth, leaves(X[:400])))
            means = np.array([truth[sides == side].mean(axis=0) for side in (0, 1)])
            fits.append(Stump(means if kind is LowRankRegressor else 6 * means - 3))
        yield "stump", fits

    monkeypatch.setattr(stacking, "LEARNERS", [stumps])
    monkeypatch.setattr(stacking, "FINAL_LEARNERS", [])
    save(model := kind().fit(X[:400], y[:400]), tmp_path / "model")
    assert [step.kept for step in model._steps if step.name == "stump"] == [helps]
    assert model.nonlinear_ == helps
    assert model.score(X[400:], y[400:]) > 0.93
    assert (model.feature_importances_[2] < 0.1) == helps
    assert_allclose(load(tmp_path / "model").predict(X) * 1, model.predict(X) * 1)


def test_the_steps_name_their_targets():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3))
    y = np.column_stack([X[:, 0] ** 2, X[:, 1]]) + 0.1 * rng.standard_normal((300, 2))
    y[5, 1] = 1e4
    with pytest.warns(UserWarning, match="learned without 1 value"):
        model = LowRankRegressor().fit(X, y)
    steps = {step.name: step for step in model._steps}
    # A line explains nothing of a square, so the gain is the whole score.
    assert steps["kernel regression (y0)"].gain == pytest.approx(model.cv_r2_[0], abs=0.02)
    assert not steps["kernel regression (y1)"].kept
    assert steps["outlying targets (y1)"].kept
