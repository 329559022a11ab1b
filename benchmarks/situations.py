"""Ordinary situations in which a model's own figures are apt to be wrong, drawn from a seed."""

import warnings
from types import SimpleNamespace

import numpy as np
from scipy import stats

import rankfill
from rankfill import PCR, LowRankImputer


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def holed(X, share, rng):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def factor_table(n, d, rank, noise, rng):
    """Return a table and its scores. Loadings and scores are standard normal."""
    scores = rng.standard_normal((n, rank))
    return scores @ rng.standard_normal((rank, d)) + noise * rng.standard_normal((n, d)), scores


def on_new_rows(model, X, y):
    lower, upper = model.predict_interval(X)
    return SimpleNamespace(
        r2=model.score(X, y),
        rmse=rms(model.predict(X) - y),
        cv_r2=model.cv_r2_,
        cv_rmse=model.cv_rmse_,
        covered=np.mean((lower <= y) & (y <= upper)),
    )


def repeated_rows(seed, times, *, own_holes=False, scatter=0.0, grouped=False):
    """Fit 40 rows of 150 columns once, and repeated. `times` of 0 draws 1 to 4 for each row."""
    rng = np.random.default_rng(seed)
    full, scores = factor_table(440, 150, 3, 1.0, rng)
    y, X = scores.sum(axis=1) + 0.7 * rng.standard_normal(440), holed(full, 0.2, rng)
    rows = rng.permutation(np.repeat(np.arange(40), times or rng.integers(1, 5, 40)))
    again = holed(full[rows], 0.2, rng) if own_holes else X[rows]
    again, X = (part + scatter * rng.standard_normal(part.shape) for part in (again, X))
    models = PCR().fit(X[:40], y[:40]), PCR().fit(again, y[rows], groups=rows if grouped else None)
    return [on_new_rows(model, X[40:], y[40:]) for model in models]


def repeated_scans(seed, X, y, noise, *, grouped):
    """Fit one noisy scan of three quarters of the samples, and then three scans of each."""
    rng = np.random.default_rng(seed)
    new, known = np.split(rng.permutation(len(X)), [len(X) // 4])
    rows = np.repeat(known, 3)
    scans, later = (X[i] + noise * rng.standard_normal(X[i].shape) for i in (rows, new))
    single = PCR().fit(scans[::3], y[known])
    three = PCR().fit(scans, y[rows], groups=rows if grouped else None)
    return [on_new_rows(model, later, y[new]) for model in (single, three)]


def two_labs(shape, shared):
    n, d = shape
    seen, own = np.ones(shape, bool), (d - shared) // 2
    seen[: n // 2, d - own :] = seen[n // 2 :, : d - own - shared] = False
    return seen


def band(shape, width):
    n, d = shape
    first = np.arange(n)[:, None] * (d - width + 1) // n
    return (first <= np.arange(d)) & (np.arange(d) < first + width)


def rare_range(shape, n_rows, share=0.3):
    seen = np.ones(shape, bool)
    seen[n_rows:, -round(share * shape[1]) :] = False
    return seen


def filled(truth, seen):
    """Fill what is not `seen`, and measure the errors in the columns' standard deviations."""
    X, spread = np.where(seen, truth, np.nan), np.nanstd(truth, axis=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        imputer = LowRankImputer().fit(X)
    (lower, upper), hidden = imputer.interval(X), ~seen & np.isfinite(truth)
    return SimpleNamespace(
        rmse=rms(((imputer.transform(X) - truth) / spread)[hidden]),
        of_means=rms(((np.nanmean(X, axis=0) - truth) / spread)[hidden]),
        claimed=imputer.heldout_rmse_,
        covered=((lower <= truth) & (truth <= upper))[hidden].mean(),
        warned=any("together" in str(warning.message) for warning in caught),
    )


def rounded_rows(seed, n=200, d=8, holes=0.1):
    """Return R² on new rows, exact and rounded, where the last column is the sum of two others."""
    rng = np.random.default_rng(seed)
    X = factor_table(n + 500, d, 2, 1.0, rng)[0]
    X[:, -1] = X[:, 0] + X[:, 1]
    y = X[:, 0] - X[:, 2] + rng.standard_normal(len(X))
    X = holed(X, holes, rng)
    model = PCR().fit(X[:n], y[:n])
    return model.score(X[n:], y[n:]), model.score(X[n:].round(1), y[n:])


def faulty_spectra(seed, X, y, fault, count):
    """Return the shares of the faulty rows, and of all rows, that are named."""
    rng = np.random.default_rng(seed)
    X, y, spread = X.copy(), y.copy(), X.std(axis=0).mean()
    rows = rng.choice(len(X), count, replace=False)
    for row in rows:
        place = rng.integers(X.shape[1] // 10, 9 * X.shape[1] // 10)
        if fault == "step":
            X[row, place:] += 2 * spread
        elif fault == "spike":
            X[row, place] += 10 * spread
        elif fault == "noise":
            X[row] += spread * rng.standard_normal(X.shape[1])
        else:
            y[row] += 3 * y.std() * rng.choice([-1, 1])
    model = PCR(random_state=seed).fit(X, y)
    named = model.unusual_targets_ if fault == "target" else model.unusual_rows_
    everything = np.union1d(model.unusual_rows_, model.unusual_targets_)
    return np.isin(rows, named).mean(), everything.size / len(X)


def zero_effects(seed, n, d, rank, holes):
    """Return how many zero effects ±2 errors cover, and those errors over least squares'."""
    rng = np.random.default_rng(seed)
    X = factor_table(n, d, rank, 1.0, rng)[0]
    y = X[:, 0] - 0.5 * X[:, 1] + rng.standard_normal(n)
    model, design = PCR().fit(holed(X, holes, rng), y), np.column_stack([X, np.ones(n)])
    covered = np.mean(np.abs(model.coef_[2:]) <= 2 * model.coef_se_[2:])
    return covered, model.coef_se_.mean() / np.mean(least_squares(design, y)[1][:-1] ** 0.5)


def least_squares(design, y):
    """Return the coefficients and their variances, which are NaN for too few rows."""
    coefficients, (n, d) = np.linalg.lstsq(design, y)[0], design.shape
    variance = np.sum((y - design @ coefficients) ** 2) / (n - d) if n > d else np.nan
    return coefficients, variance * np.linalg.pinv(design.T @ design).diagonal()


def inference_table(seed, n, d, dependent):
    """Return a table with holes, and the true values of what `pooled` estimates.

    Column 0 lacks 40% of its cells, at random or where column 1 is high. Column 2 is a target of
    those two. In a table of more than three columns, all but column 1 also lack 15% at random.
    """
    rng = np.random.default_rng(seed)
    loadings = rng.standard_normal((d, min(d - 1, 4)))
    covariance = loadings @ loadings.T + np.eye(d)
    covariance /= np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    full = rng.multivariate_normal(np.zeros(d), covariance, n)
    full[:, 2] = 0.6 * full[:, 0] - 0.3 * full[:, 1] + 0.8 * rng.standard_normal(n)
    X = holed(full, 0.15 * (d > 3), rng)
    X[:, 1] = full[:, 1]
    X[rng.random(n) < (stats.logistic.cdf(2 * full[:, 1] - 0.7) if dependent else 0.4), 0] = np.nan
    return X, np.array([0, 0.6, -0.3, covariance[0, 1]])


def pooled(tables):
    """Pool the mean of column 0, the slopes of 2 on 0 and 1, and the slope of 0 on 1."""
    found = []
    for table in tables:
        design = np.column_stack([table[:, :2], np.ones(len(table))])
        fits = [(design[:, 2:], 0, 1), (design, 2, 2), (design[:, 1:], 0, 1)]
        found.append(
            np.hstack([np.array(least_squares(x, table[:, j]))[:, :k] for x, j, k in fits])
        )
    return rankfill.pool(*np.transpose(found, (1, 0, 2)), dof=len(tables[0]) - 3)
