"""Exact linear relations between columns."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import extremes
from benchmarks.cells import moves
from benchmarks.tables import to_cells
from rankfill import LowRankImputer, load, save

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.OutlierWarning", "error::RuntimeWarning")


def holed(X, share, rng):
    return np.where(rng.random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize("shape", [(40, 0, 0.1), (400, 6, 0.2), (300, 40, 0.1), (600, 150, 0.1)])
@pytest.mark.parametrize("seed", range(2))
def test_a_total_of_skewed_parts_is_exact(shape, seed):
    assert max(extremes.total_case(*shape, seed).values()) < 1e-6


def relations(name, rng):
    """Return a table, and the (relations, d) coefficients under which its rows are constant."""
    parts = rng.lognormal(size=(300, 12))
    if name == "shares":
        return 100 * parts / parts.sum(axis=1, keepdims=True), np.ones((1, 12))
    parts, sums = parts[:, :4], np.ones((1, 4))
    if name == "counts":
        parts = rng.poisson(3 * parts)
    elif name == "alike parts":
        parts = parts[:, :1] * parts**0.05
    elif name == "weights of both signs":
        parts, sums = parts - 2, np.array([[9, 4, -0.01, 100]])
    elif name == "subtotals":
        sums = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]])
    elif name == "cents":
        parts = np.round(1000 * parts, 2)
    return np.hstack([parts, np.round(parts @ sums.T, 12)]), np.hstack([sums, -np.eye(len(sums))])


@pytest.mark.parametrize(
    "name", ["shares", "counts", "alike parts", "weights of both signs", "subtotals", "cents"]
)
def test_fills_obey_other_relations_too(name):
    X, coefficients = relations(name, rng := np.random.default_rng(0))
    filled = LowRankImputer().fit_transform(holed(X, 0.1, rng))
    assert_allclose(filled @ coefficients.T, X @ coefficients.T, atol=1e-8 * np.abs(X).max())
    assert filled.min() >= 0 or X.min() < 0


def test_intervals_draws_and_new_extremes_keep_the_total(tmp_path):
    X = extremes.with_a_total(500, 3, rng := np.random.default_rng(0))
    save(LowRankImputer().fit(holed(X[:300], 0.15, rng)), tmp_path / "model")
    model, new = load(tmp_path / "model"), X[300:]
    new[0, :2] += 300 * new[:, 1].std()
    given = holed(new, 0.2, rng)
    given[0] = np.nan, *new[0, 1:]
    lone = np.isnan(given[:, :5]) & (np.isnan(given[:, :5]).sum(axis=1, keepdims=True) == 1)
    for table in (filled := model.transform(given), *model.interval(given)):
        assert_allclose(table[:, :5][lone], new[:, :5][lone], rtol=1e-8)
    for table in (draws := model.sample(given, 3)):
        assert_allclose(table[:, 1:5].sum(axis=1), table[:, 0], rtol=1e-6)
    assert draws[:, :, :5].std(axis=0)[np.isnan(given[:, :5]) & ~lone].mean() > 0.1
    assert_allclose(model.at(given, *np.indices(given.shape)), filled)
    for form in (to_cells(given), da.from_array(given, (70, -1))):
        assert_allclose(np.asarray(model.transform(form)), filled, rtol=1e-6)


def test_a_cell_that_breaks_a_total_is_still_set_aside():
    X = extremes.with_a_total(400, 3, rng := np.random.default_rng(1))
    row = X[:1].copy()
    row[0, 1], row[0, 6] = 1e6, np.nan
    model = LowRankImputer().fit(holed(X, 0.1, rng))
    assert model.diagnose(row).set_aside[0, 1]
    assert model.transform(row)[0, 6] < X[:, 6].max()


def test_a_total_survives_typos():
    X = extremes.with_a_total(600, 3, rng := np.random.default_rng(2))
    shifts = moves(X.shape, 0.01, rng) * X.std(axis=0)
    given = holed(X + shifts, 0.1, rng)
    rows = (np.isnan(given[:, :5]).sum(axis=1) == 1) & ~shifts.any(axis=1)
    errors = np.abs(LowRankImputer().fit_transform(given) / X - 1)[rows, :5].max(axis=1)
    assert np.mean(errors < 1e-6) > 0.9


@pytest.mark.parametrize("name", ["noise", "hidden part", "rare events"])
def test_no_relation_is_made_up(name):
    rng = np.random.default_rng(0)
    X = extremes.with_a_total(3000, 0, rng)
    if name == "noise":
        X[:, 0] += 1e-3 * rng.standard_normal(3000)
    elif name == "hidden part":
        X[-900:, 0] += 1
    else:
        X = np.column_stack([X[:, 1:], rng.random((3000, 6)) < 0.002])
    model = LowRankImputer(nonlinear=False).fit(given := holed(X, 0.3, rng))
    lower, upper = model.interval(given)
    assert_array_equal(lower[:, :4] < upper[:, :4], np.isnan(given[:, :4]))


@pytest.mark.parametrize("seed", range(6))
def test_codes_in_a_part_are_set_aside(seed):
    X = 100 * extremes.with_a_total(500, 0, rng := np.random.default_rng(seed))
    given, are_codes = holed(X, 0.06, rng), rng.random(500) < 0.06
    given[are_codes, 1] = -9999
    model = LowRankImputer().fit(given)
    assert model.diagnose(given).set_aside[are_codes, 1].all()
    assert model.transform(given)[np.isnan(given)].max() < X.max() + 1e-6


def test_a_new_row_that_cannot_obey_gets_no_certainty():
    X = 100 * extremes.with_a_total(400, 0, rng := np.random.default_rng(0))
    model, typical = LowRankImputer().fit(holed(X, 0.1, rng)), np.median(X[:, 1:], axis=0)
    rows = np.array([[np.nan, -9999, *typical[1:]], [typical[1:].sum() / 2, np.nan, *typical[1:]]])
    lower, upper = model.interval(rows)
    assert model.diagnose(rows).set_aside[0, 1]
    assert (lower < upper)[np.isnan(rows)].all()


@pytest.mark.parametrize("seed", range(3))
def test_a_total_that_is_rounded_or_has_a_given_rank_is_kept_too(seed):
    X = 100 * extremes.with_a_total(400, 4, rng := np.random.default_rng(seed))
    given = holed(X, 0.1, rng)
    lone = np.isnan(given[:, :5]) & (np.isnan(given[:, :5]).sum(axis=1, keepdims=True) == 1)
    assert_allclose(LowRankImputer(2).fit_transform(given)[:, :5][lone], X[:, :5][lone])
    assert_allclose(
        LowRankImputer().fit_transform(given.round(2))[:, :5][lone], X[:, :5][lone], atol=0.05
    )


@pytest.mark.parametrize("is_exact", [False, True])
def test_rows_of_zeros_prove_no_relation(is_exact):
    rng = np.random.default_rng(0)
    smokes, weekday = rng.random(1000) < 0.2, rng.integers(1, 40, 1000)
    weekend = weekday + (not is_exact) * rng.choice([0, 0, 2, 5], 1000)
    X = np.column_stack([smokes * weekday, smokes * weekend, rng.standard_normal((1000, 3))])
    steps = LowRankImputer().fit(np.where(rng.random(X.shape) < 0.2, np.nan, X)).steps_
    assert ("exact linear relations" in set(steps.step)) == is_exact
