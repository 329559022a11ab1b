import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from rankfill import LowRankImputer, datasets, load, plot, save


def intensities(seed):
    """Return logarithms, and which are lost: 5% by chance, and half of those at 18.5."""
    rng = np.random.default_rng([seed, 1])
    logs = datasets.low_rank((150, 40), 2, noise=0.5, random_state=seed)[0] + rng.normal(20, 1, 40)
    return logs, rng.random(logs.shape) < 0.05 + 0.95 * special.ndtr((18.5 - logs) / 0.4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("there", "back"), [(np.asarray, np.asarray), (np.exp, np.log)])
def test_low_holes_are_filled_low(seed, there, back):
    logs, hidden = intensities(seed)
    X = there(np.where(hidden, np.nan, logs))
    low, plain = (
        (back(LowRankImputer(holes=holes).fit_transform(X)) - logs)[hidden]
        for holes in ("low", "random")
    )
    assert np.mean(low**2) < 0.85**2 * np.mean(plain**2)
    assert abs(low.mean()) < 0.5 * plain.mean()


def test_the_curve_is_learned_saved_and_drawn(tmp_path):
    logs, hidden = intensities(0)
    X = np.where(hidden, np.nan, logs)
    save(model := LowRankImputer(holes="low").fit(X), tmp_path / "model")
    again = load(tmp_path / "model")
    assert_array_equal(again.transform(X), model.transform(X))
    assert np.isnan(again.heldout_rmse_)
    values, chances = plot.hole_curve(again, X, ax=Figure().add_subplot()).lines[0].get_data()
    assert_allclose(values[np.argmin(np.abs(chances - 0.525))], 18.5, atol=0.15)
    assert_allclose(chances[[0, -1]], [1, 0.05], atol=0.02)
    lazy = LowRankImputer(holes="low").fit_transform(da.from_array(X, chunks=(60, -1)))
    assert_allclose(lazy.compute(), model.transform(X), atol=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_random_holes_change_nothing(seed):
    logs = intensities(seed)[0]
    X = np.where(datasets.uneven_mask(logs.shape, random_state=seed), logs, np.nan)
    with pytest.warns(UserWarning, match="no sign"):
        filled = LowRankImputer(holes="low").fit_transform(X)
    assert_array_equal(filled, LowRankImputer().fit_transform(X))
