import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

from rankfill._supervised.ridge_trial import RidgeTrial


@pytest.mark.parametrize("d", [4, 90])
def test_an_exchange_equals_a_new_fit(d):
    rng = np.random.default_rng(d)
    X, new, folds = rng.lognormal(size=(60, d)), rng.standard_t(2, (60, 3)), np.arange(60) % 5
    y = X[:, :2] + new[:, :2] + rng.standard_normal((60, 2))
    trial = RidgeTrial(X, y, folds, are_classes=False)

    def losses(features, share=1):
        ridge = Ridge(share * trial.penalty)
        found = cross_val_predict(ridge, scale(features), y, cv=PredefinedSplit(folds))
        return ((y - found) ** 2).sum(axis=1)

    tables = [np.column_stack([np.delete(X, j, axis=1), new[:, i]]) for i, j in enumerate([3, 0])]
    tables.append(np.column_stack([X, new[:, 2]]))
    expected = [min(losses(table), losses(table, 0.01), key=sum) for table in tables]
    ridge, held = Ridge(trial.penalty).fit(scale(X)[folds > 0], y[folds > 0]), folds == 0
    shifts = rng.standard_normal(X.shape)
    moved = ridge.predict((scale(X) + shifts / X.std(axis=0))[held])
    assert_allclose(trial.shifted(shifts)[-1, held], ((y[held] - moved) ** 2).sum(axis=1))
    assert_allclose(trial.losses, losses(X), rtol=1e-8)
    assert_allclose(trial.exchanged(np.array([3, 0, -1]), new), expected, rtol=1e-6)
