import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from rankfill import PCA, PCR, LowRankImputer, SparsePCA, datasets, load, save
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import observe
from rankfill._table.limits import Limits


def amounts(seed, shape=(300, 12)):
    X = np.exp(datasets.low_rank(shape, 2, noise=0.3, random_state=seed)[0])
    limits = np.quantile(X, 0.2, axis=0)
    return X, limits, limits >= X


@pytest.mark.parametrize("seed", range(4))
def test_scores_of_a_bounded_row_match_quadrature(seed):
    rng = np.random.default_rng(seed)
    weights, noise = rng.standard_normal((5, 2)), rng.uniform(0.2, 1, 5)
    row = weights @ [rng.standard_normal(), 1] + noise**0.5 * rng.standard_normal(5)
    limits = Limits(*np.where([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0]], row, np.nan))
    block = limits.applied(observe(row[None]).sum(lambda block: [block])[0])
    scores = np.linspace(-8, 8, 4001)
    errors = (row - scores[:, None] * weights[:, 0] - weights[:, 1]) / noise**0.5
    density = stats.norm.pdf(scores) * stats.norm.pdf(errors[:, 3:]).prod(axis=1)
    density *= special.ndtr(errors[:, :3] * [1, 1, -1]).prod(axis=1)
    found = infer(block, FactorModel.standard(weights, noise)).scores[0, 0]
    assert_allclose(found, np.average(scores, weights=density), atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_censored_cells_are_filled_well_and_on_their_side(seed):
    X, limits, hidden = amounts(seed)
    reported = np.where(hidden, 0, X)
    model = LowRankImputer(kinds="log", censored_below=limits).fit(reported)
    filled, (lower, upper) = model.transform(reported), model.interval(reported)
    errors = np.log(filled / X)[hidden]
    assert np.mean(errors**2) < 0.7**2 * np.mean(np.log(limits / 2**0.5 / X)[hidden] ** 2)
    assert abs(errors.mean()) < 0.1
    assert 0.87 < ((lower <= X) & (upper >= X))[hidden].mean() < 0.97
    for values in (filled, lower, upper, *model.sample(reported, n_draws=2)):
        assert ((values > 0) & (values <= limits))[hidden].all()
    assert_array_equal(filled[~hidden], X[~hidden])
    assert_array_equal(model.fit_transform(np.where(hidden, limits / 2, X)), filled)


@pytest.mark.parametrize("method", ["auto", "sdp"])
def test_an_upper_limit_mirrors_a_lower_one(method):
    X, limits, hidden = amounts(0, (80, 12))
    X, limits, options = np.log(X), np.log(limits), {"method": method, "kinds": "real"}
    below = LowRankImputer(censored_below=limits, **options).fit_transform(X)
    above = LowRankImputer(censored_above=-limits, **options).fit_transform(-X)
    assert_allclose(below, -above, atol=0.02)
    assert (below < limits)[hidden].all()


def test_text_gives_each_cell_its_own_limit(tmp_path):
    frame = pd.DataFrame(amounts(0)[0], columns=list("abcdefghijkl")).astype({"a": object})
    frame.loc[:4, "a"] = ["<0.05", "< 0,2", "≤0.1", ">100", "ND"]
    with pytest.raises(ValueError, match="censored_below"):
        LowRankImputer().fit(frame)
    save(LowRankImputer(censored_below={"a": 0.01}).fit(frame), tmp_path / "model")
    filled = np.asarray(load(tmp_path / "model").transform(frame))[:5, 0]
    assert (filled * [1, 1, 1, -1, 1] <= [0.05, 0.2, 0.1, -100, 0.01]).all()
    assert (filled > 0).all()


@pytest.mark.parametrize("kind", [PCA, SparsePCA, PCR])
def test_other_estimators_gain_from_the_limits(kind):
    X, limits, hidden = amounts(0)
    logs, limits = np.log(X), np.log(limits)
    reported, y = np.where(hidden, limits, logs), logs.sum(axis=1)

    def answers(X, **options):
        model = kind(2, **options).fit(X, y)
        return model.predict(X) if kind is PCR else np.abs(model.transform(X)[:, 0])

    gaps = [answers(reported, censored_below=each) - answers(logs) for each in (limits, None)]
    assert gaps[0].std() < 0.7 * gaps[1].std()


def test_dask_gives_the_same_fills():
    X, limits, _ = amounts(0)
    model = LowRankImputer(kinds="log", censored_below=limits)
    lazy = model.fit_transform(da.from_array(X, chunks=(110, -1))).compute()
    assert_allclose(lazy, model.fit_transform(X), rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored_below": [1, 2]}, "each of the 12"),
        ({"censored_below": 2, "censored_above": 1}, "Swap"),
        ({"holes": "high"}, "random"),
        ({"robust": "yes"}, "robust"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LowRankImputer(**options).fit(amounts(0)[0])
