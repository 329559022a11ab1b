import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

from benchmarks import inference, inference_cases
from rankfill import regress

FIGURES = ["estimate", "se", "lower", "upper", "p"]


@pytest.fixture
def full():
    rng, n = np.random.default_rng(0), 300
    x, z, u = rng.standard_normal((3, n))
    frame = pd.DataFrame({"x": x, "z": z, "dose": np.exp(u), "k": rng.integers(1, 4, n)})
    frame["ward"], frame["flag"] = rng.choice(list("abc"), n), rng.random(n) < 0.4
    linear = 0.5 * x - 0.4 * z + 0.3 * (frame.ward == "b")
    frame["y"], frame["count"] = linear + rng.standard_normal(n), rng.poisson(np.exp(linear))
    frame["ill"], frame["died"] = 1 * (frame.y > 0), 1 * (rng.random(n) < 0.7)
    frame["time"] = np.ceil(20 * rng.exponential(np.exp(-linear)))
    return frame.assign(w=rng.uniform(0.5, 3, n), site=np.arange(n) // 10)


@pytest.fixture
def holed(full):
    frame = full[["y", "x", "z", "dose", "k", "ward"]].copy()
    frame.loc[::4, "x"] = frame.loc[1::5, "ward"] = np.nan
    return frame


def quick(formula, frame, **options):
    return regress(formula, frame, **{"n_draws": 3} | options)


def assert_equals(result, theirs, rtol=1e-6):
    names = theirs.model.exog_names
    columns = [theirs.params, theirs.bse, *np.asarray(theirs.conf_int()).T, theirs.pvalues]
    assert sorted(result.table.index) == sorted(names)
    assert_allclose(result.table.loc[names, FIGURES], np.column_stack(columns), rtol, 1e-9)
    assert_frame_equal(result.table, result.complete_cases)


@pytest.mark.parametrize(
    "terms",
    [
        "x * z + I(x ** 2) + np.log(dose)",
        "ward * x + C(k)",
        "C(k) + k:x",
        "flag + I(flag * x) + I(z > 0)",
        "bs(x, df=4) + I(dose / 10 ** 3) + np.power(z, 2)",
        "0 + ward + center(x)",
    ],
)
def test_a_complete_table_gives_least_squares(full, terms):
    assert_equals(regress(f"y ~ {terms}", full, auxiliary=[]), smf.ols(f"y ~ {terms}", full).fit())


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"weights": "w", "groups": "site"}])
@pytest.mark.parametrize("outcome", ["y", "ill", "count"])
def test_weights_and_groups_give_the_sandwich(full, outcome, options):
    family = {"y": "gaussian", "ill": "binomial", "count": "poisson"}[outcome]
    formula, weights = f"{outcome} ~ x * z + ward", full.w if options else np.ones(len(full))
    model = smf.wls(formula, full, weights=weights)
    if outcome != "y":
        model = smf.glm(
            formula, full, family=getattr(sm.families, family.title())(), var_weights=weights
        )
    errors = {"cov_type": "HC1"} if options else {}
    if "groups" in options:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": full.site}}
    result = regress(formula, full, family=family, auxiliary=[], **options)
    with warnings.catch_warnings(action="ignore"):
        theirs = model.fit(**errors, use_t=outcome == "y" or "groups" in options)
    assert_equals(result, theirs, 1e-5)


def test_an_offset_has_no_coefficient(full):
    theirs = smf.glm("count ~ x", full, family=sm.families.Poisson(), exposure=full.w).fit()
    with warnings.catch_warnings(action="ignore"):
        assert_equals(regress("count ~ x + offset(log(w))", full, family="poisson"), theirs)


def test_cox_regression_with_ties_equals_statsmodels(full):
    theirs = smf.phreg("time ~ x * z + ward", full, status=full.died).fit()
    assert_equals(regress("time ~ x * z + ward", full, family="cox", event="died"), theirs, 1e-4)


def test_a_weight_in_cox_regression_counts_as_copies_of_its_row(full):
    options = {"family": "cox", "event": "died", "auxiliary": []}
    copies = full.loc[full.index.repeat(full.k)].assign(row=lambda frame: frame.index)
    weighted = regress("time ~ x + z", full, weights="k", **options).table
    clustered = regress("time ~ x + z", copies, groups="row", **options).table
    assert_allclose(weighted[["estimate", "se"]], clustered[["estimate", "se"]], 1e-5)
    # The sandwich approximates the jackknife.
    design, kept = full[["x", "z"]], [full.site != site for site in range(30)]
    fits = [sm.PHReg(full.time[k], design[k], status=full.died[k]).fit().params for k in kept]
    result = regress("time ~ x + z", full, groups="site", **options)
    assert_allclose(result.table.se, np.sqrt(29 * np.var(fits, axis=0)), 0.1)


def test_a_joint_test_of_a_complete_table_is_the_f_test(full):
    theirs = smf.ols("y ~ x + ward", full).fit().f_test("ward[T.b] = 0, ward[T.c] = 0")
    assert regress("y ~ x + ward", full).test("ward")[:2] == pytest.approx(
        (theirs.fvalue, theirs.pvalue)
    )


@pytest.mark.parametrize(
    "name",
    [
        "gaussian, curved, outcome",
        "binomial, curved, auxiliary",
        "poisson, curved, outcome",
        "cox, curved, auxiliary",
        "detection limit",
        "groups",
    ],
)
def test_estimates_are_near_those_of_the_full_table(name):
    runs = inference.by_ours(
        inference.by_regress, inference_cases.regress_cases(None)[name], range(8)
    )
    found = pd.concat([run["found"] for run in runs])
    # Draws that ignore the formula lose 20% to 30% of an interaction or a square.
    assert abs(np.mean((found.estimate - found.estimate_full) / found.truth)) < 0.1
    assert np.mean((found.lower < found.truth) & (found.truth < found.upper)) >= 0.8


def test_more_missing_information_takes_more_draws(holed):
    few = regress("y ~ x + z", holed.assign(x=holed.x.fillna(0).mask(holed.index < 5)))
    many = regress("y ~ x + z", holed.assign(x=holed.x.mask(holed.index % 2 == 1)))
    assert few.n_draws == len(few.tables) == 20 < many.n_draws


def test_a_chain_that_nothing_holds_warns(full):
    frame = full[["y", "x", "z"]].mask(np.arange(300)[:, None] % 2 == [2, 0, 1])
    frame["y"] += full.x + full.z
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(4):
            regress("y ~ x + z", frame, random_state=seed)
    messages = " ".join(str(warning.message) for warning in caught)
    assert messages.count("'x' and 'z' are never observed together") == 4
    # A random walk can look settled by chance.
    assert "has not settled" in messages


def test_tables_keep_observed_cells_and_types(holed):
    frame = holed.assign(
        z=holed.z.astype(np.float32).mask(holed.index % 7 == 0),
        k=holed.k.astype("UInt8").mask(holed.index % 6 == 0),
        big=pd.array(2**60 + 1000 * holed.index**2, "Int64").copy(),
        flag=(holed.y > 0).astype(object).mask(holed.index % 9 == 0),
        ward=holed.ward.astype("category"),
    )
    frame.loc[3, "big"] = pd.NA
    result = quick("y ~ x + z + ward + k", frame)
    for table in result.tables:
        assert table.notna().all(axis=None)
        assert_series_equal(table.dtypes, frame.dtypes)
        for name, column in frame.items():
            assert_series_equal(table[name][column.notna()], column.dropna(), check_exact=True)
    assert (result.shifted({"k": -5}).tables[0].k[::6] < 0).all()
    assert_frame_equal(
        quick("y ~ x + ward", pl.from_pandas(holed)).table, quick("y ~ x + ward", holed).table
    )


def test_a_shift_moves_only_unknown_cells(full):
    frame = full[["y", "dose", "site"]].assign(dose=full.dose.clip(lower=0.5), age=full.site * 1.5)
    frame.loc[::4, ["dose", "age"]] = frame.loc[:9, "age"] = np.nan
    result = quick("y ~ dose + age", frame, groups="site", censored_below={"dose": 0.5})
    moved = result.shifted({"dose": 2, "age": 3}).tables[0] - result.tables[0]
    assert_allclose(moved.dose, 2 * frame.dose.isna())
    assert_allclose(moved.age, 3 * (frame.site == 0))
    assert (result.tables[0].dose[frame.dose == 0.5] <= 0.5).all()


@pytest.mark.parametrize(
    "labels",
    [["1", "2", ">2"], ["2020-01-01", "2020-02-01", "2020-03-01"], ["<1", "1", "ND"]],
)
def test_any_text_in_c_is_labels(holed, labels):
    frame = holed.assign(ward=holed.ward.map(dict(zip("abc", labels, strict=True))))
    result = quick("y ~ x + C(ward)", frame)
    assert result.terms["C(ward)"] == [f"C(ward)[T.{label}]" for label in sorted(labels)[1:]]
    assert set(result.tables[0].ward) == set(labels)
    assert_series_equal(result.imputed.ward, frame.ward.isna())


def test_bins_keep_their_order(holed):
    frame = holed.assign(band=pd.cut(holed.x, [-9, -1, 1, 9]), more=pd.qcut(holed.z, 3))
    result = quick("y ~ band + z", frame)
    assert result.terms["band"] == ["band[T.(-1, 1]]", "band[T.(1, 9]]"]
    assert result.tables[0].band.dtype == frame.band.dtype
    assert "more" in result.auxiliary
    with pytest.raises(ValueError, match="cannot be shifted"):
        result.shifted({"band": 1})


def test_brackets_in_a_name_make_no_category(holed):
    frame = holed.rename(columns={"x": "mass [kg]", "z": "mass [g]"})
    result = quick("y ~ `mass [kg]` + `mass [g]`", frame)
    assert result.test("mass [kg]").p == result.table.p["mass [kg]"]


def test_a_column_that_nobody_named_cannot_stop_the_regression(holed):
    frame = holed.assign(
        ratio=holed.dose.mask(holed.index == 0, np.inf),
        typed=holed.dose.astype(str).mask(holed.index == 0, "see notes"),
        day=pd.Timestamp("2020-01-01"),
        person=[f"p{i}" for i in holed.index],
    )
    with pytest.warns(UserWarning, match="does not help to impute") as caught:
        assert quick("y ~ x", frame).auxiliary == ["z", "dose", "k", "ward"]
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ doze", {}, "names 'doze'.*Did you mean 'dose'"),
        ("y ~ x^2", {}, r"write I\(x\*\*2\)"),
        ("y ~ I(x^2)", {}, r"Write \*\* instead"),
        ("y ~ .", {}, "Name each of them"),
        ("y ~ x + (1 | ward)", {}, "groups="),
        ("y ~ x + I(2 * x)", {}, r"term I\(2 \* x\) is constant or follows"),
        ("y ~ x + I(x > 99)", {}, r"I\(x > 99\)\[T.True\] is constant"),
        ("y ~ x + C(0 * k)", {}, r"C\(0 \* k\) has one value"),
        ("y ~ cr(x, df=4)", {}, 'constraints="center"'),
        ("y ~ log(z)", {}, r"log\(z\) is not finite"),
        ("y ~ x + offset(ward)", {}, "cannot be worked out"),
        ("ward ~ x", {}, "it has labels"),
        ("k ~ x", {"family": "binomial"}, "must be 0 or 1"),
        ("I(z > 0) ~ x + z", {"family": "binomial"}, "separated perfectly.* by z"),
        ("I(z > 99) ~ x", {"family": "binomial"}, "outcome has one value"),
        ("I(0 * k) ~ x", {"family": "poisson"}, "outcome has one value"),
        ("dose ~ x", {"family": "cox"}, "go together"),
        ("dose ~ x", {"family": "cox", "event": "k"}, "status == 2"),
        ("y ~ x", {"weights": "z"}, "missing or not positive"),
        ("y ~ x + ward", {"shift": {"ward": 1}}, "cannot be shifted"),
    ],
)
def test_a_bad_model_is_refused_with_a_cure(holed, formula, options, message):
    with pytest.raises(ValueError, match=message):
        quick(formula, holed, **options)


def test_an_effect_needs_rows_with_an_observed_outcome(holed):
    with pytest.raises(ValueError, match=r"with an observed outcome, the term ward\[T.c\]"):
        quick("y ~ x + ward", holed.assign(y=holed.y.mask(holed.ward == "c")))
    with pytest.raises(ValueError, match="'x' is never observed together with the outcome"):
        quick("y ~ x + z", holed.assign(y=holed.y.mask(holed.x.notna())))


@pytest.mark.parametrize(
    "term",
    [
        "open('made', 'w')",
        "I(x.sum())",
        "np.save('made', x)",
        "I([x for x in z])",
        "I(x * 9**9**9)",
    ],
)
def test_a_formula_runs_no_other_code(holed, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="The formula"):
        quick(f"y ~ {term}", holed)
    assert not list(tmp_path.iterdir())
