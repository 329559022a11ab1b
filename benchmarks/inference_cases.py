"""Tables with missing values whose true coefficients are known.

A case takes a random generator, and returns a `Problem`.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from rankfill import regress


class Problem(NamedTuple):
    full: Any
    holed: Any
    formula: str
    truth: dict
    """Of the terms that are scored, and of any "mean" of x."""
    options: dict = {}  # noqa: RUF012
    """Those of `regress`."""
    null: str | None = None
    """A term whose coefficients are all 0."""


def hidden(frame, rng, cause=None, others=0.0, kept=()):
    """Hide about 40% of x, more often where `cause` is high, and some of the other columns."""
    holed = frame.mask(rng.random(frame.shape) < others)
    holed[list(kept)] = frame[list(kept)]
    chances = 0.4
    if cause is not None:
        scores = special.ndtri(stats.rankdata(cause) / (len(frame) + 1))
        chances = special.expit(scores - 0.5)
    holed["x"] = frame.x.mask(rng.random(len(frame)) < chances)
    return holed


def pair(rng, n):
    """Two standard normal columns with a correlation of 0.4."""
    z = rng.standard_normal(n)
    return 0.4 * z + 0.84**0.5 * rng.standard_normal(n), z


def low_rank(rng, n, d):
    cells = rng.standard_normal((n, 3)) @ rng.standard_normal((3, d)) + rng.standard_normal((n, d))
    frame = pd.DataFrame(cells, columns=["x", "z", "y", *(f"c{j}" for j in range(3, d))])
    frame["x"] += 3
    frame["y"] = 0.7 * frame.x - 0.5 * frame.z + rng.standard_normal(n)
    holed = hidden(frame, rng, frame.y, others=0.1, kept=["y"])
    return Problem(frame, holed, "y ~ x + z", {"x": 0.7, "z": -0.5, "mean": 3})


SHAPES = {
    "lognormal": (lambda u: np.exp(0.8 * u), np.exp(0.32), 0.7),
    "count": (lambda u: stats.nbinom.ppf(special.ndtr(u), 1, 0.25), 3.0, 0.2),
    "zero-inflated": (lambda u: stats.expon.ppf(np.maximum(2 * special.ndtr(u) - 1, 0)), 0.5, 0.8),
    "0/1": (lambda u: 1.0 * (u > special.ndtri(0.7)), 0.3, 1.2),
}


def shaped(rng, shape):
    (latent, z), (transform, mean, slope) = pair(rng, 400), SHAPES[shape]
    frame = pd.DataFrame({"x": transform(latent), "z": z})
    frame["y"] = slope * frame.x - 0.5 * z + rng.standard_normal(400)
    frame["a"] = 0.5 * latent + rng.standard_normal(400)
    holed = hidden(frame, rng, frame.y, others=0.1, kept=["y"])
    return Problem(frame, holed, "y ~ x + z", {"x": slope, "z": -0.5, "mean": mean})


def rare_outcome(rng):
    u, z = pair(rng, 1000)
    frame = pd.DataFrame({"x": 1.0 * (rng.random(1000) < special.expit(u - 3)), "u": u, "z": z})
    return Problem(frame, hidden(frame, rng, z), "x ~ u + z", {"u": 1.0}, {"family": "binomial"})


def own_square(rng):
    x, z = pair(rng, 400)
    frame = pd.DataFrame({"x": x + 1, "z": z, "square": (x + 1) ** 2})
    frame["y"] = 0.5 * frame.square - 0.5 * z + rng.standard_normal(400)
    holed = hidden(frame, rng)
    holed["square"] = holed.x**2
    return Problem(frame, holed, "y ~ x + square + z", {"square": 0.5, "z": -0.5})


def grouped(rng):
    """40 subjects of 8 rows, of which some lack x altogether. w is constant within them."""
    g = np.repeat(np.arange(40), 8)
    w, effect, shift = rng.standard_normal((3, 40))[:, g]
    x = 3 + effect + 0.5 * w + rng.standard_normal(g.size)
    frame = pd.DataFrame({"x": x, "w": w, "g": g})
    frame["y"] = 0.7 * x + 0.8 * w + 0.7 * shift + rng.standard_normal(g.size)
    holed = hidden(frame, rng, frame.y, others=0.1, kept=["y", "g"])
    holed.loc[g < 4, "x"] = holed.loc[g > 36, "w"] = np.nan
    return Problem(frame, holed, "y ~ x + w", {"x": 0.7, "w": 0.8}, {"groups": "g"})


# name: file, the column that is hidden, the cause of its holes, formula, options, columns left out
REAL = {
    "credit": ("mixed/credit.csv", "Seniority", "Age", "Age ~ x + Expenses", {}, []),
    "saratoga": ("mixed/saratoga.csv", "landValue", "price", "price ~ x + livingArea", {}, []),
    "flchain": (
        "inference/flchain.csv.gz",
        "kappa",
        "age",
        "futime ~ log(x) + age",
        {"family": "cox", "event": "death"},
        ["chapter", "flc.grp", "sample.yr"],
    ),
}


@cache
def _real_table(folder, name):
    file, column, _, formula, options, unused = REAL[name]
    frame = pd.read_csv(folder / file).drop(columns=unused).rename(columns={column: "x"}).dropna()
    frame = frame.select_dtypes("number").astype(float).reset_index(drop=True)
    estimates = regress(formula, frame, auxiliary=[], **options).table.estimate
    term = formula.split()[2]
    return frame, {term: estimates[term], "mean": frame.x.mean()}


def real(rng, name, folder):
    """A fifth of a real table, up to 1,000 rows. The truth is the estimate from all its rows."""
    (frame, truth), (_, _, cause, formula, options, _) = _real_table(folder, name), REAL[name]
    frame = frame.iloc[
        rng.choice(len(frame), min(len(frame) // 5, 1000), replace=False)
    ].reset_index(drop=True)
    # No formula is exactly right for real rows, so the errors are sandwich estimates.
    frame["one"], options = 1.0, options | {"weights": "one"}
    return Problem(frame, hidden(frame, rng, frame[cause]), formula, truth, options)


def sleep(rng, folder):
    frame = pd.read_csv(folder / "inference/sleep.csv").set_axis(["x", "day", "g"], axis=1)
    return Problem(frame, hidden(frame, rng), "x ~ day", {"day": 10.467}, {"groups": "g"})


def outcome(rng, family, linear):
    """Return the columns of an outcome, the left side of its formula, and options."""
    n, options = linear.size, {"family": family}
    if family == "cox":
        times, ends = rng.exponential(np.exp(-linear)), rng.exponential(2, n)
        columns = {"y": np.minimum(times, ends), "event": 1.0 * (times < ends)}
        return columns, options | {"event": "event"}
    if family == "gaussian":
        return {"y": linear + rng.standard_normal(n)}, options
    if family == "binomial":
        return {"y": 1.0 * (rng.random(n) < special.expit(linear - 0.5))}, options
    return {"y": 1.0 * rng.poisson(np.exp(linear))}, options


# The coefficients of x, x·z and x² in each family.
EFFECTS = {
    "gaussian": (0.7, 0.5, 0.4),
    "binomial": (0.8, 0.7, 0.6),
    "poisson": (0.4, 0.3, -0.25),
    "cox": (0.5, 0.4, 0.3),
}


def curved(rng, family, cause):
    """x has an interaction and a square. Its holes depend on the outcome or on an auxiliary."""
    n = 800 if family == "binomial" else 500
    (x, z), slopes = pair(rng, n), EFFECTS[family]
    columns, options = outcome(rng, family, np.dot(slopes, [x, x * z, x**2]) - 0.3 * z)
    frame = pd.DataFrame({"x": x, "z": z} | columns)
    signal = -np.log(frame.y) if family == "cox" else frame.y
    signal = np.log1p(signal) if family == "poisson" else signal
    if cause == "auxiliary":
        # It tells of x, and of the outcome beyond the formula's terms.
        signal = frame["a"] = 0.5 * x + signal / signal.std() + 0.7 * rng.standard_normal(n)
    truth = dict(zip(["x", "x:z", "I(x ** 2)"], slopes, strict=True))
    return Problem(frame, hidden(frame, rng, signal), "y ~ x * z + I(x**2)", truth, options)


def omitted_cause(rng):
    """The auxiliary column is a cause of the outcome, and of the holes."""
    (x, z), a = pair(rng, 500), rng.standard_normal(500)
    y = 0.7 * x + 0.5 * x * z + 0.4 * x**2 + a + 0.7 * rng.standard_normal(500)
    frame = pd.DataFrame({"x": x, "z": z, "y": y, "a": a})
    truth = {"x": 0.7, "x:z": 0.5, "I(x ** 2)": 0.4}
    return Problem(frame, hidden(frame, rng, a), "y ~ x * z + I(x**2)", truth)


def straight(rng, family):
    """A linear effect, for which mice is valid too, and an incomplete category with none."""
    (x, z), slope = pair(rng, 400), EFFECTS[family][0]
    columns, options = outcome(rng, family, slope * x - slope * z)
    ward = np.digitize(0.5 * z + rng.standard_normal(400), [-0.7, 0, 0.7]) * 1.0
    frame = pd.DataFrame({"x": x, "z": z, "ward": ward} | columns)
    holed = hidden(frame, rng, frame.y, others=0.2, kept=[*columns, "z"])
    truth = {"x": slope, "z": -slope}
    return Problem(frame, holed, "y ~ x + z + C(ward)", truth, options, null="ward")


def weighted(rng):
    """Rows with a high outcome are oversampled."""
    x, z = pair(rng, 1500)
    frame = pd.DataFrame({"x": x, "z": z, "y": 0.7 * x + 0.5 * x * z + rng.standard_normal(1500)})
    frame["w"] = np.where(frame.y > 0.5, 1.5, 5.0)
    frame = frame[rng.random(1500) < 1 / frame.w].reset_index(drop=True)
    truth = {"x": 0.7, "x:z": 0.5}
    return Problem(frame, hidden(frame, rng, frame.z), "y ~ x * z", truth, {"weights": "w"})


def nondetects(rng):
    """30% of x is below a detection limit."""
    u, z = pair(rng, 400)
    frame = pd.DataFrame({"x": np.exp(u), "z": z, "y": 0.7 * u - 0.5 * z + rng.normal(size=400)})
    holed, options = frame.assign(x=frame.x.clip(lower=0.6)), {"censored_below": {"x": 0.6}}
    return Problem(frame, holed, "y ~ log(x) + z", {"log(x)": 0.7, "z": -0.5}, options)


def sample_cases(folder):
    return {
        "200 × 80": partial(low_rank, n=200, d=80),
        "150 × 300": partial(low_rank, n=150, d=300),
        **{shape: partial(shaped, shape=shape) for shape in SHAPES},
        "rare 0/1 outcome": rare_outcome,
        "a square as a column": own_square,
        **{name: partial(real, name=name, folder=folder) for name in REAL},
        "groups": grouped,
        "sleep": partial(sleep, folder=folder),
    }


def regress_cases(folder):
    cases = {f"{family}, straight": partial(straight, family=family) for family in EFFECTS}
    for family in EFFECTS:
        for cause in ("outcome", "auxiliary"):
            cases[f"{family}, curved, {cause}"] = partial(curved, family=family, cause=cause)
    return cases | {
        "gaussian, omitted cause": omitted_cause,
        "weights": weighted,
        "groups": grouped,
        "detection limit": nondetects,
        "lognormal": partial(shaped, shape="lognormal"),
        "flchain": partial(real, name="flchain", folder=folder),
    }
