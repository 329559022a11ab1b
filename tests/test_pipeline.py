"""The stages compose: a new one needs no other edit, and any two work in any estimator."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from typer.testing import CliRunner

from rankfill import (
    PCA,
    PCR,
    LowRankClassifier,
    LowRankImputer,
    LowRankRegressor,
    SparsePCA,
    datasets,
    load,
    save,
)
from rankfill._base.types import Floats
from rankfill._cli.app import app
from rankfill._distribution.blend import Expert
from rankfill._factor.fit import refit
from rankfill._pipeline import MODELLING
from rankfill._stages import factors, missingness, transforms
from rankfill._stages.outliers import cross_fit
from rankfill._validation.fold_models import Proposal
from rankfill._validation.validate import validate


@dataclass(frozen=True, eq=False)
class Product(Expert):
    """Column 2 is a quadratic form in columns 0 and 1."""

    slopes: Annotated[Floats, "terms"]
    variance: float

    @staticmethod
    def terms(rows):
        a, b = rows.values[:, :2].T
        return np.column_stack([a * b, a, b, np.ones(a.size)])

    @classmethod
    def learned(cls, rows, _factors, _is_final):
        rows = rows.take_rows(rows.mask[:, :3].all(axis=1))
        slopes, squares = np.linalg.lstsq(cls.terms(rows), rows.values[:, 2])[:2]
        return cls(slopes, float(squares[0] / rows.n_rows))

    def moments(self, rows):
        means, variances = np.zeros(rows.mask.shape), np.ones(rows.mask.shape)
        known = rows.mask[:, :2].all(axis=1)
        means[known, 2], variances[known, 2] = self.terms(rows)[known] @ self.slopes, self.variance
        return means, variances


@pytest.fixture
def add_toy_stage():
    def propose_product(fit):
        return fit.proposing(Proposal("product", Product.learned))

    yield lambda: MODELLING.insert(MODELLING.index(validate), propose_product)
    MODELLING.remove(propose_product)


def with_a_product(seed, strength=1.0):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((600, 3))
    truth[:, 2] = strength * truth[:, 0] * truth[:, 1] + 0.1 * truth[:, 2]
    holes = np.outer(rng.random(600) < 0.3, [False, False, True])
    return truth, np.where(holes, np.nan, truth), holes


def test_a_new_stage_serves_fills_intervals_and_draws(add_toy_stage, tmp_path):
    X, (truth, new, holes) = with_a_product(0)[1], with_a_product(1)

    def figures(model):
        lower, upper = model.interval(new)
        errors = [
            np.std((each - truth)[holes]) for each in (model.transform(new), *model.sample(new))
        ]
        covered = ((lower <= truth) & (truth <= upper))[holes].mean()
        return errors[0], np.mean(errors[1:]), np.mean((upper - lower)[holes]), covered

    plain = LowRankImputer(nonlinear=False, robust=False).fit(X)
    add_toy_stage()
    model = clone(plain).fit(X)
    step = model.steps_.set_index("step").loc["product"]
    assert step.kept
    assert step.gain > 0.3
    assert model.heldout_rmse_ < plain.heldout_rmse_ / 2
    *sizes, covered = figures(model)
    assert (np.array(sizes) < np.array(figures(plain)[:3]) / 2).all()
    assert covered == pytest.approx(0.9, abs=0.06)
    save(model, tmp_path / "model")
    assert figures(load(tmp_path / "model")) == figures(model)


def test_a_new_stage_is_refused_where_it_does_not_help(add_toy_stage):
    X = with_a_product(0, strength=0)[1]
    plain = LowRankImputer().fit_transform(X)
    add_toy_stage()
    model = LowRankImputer().fit(X)
    assert not model.steps_.set_index("step").kept["product"]
    assert_array_equal(model.transform(X), plain)


def test_a_new_stage_is_in_the_summary_and_the_report(add_toy_stage, tmp_path):
    pd.DataFrame(with_a_product(0)[1], columns=list("abc")).to_csv(tmp_path / "t.csv", index=False)
    add_toy_stage()
    paths = [str(tmp_path / name) for name in ("t.csv", "filled.csv", "page.html")]
    result = CliRunner().invoke(app, ["impute", paths[0], "-o", paths[1], "--report", paths[2]])
    assert "product" in result.output
    assert "product" in (tmp_path / "page.html").read_text(encoding="utf-8")


STAGES = ["kinds", "outliers", "relations", "censoring", "missingness", "transforms", "mixtures"]
STAGES += ["groups", "time"]
ESTIMATORS = [
    LowRankImputer(),
    PCA(2),
    SparsePCA(n_nonzero=2),
    PCR(),
    LowRankRegressor(),
    LowRankClassifier(),
]


def calling_for(stages, n=120):
    """Return a frame that gives these stages work, its target, options and groups."""
    rng = np.random.default_rng([STAGES.index(stage) for stage in stages])
    scores, options, groups = rng.standard_normal((n, 2)), {}, None
    if "time" in stages:
        scores, options["time"] = np.cumsum(scores, axis=0) / 5, "rows"
    if "groups" in stages:
        groups = np.arange(n) // (40 if "time" in stages else 4)
        scores = scores + rng.standard_normal((n, 2))[groups]
    values = scores @ rng.standard_normal((2, 7)) + 0.2 * rng.standard_normal((n, 7))
    X = pd.DataFrame(values, columns=list("abcdefg"))
    if "groups" in stages:
        X["g"] += 2 * rng.standard_normal(n)[groups]
        X["size"] = rng.standard_normal(n)[groups]
    if "mixtures" in stages:
        X["a"], options["nonlinear"] = np.abs(X.a) + 2 * np.sign(X.b), True
    if "transforms" in stages:
        X["b"] = np.exp(1.5 * X.b / X.b.std())
    if "relations" in stages:
        X["total"] = X.c + X.d
    if "censoring" in stages:
        options["censored_below"] = {"e": (limit := X.e.quantile(0.2))}
        X["e"] = X.e.clip(lower=limit)
    if "outliers" in stages:
        X.loc[[5, 50], "f"], options["robust"] = [60.0, -80.0], True
    if "missingness" in stages:
        X[["f", "g"]] = X[["f", "g"]].mask(values[:, 5:] < np.quantile(values[:, 5:], 0.3, axis=0))
        options["holes"] = "low"
    if "kinds" in stages:
        X["label"] = np.where(scores[:, 0] > scores[:, 1], "up", "down")
        X["count"] = rng.poisson(np.exp(np.tanh(scores[:, 0]))).astype(float)
    y = scores[:, 0] + 0.3 * rng.standard_normal(n)
    return X.mask(rng.random(X.shape) < 0.1), y, options, groups


def outputs(model, X, groups):
    options = {"groups": groups} if isinstance(model, LowRankImputer) else {}
    names = "transform", "interval", "sample", "predict_interval", "predict_proba"
    answers = {name: getattr(model, name)(X, **options) for name in names if hasattr(model, name)}
    return {name: np.array(answer) for name, answer in answers.items()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("stages", list(combinations(STAGES, 2)), ids="-".join)
def test_any_two_stages_work_in_any_estimator(stages, estimator, tmp_path):
    X, y, options, groups = calling_for(stages)
    options = {name: options[name] for name in options.keys() & estimator.get_params().keys()}
    model = clone(estimator).set_params(**options)
    y = y > np.median(y) if is_classifier(model) else y
    if {"time", "holes"} <= options.keys():
        with pytest.raises(ValueError, match="Time order cannot be combined"):
            model.fit(X, y, groups=groups)
        return
    warnings.simplefilter("error", RuntimeWarning)
    answers = outputs(model.fit(X, y, groups=groups), X, groups)
    save(model, tmp_path / "model")
    again = load(tmp_path / "model")
    pd.testing.assert_frame_equal(again.steps_, model.steps_)
    for name, answer in outputs(again, X, groups).items():
        assert_array_equal(answer, answers[name])
    if not isinstance(model, LowRankImputer):
        assert all(np.isfinite(answer).all() for answer in answers.values())
        return
    if "groups" in stages and not {"time", "holes"} & options.keys():
        assert model.steps_.set_index("step").kept["group effects"]
        for table in (answers["transform"], *answers["sample"]):
            assert pd.Series(table[:, 7]).groupby(groups).nunique().max() == 1
    numbers, given = (X.columns != "label"), X.to_numpy()
    # A value at a detection limit stands for one below it.
    is_exact = X.notna() & (pd.Series(options.get("censored_below", {}), X.columns, float) != X)
    for table in (answers["transform"], *answers["sample"]):
        assert np.isfinite(table[:, numbers].astype(float)).all()
        assert not pd.isna(table).any()
        assert_array_equal(table[is_exact], given[is_exact])
    assert np.isfinite(answers["interval"][..., numbers].astype(float)).all()


@pytest.fixture
def factor_fits(monkeypatch):
    """Lists each fit of a factor model: trials, the fit itself, and those without some rows."""
    calls = []
    for module, name in [
        (cross_fit, "pilot_model"),
        (transforms, "rough_model"),
        (missingness, "rough_model"),
        (factors, "learn_by_refit"),
        (refit, "_relearned"),
    ]:
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=function: calls.append(f) or f(*a))
    return calls


@pytest.mark.parametrize(("kind", "most"), [(LowRankImputer, 10), (LowRankRegressor, 12)])
def test_a_default_fit_of_college_makes_few_factor_fits(kind, most, factor_fits, real_data):
    table = pd.read_csv(real_data / "mixed" / "college.csv")
    X = table if kind is LowRankImputer else table.drop(columns="Outstate")
    kind().fit(X, table["Outstate"])
    assert len(set(factor_fits)) == 4
    assert len(factor_fits) <= most


@pytest.mark.parametrize(("kind", "most"), [(LowRankImputer, 10), (LowRankRegressor, 12)])
def test_a_default_fit_of_skewed_columns_makes_few_factor_fits(kind, most, factor_fits, holed):
    logs = datasets.low_rank((800, 13), 3, noise=0.3)[0]
    kind().fit(holed(np.exp(logs[:, 1:] / 2), 0.05), logs[:, 0])
    assert len(set(factor_fits)) == 4
    assert len(factor_fits) <= most
